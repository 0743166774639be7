"""A store that has gone back in time, and the keepers that tell it what it forgot."""

import pytest

from celery_crond.runs.rules import RunRules
from celery_crond.store import locks, recovery
from celery_crond.store.locks import Lease
from celery_crond.store.recovery import KnownAttempt
from celery_crond.util.times import SECOND
from celery_crond.worker.keeper.roll_call import AtWork, CheckIns
from tests.store.driver import DEATH, FAILURE, IN_TURN, OTHER_WORKER, SUCCESS, WORKER, deliver

ROLL_CALL = 3 * SECOND


class Keeper(CheckIns):
    def __init__(self, store):
        super().__init__(store, WORKER)
        self.store, self.running, self.lock_tokens = store, [], []
        self.has_had_runs = True
        self.catch_up()

    def run(self, ticket, ending=SUCCESS, attempt=0, **options):
        delivery = self.store.start(ticket, attempt, **options)
        self.store.finish(delivery, ending, "shape")
        self.remember(KnownAttempt(delivery, WORKER.pid, ending))

    def catch_up(self):
        tokens = [*self.lock_tokens, *(delivery.token for delivery in self.running)]
        at_work = AtWork(tokens, [KnownAttempt(d, WORKER.pid, None) for d in self.running])
        for _ in range(2):
            self.store.now += 1
            self.keep_in_touch(0, lambda: at_work)


def rejoin(store):
    store.now += ROLL_CALL
    store.beat.join("roster", "roster", 1, 50)


def test_after_a_restart_nothing_starts_or_is_claimed_until_keepers_have_had_their_say(store):
    ticket = store.send()
    store.beat.poll(1)
    store.restart_from(store.snapshot())
    assert store.decide(ticket) == "requeue"
    store.now += ROLL_CALL - 1
    assert store.decide(ticket) == "requeue"
    assert store.beat.poll(1).due == []
    store.now += 1
    assert store.decide(ticket) == "admit"


def test_after_a_restart_no_lock_is_granted_until_its_holder_could_take_it_again(store):
    store.send()
    snapshot = store.snapshot()
    forgotten = Lease("held", "first", locks.take(store, "held", "first", None, WORKER).fence, None)
    store.restart_from(snapshot)
    with pytest.raises(locks.StoreOnHold):
        locks.take(store, "held", "rival", None, OTHER_WORKER)
    assert locks.renew(store, WORKER, [forgotten], retake=True) == ["retaken"]
    store.now += ROLL_CALL
    assert not locks.take(store, "held", "rival", None, OTHER_WORKER)
    assert locks.take(store, "free", "rival", None, OTHER_WORKER)


def test_what_ran_after_the_snapshot_is_recorded_again_and_does_not_start_twice(store):
    keeper, was_running, was_sent = Keeper(store), store.send(), store.send()
    delivery = store.start(was_running)
    snapshot = store.snapshot()
    store.finish(delivery, FAILURE)
    keeper.remember(KnownAttempt(delivery, WORKER.pid, FAILURE))
    keeper.run(was_sent)
    keeper.run(unknown := store.send())
    keeper.running.append(store.start(still_running := store.send()))
    store.restart_from(snapshot)
    keeper.catch_up()
    assert store.outcomes() == [("failed", "exception"), ("succeeded", None), ("succeeded", None)]
    assert [(run["key"], run["state"]) for run in store.job().open] == [
        (still_running.key, "running")
    ]
    rejoin(store)
    tickets = (was_running, was_sent, unknown, still_running)
    assert {store.decide(ticket._replace(epoch=store.beat.epoch)) for ticket in tickets} == {"drop"}


def test_a_second_delivery_that_ran_after_the_snapshot_replaces_the_record_of_a_loss(store):
    keeper, ticket = Keeper(store), store.send()
    first = deliver(ticket)
    store.admit(first, OTHER_WORKER)
    store.finish(first, DEATH)
    snapshot = store.snapshot()
    keeper.run(ticket, acks_late=True)
    store.restart_from(snapshot)
    keeper.catch_up()
    assert store.outcomes() == [("succeeded", None)]


def test_a_restart_that_lost_nothing_changes_no_record(store):
    store.start_beat("roster", [], history_limit=1)
    keeper = Keeper(store)
    for _ in range(3):
        keeper.run(store.send())
    before = store.job()
    store.restart_from(store.snapshot())
    keeper.catch_up()
    assert store.job() == before


def test_a_lock_and_a_run_that_their_worker_no_longer_has_are_cleared(store):
    keeper = Keeper(store)
    for name, worker in (("gone", WORKER), ("held", WORKER), ("anothers", OTHER_WORKER)):
        locks.take(store, name, f'{{"token": "{name}", "worker": "{worker.id}"}}', None, worker)
    keeper.lock_tokens.append("held")
    store.start(store.send(rules=RunRules(retries=3)))
    store.restart_from(store.snapshot())
    keeper.catch_up()
    held = [name for name in ("gone", "held", "anothers") if locks.read_value(store, name)]
    assert held == ["held", "anothers"]
    assert store.outcomes() == [("lost", "store_reset")], "it may have succeeded: no retry"


def wait_in_line_across_a_restart(store, keeper):
    first, *rest = (store.send() for _ in range(4))
    for ticket in rest:
        store.park(ticket)
    keeper.catch_up()
    snapshot = store.snapshot()
    keeper.run(first, **IN_TURN)
    keeper.run(rest[0], **IN_TURN)
    keeper.catch_up()
    store.restart_from(snapshot)
    keeper.catch_up()
    rejoin(store)
    return rest


def test_a_line_goes_on_from_where_its_workers_say_that_it_was(store):
    recovery.check_in(store, OTHER_WORKER)  # A script that holds a lock, and is not missed.
    _, next_ticket, _ = wait_in_line_across_a_restart(store, Keeper(store))
    assert [run.key for run in store.release()] == [next_ticket.key]


def test_a_line_is_not_sent_if_a_worker_that_may_have_run_it_is_silent(store):
    recovery.check_in(store, OTHER_WORKER, has_had_runs=True)
    wait_in_line_across_a_restart(store, Keeper(store))
    assert store.release() == []
    assert store.outcomes() == [("succeeded", None)] * 2 + [("lost", "store_reset")] * 2


def test_a_keeper_notices_a_loss_that_no_restart_gave_away(store):
    keeper = Keeper(store)
    keeper.run(ticket := store.send())
    store.lose_all_data()
    keeper.catch_up()
    assert store.outcomes() == [("succeeded", None)]
    store.now += ROLL_CALL
    assert store.decide(ticket) == "drop"


def test_late_news_of_a_loss_casts_no_doubt_on_a_later_restart_that_lost_nothing(store):
    recovery.check_in(store, OTHER_WORKER, has_had_runs=True)  # It is never heard of again.
    keeper, forgotten = Keeper(store), store.send()
    snapshot = store.snapshot()
    keeper.run(forgotten)
    keeper.catch_up()
    store.beat.poll(1)
    store.now += SECOND
    store.restart_from(snapshot)
    store.beat.join("roster", "roster", 1, 50)
    store.now += ROLL_CALL
    store.beat.poll(1)
    first, second = store.send(), store.send()
    store.park(second)
    store.now += SECOND
    store.restart_from(store.snapshot())
    keeper.catch_up()
    rejoin(store)
    store.finish(store.start(first, **IN_TURN))
    assert [run.key for run in store.release()] == [second.key]
    assert store.outcomes().count(("succeeded", None)) == 2
