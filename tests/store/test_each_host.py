"""Which hosts get a run of a slot, and what becomes of the run of a host that has gone."""

from collections import Counter

import pytest

from celery_crond import CrondError
from celery_crond.store import hosts, locks
from celery_crond.store.locks import WorkerIdentity
from celery_crond.store.turns import Turn
from celery_crond.util.times import MINUTE, SECOND
from tests.store.driver import FAILURE, HOST_TTL, IN_TURN, START, SUCCESS
from tests.support.waiting import wait_for

TTL = HOST_TTL // SECOND


class Hosts:
    """Workers that check in, and a beat with one job that has a slot each minute."""

    def __init__(self, beats, *names, **keys):
        self._beats, self._store = beats, beats.store
        self.started_at = {}
        for name in names:
            self.join(name)
        entry = {"task": "work", "schedule": "* * * * *", "each_host": True, **keys}
        self.beat = beats.start(beat_schedule={"clean": entry}, crond_history_limit=5)
        self.control = beats.control(self.beat)

    def join(self, name, queue=None):
        worker = WorkerIdentity(f"{name}-{self._store.now}-{len(self.started_at)}", name, 1)
        self.started_at[worker, queue or self._beats.queue] = self._store.now
        self.check_in()
        return worker

    def kill(self, name):
        self.started_at = {key: at for key, at in self.started_at.items() if key[0].host != name}

    def check_in(self):
        for (worker, queue), since in self.started_at.items():
            hosts.check_in(self._store, worker, {queue: self._store.now - since})

    def run_for(self, seconds):
        return self._beats.run_for(seconds, self.check_in)

    def complete(self, seconds):
        """Runs what is sent, and gives the minute and the host of each."""
        tickets = self.run_for(seconds)
        for ticket in tickets:
            self._store.finish(self._store.start(ticket))
        return places(tickets)

    def records(self, **filters):
        return sorted(
            (
                int(run["slot"][14:16]) - START // MINUTE % 60,
                run["host"],
                run["reason"] or run["outcome"],
            )
            for run in self.control.history("clean", **filters)
        )


