"""Runs that go one at a time wait in the store."""

from unittest.mock import patch

import pytest

from celery_crond.runs.ending import Ending, NextAttempt
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import RunState
from celery_crond.store import admin, locks, runs
from celery_crond.store.line import Parking, confirm_release
from celery_crond.store.reading import read_open_keys
from celery_crond.util.times import SECOND
from tests.store.driver import HOST_TTL, IN_TURN, WORKER

AT_THE_LOCK = NextAttempt(RunState.PARKED, 0, lock="lock")


def keys_of(released):
    return [run.key for run in released]


def test_whoever_ends_a_run_gets_the_next_in_slot_order(store):
    first, second, third = (store.send() for _ in range(3))
    store.park(third)
    store.park(second)
    assert store.release() == [], "the first has yet to arrive"
    delivery = store.start(first, **IN_TURN)
    for ticket in (second, third):
        released = store.finish(delivery, shape="shape").released
        assert (released.key, released.attempt) == (ticket.key, 0)
        delivery = store.start(ticket, **IN_TURN)
    assert store.finish(delivery, shape="shape").released is None
    assert [
        key for key in store.all_keys() if key.endswith((b"line:job", b"lines", b"to_send"))
    ] == []


def test_a_run_whose_message_differs_is_left_to_a_beat(store):
    first, edited = store.send(), store.send()
    store.park(edited, shape="other arguments")
    assert store.finish(store.start(first, **IN_TURN), shape="shape").released is None
    assert keys_of(store.release()) == [edited.key]


def test_a_release_is_repeated_until_it_is_confirmed(store):
    first, second = store.send(), store.send()
    store.park(second)
    store.finish(store.start(first, **IN_TURN), shape="shape")
    store.now += 3 * SECOND - 1
    assert store.release() == []
    store.now += 1
    (again,) = store.release()
    confirm_release(store, [again])
    store.now += 10 * SECOND
    assert store.release() == []


def test_a_copy_of_a_parked_runs_message_does_not_start_it_twice(store):
    first, second = store.send(), store.send()
    store.park(second)
    store.park(second)
    store.finish(store.start(first, **IN_TURN), shape="shape")
    assert [store.decide(second, **IN_TURN) for _ in range(2)] == ["admit", "drop"]


def test_a_parked_run_is_never_late_or_lost_however_long_it_waits(store):
    store.start(store.send(), **IN_TURN)
    store.park(store.send())
    store.wait(100 * HOST_TTL, alive=WORKER)
    assert (store.find_late(), store.outcomes()) == ([], [])


def test_a_run_that_waits_for_a_lock_is_sent_when_that_is_free_and_not_before(store):
    ticket = store.send()
    locks.take(store, "lock", "another", None, None)
    store.finish(store.start(ticket, **IN_TURN), AT_THE_LOCK, shape="shape")
    for _ in range(20):
        store.now += SECOND
        assert store.release() == []
    assert locks.wait_in_line(store, "lock", "task newcomer", None).ahead == 1
    locks.release(store, "lock", "another")
    store.now += SECOND
    assert [(run.key, run.attempt) for run in store.release()] == [(ticket.key, 1)]


def test_a_run_that_only_waits_for_the_lock_goes_before_a_backfill(store):
    first, second, scheduled = (store.send() for _ in range(3))
    holder = store.start(first, **IN_TURN)
    store.park(second)
    locks.take(store, "lock", "backfill", None, None)
    store.finish(store.start(scheduled, shape="shape"), AT_THE_LOCK)
    locks.release(store, "lock", "backfill")
    assert store.finish(holder, shape="shape").released.key == scheduled.key


def test_a_run_that_expires_in_line_is_closed_and_the_line_goes_on(store):
    first = store.send()
    expiring, last = store.send(times={"expires": store.now + 5 * SECOND}), store.send()
    store.park(expiring)
    store.park(last)
    store.now += 10 * SECOND
    assert store.finish(store.start(first, **IN_TURN), shape="shape").released is None
    assert keys_of(store.release()) == [last.key]
    assert store.outcomes() == [("succeeded", None), ("expired", "expired")]


def test_runs_are_parked_unsent_only_once_a_worker_has_shown_that_they_take_turns(store):
    keys = [f"{slot}-backfill-1" for slot in range(6)]
    assert runs.open_runs(store, "job", keys[:3], Parking.IF_LOCKED).sent == 3
    store.park(store.send())
    assert runs.open_runs(store, "job", keys[3:], Parking.IF_LOCKED).sent == 1
    assert [run["state"] for run in store.job().open[1:4]] == ["parked", "parked", "sent"]


def test_a_beat_that_does_not_know_the_job_leaves_its_runs_to_one_that_does(store):
    first, second = store.send(), store.send()
    store.park(second)
    store.finish(store.start(first, **IN_TURN))
    assert store.start_beat("another roster", []).release(100) == ([], [])
    store.now += 250
    assert keys_of(store.release()) == [second.key]


def test_runs_that_are_dropped_never_start(store):
    running, parked, sent = (store.send() for _ in range(3))
    backfill = sent._replace(suffix="backfill-1")
    runs.open_runs(store, "job", [backfill.key])
    store.start(running, **IN_TURN)
    store.park(parked)
    ending = Ending(Outcome.STOPPED, Reason.OPERATOR, by="ops")
    assert admin.drop_runs(store, "job", read_open_keys(store, "job"), ending) == 3
    assert [run["key"] for run in store.job().open] == [running.key]
    assert {store.decide(ticket) for ticket in (parked, sent, backfill)} == {"drop"}


def drop_long_line(store, between_batches):
    """Calls `between_batches` with the delivery of the run that is ahead of the line."""
    delivery = store.start(store.send(), **IN_TURN)
    keys = [f"{store.now + n}-backfill-1" for n in range(1, 251)]
    runs.open_runs(store, "job", keys, Parking.ALWAYS, leaders=0)
    run_script = store.run

    def run_and_interpose(script, **given):
        reply = run_script(script, **given)
        if script == "admin/drop":
            between_batches(delivery)
        return reply

    with patch.object(store, "run", run_and_interpose):
        return admin.drop_runs(store, "job", keys, Ending(Outcome.STOPPED, Reason.OPERATOR))


def test_a_line_stands_still_while_it_is_being_dropped(store):
    def try_to_move_the_line(delivery):
        assert store.finish(delivery, shape="shape").released is None
        store.now += 2 * SECOND
        assert store.release() == []

    assert drop_long_line(store, try_to_move_the_line) == 250
    assert store.job().open == []


def test_a_line_goes_on_if_whoever_was_dropping_it_gave_up(store):
    def give_up(delivery):
        store.finish(delivery)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        drop_long_line(store, give_up)
    assert store.release() == []
    store.now += 10 * SECOND
    assert len(store.release()) == 1


def test_a_backfill_whose_line_has_run_out_sends_a_message_again(store):
    def open_two(first, leaders):
        keys = [f"{slot}-backfill-1" for slot in (first, first + 1)]
        return runs.open_runs(store, "job", keys, Parking.ALWAYS, leaders).sent

    assert [open_two(0, leaders=0), open_two(2, leaders=0)] == [1, 0]