def places(tickets):
    return sorted(((ticket.slot - START) // MINUTE, ticket.host) for ticket in tickets)


def test_each_host_of_the_queue_gets_one_run_however_many_workers_it_has(beats, store):
    fleet = Hosts(beats, "a", "a", "b c@d")
    fleet.join("elsewhere", queue="other")
    first, second = fleet.run_for(60)
    assert places([first, second]) == [(1, "a"), (1, "b c@d")] and first.id != second.id
    store.finish(store.start(first))
    assert (store.decide(first), store.decide(second)) == ("drop", "admit")
    assert fleet.control.show("clean")["hosts"] == ["a", "b c@d"]


def test_a_host_that_joins_gets_none_of_the_slots_that_are_caught_up(beats):
    fleet = Hosts(beats, "a", catch_up="all")
    beats.running.clear()
    fleet.run_for(150)
    fleet.join("b")
    fleet.run_for(40)
    beats.running.append(fleet.beat)
    assert fleet.complete(1) == [(1, "a"), (2, "a"), (3, "a"), (3, "b")]


def test_a_host_that_goes_has_a_record_for_each_slot_that_it_may_have_seen_and_no_more(
    beats, store, redis_server
):
    fleet = Hosts(beats, "a", "b")
    fleet.run_for(30)
    fleet.kill("b")
    for ticket in (sent := fleet.run_for(31)):
        if ticket.host == "a":
            store.finish(store.start(ticket))
    assert fleet.complete(60) == [(2, "a")]
    assert fleet.records() == [(1, "a", "succeeded"), (1, "b", "host_gone"), (2, "a", "succeeded")]
    assert store.decide(sent[1]) == "drop"

    client, queue = redis_server.client, f"{beats.queue}@b"
    client.lpush(queue, "a message that no one took")
    fleet.beat._maintenance.departed_hosts._look_at = 0
    fleet.beat.tick()
    wait_for(lambda: client.hkeys(store.key(f"serving:{beats.queue}")) == [b"a"])
    assert not client.exists(queue)
    assert client.scard(f"_kombu.binding.{beats.queue}@hosts") == 1


@pytest.mark.parametrize("is_back", [False, True])
def test_a_host_that_came_and_went_while_no_beat_ran_has_its_record_too(beats, is_back):
    fleet = Hosts(beats, "a", "b", catch_up="all")
    beats.running.clear()
    fleet.run_for(61)
    fleet.kill("b")
    fleet.run_for(130)
    if is_back:
        fleet.join("b")
        fleet.run_for(2)
    beats.running.append(fleet.beat)
    assert fleet.complete(1) == [(1, "a"), (2, "a"), (3, "a")]
    assert fleet.records(host="b") == [(1, "b", "host_gone"), (2, "b", "host_gone")]


def test_a_host_that_is_back_after_it_had_gone_gets_no_run_from_before(beats):
    fleet = Hosts(beats, "a")
    fleet.run_for(30)
    fleet.kill("a")
    assert places(fleet.run_for(65)) == [(1, "a")]
    fleet.join("a")
    assert fleet.complete(26) == [(2, "a")]
    assert fleet.records() == [(1, "a", "host_gone"), (2, "a", "succeeded")]


def test_a_restart_costs_a_host_no_run(beats):
    fleet = Hosts(beats, "a", "b")
    fleet.run_for(50)
    fleet.kill("b")
    assert fleet.complete(20) == [(1, "a"), (1, "b")]
    fleet.join("b")
    assert fleet.complete(60) == [(2, "a"), (2, "b")]


def test_a_host_whose_worker_holds_the_gil_stays_while_its_keeper_speaks(beats, store):
    fleet = Hosts(beats, "a")
    worker = fleet.join("b")
    fleet.kill("b")
    sent = beats.run_for(3 * TTL, lambda: (fleet.check_in(), locks.renew(store, worker)))
    assert Counter(ticket.host for ticket in sent) == {"a": 3, "b": 3}


def test_a_host_whose_worker_only_finishes_its_last_commands_leaves_all_the_same(beats, store):
    fleet = Hosts(beats, "a")
    worker = fleet.join("b")
    fleet.kill("b")

    def check_in_with_no_queue():
        fleet.check_in()
        hosts.check_in(store, worker, {})
        locks.renew(store, worker)

    beats.run_for(TTL + 1, check_in_with_no_queue)
    assert places(beats.run_for(60, check_in_with_no_queue)) == [(2, "a")]


def test_no_host_is_taken_for_gone_just_after_the_store_was_down(beats, store):
    Hosts(beats, "a")
    store.now += 5 * MINUTE
    assert places(beats.run_for(4)) == [(5, "a")]


def test_a_beat_that_finds_an_empty_store_gives_the_hosts_time_to_check_in(beats, store):
    fleet = Hosts(beats, "a", "b")
    fleet.run_for(59)
    store.lose_all_data()
    beats.running.clear()
    beats.start(beat_schedule=fleet.beat.app.conf.beat_schedule)
    assert beats.run_for(2) == []
    assert places(fleet.run_for(2)) == [(1, "a"), (1, "b")]


def test_slots_with_no_host_share_one_record_and_fail_the_probe(beats):
    fleet = Hosts(beats)
    assert fleet.run_for(180) == []
    (run,) = fleet.control.history("clean")
    assert (run["outcome"], run["reason"], run["slots"]) == ("missed", "no_host", 3)
    assert [problem["code"] for problem in fleet.control.health(jobs=True)["problems"]].count(
        "no_host"
    ) == 1
    with pytest.raises(CrondError, match="no host has a worker"):
        fleet.control.trigger("clean")


def test_a_run_that_waits_for_a_retry_is_lost_with_its_host(beats, store):
    fleet = Hosts(beats, "a", retries=1, retry_delay="100s", schedule="0 0 1 1 *")
    fleet.control.trigger("clean")
    store.finish(store.start(*beats.take_sent()), FAILURE)
    fleet.kill("a")
    assert fleet.run_for(101) == []
    (run,) = fleet.control.history("clean")
    assert (run["outcome"], run["reason"], run["host"]) == ("lost", "host_gone", "a")


def test_each_host_has_a_line_of_its_own(beats, store):
    fleet = Hosts(beats, "a", "b", catch_up="all")
    a1, a2, b1, b2 = fleet.run_for(120)
    running = {ticket.host: store.start(ticket, **IN_TURN) for ticket in (a1, b1)}
    store.park(a2)
    store.park(b2)
    assert store.finish(running["b"], SUCCESS, "shape").released.key == b2.key
    assert store.release() == []
    assert store.finish(running["a"], SUCCESS, "shape").released.key == a2.key


def test_a_long_run_on_one_host_does_not_make_those_of_another_look_piled_up(beats, store):
    fleet = Hosts(beats, "a", "b")
    a1, a2, _, b2 = fleet.run_for(125)
    Turn.of(store, a1).note()
    assert Turn.of(store, a2, a2.slot).note()
    assert not Turn.of(store, b2, b2.slot).note()


def test_a_claim_that_was_not_confirmed_is_sent_again_to_the_same_hosts(beats, monkeypatch):
    fleet = Hosts(beats, "a", "b")
    with monkeypatch.context() as patch:
        patch.setattr(fleet.beat.publisher, "publish", lambda *_, **__: 1 / 0)
        assert fleet.run_for(60) == []
    fleet.join("c")
    assert places(fleet.run_for(5)) == [(1, "a"), (1, "b")]


def test_history_keeps_its_limit_for_each_of_many_hosts(beats):
    fleet = Hosts(beats, *(f"host-{number}" for number in range(12)))
    for _ in range(7):
        fleet.complete(60)
    assert len(fleet.records(limit=1000)) == 12 * 5
    assert [minute for minute, _, _ in fleet.records(host="host-3")] == [3, 4, 5, 6, 7]


def test_rerun_and_backfill_go_to_the_hosts_on_which_a_slot_did_not_succeed(beats, store):
    fleet = Hosts(beats, "a", "b")
    for ticket in fleet.run_for(60):
        store.finish(store.start(ticket), FAILURE if ticket.host == "b" else SUCCESS)
    fleet.run_for(1)
    fleet.join("c")
    missing = fleet.control.backfill("clean", "30s ago", "now", missing=True, dry_run=True)
    assert [run["hosts"] for run in missing] == [["b"]]
    assert fleet.control.rerun("clean")["hosts"] == ["b"]
    assert places(beats.take_sent()) == [(1, "b")]
    assert fleet.control.trigger("clean")["hosts"] == ["a", "b", "c"]
    assert fleet.control.stop("clean", all=True, host="b")["dropped"] == 2
    assert fleet.control.show("clean")["open_runs"] == 2
    with pytest.raises(CrondError, match="its hosts are 'a', 'b', 'c'"):
        fleet.control.trigger("clean", host="d")


def test_a_worker_with_no_jobs_leaves_nothing_in_a_store_that_no_one_uses(store):
    store.lose_all_data()
    hosts.check_in(store, WorkerIdentity("id", "a", 1), {"celery": 0}, is_expected=False)
    assert store.all_keys() == []
