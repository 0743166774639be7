"""What a beat does so that every run ends and the store stays bounded."""

import pytest

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store import late_runs, maintenance, runs
from celery_crond.store.beat_session import NotRegistered
from celery_crond.store.late_runs import GiveUp, Resend
from celery_crond.store.names import walk_names
from celery_crond.store.reading import read_overview
from celery_crond.util.times import DAY, HOUR, MINUTE, NEVER, SECOND
from tests.store.driver import HOST_TTL, WORKER


def sweep(store):
    while maintenance.sweep_beats(store):
        pass


def undeclare_the_job(store):
    """Its beat falls silent, and one with another schedule takes over. Returns that one."""
    store.now += MINUTE + 1
    beat = store.start_beat("another roster", [])
    sweep(store)
    return beat


def test_a_run_of_any_length_stays_open_while_its_worker_has_a_heartbeat(store):
    store.start(store.send())
    for _ in range(10):
        store.wait(HOST_TTL, alive=WORKER)
        assert store.close_overdue() == []


def test_a_run_is_lost_when_its_workers_marker_has_expired(store):
    ticket = store.send()
    store.start(ticket)
    store.wait(HOST_TTL - 1)
    assert store.close_overdue() == []
    store.wait(1)
    assert store.close_overdue() == [(ticket.key, "lost", "worker_lost")]
    assert store.outcomes() == [("lost", "worker_lost")]


def test_after_an_outage_workers_get_a_whole_host_ttl_to_come_back(store):
    ticket = store.send()
    store.start(ticket)
    store.now += HOUR
    assert store.close_overdue() == []
    store.wait(HOST_TTL - 1)
    assert store.close_overdue() == []
    store.wait(HOST_TTL // 4)
    assert store.close_overdue() == [(ticket.key, "lost", "worker_lost")]


def test_a_run_whose_message_is_late_is_named_once_in_each_host_ttl_and_stays_open(store):
    ticket = store.send()
    store.wait(HOST_TTL - 1)
    assert store.find_late() == []
    store.wait(1)
    assert [(run.key, run.age) for run in store.find_late()] == [(ticket.key, HOST_TTL)]
    assert store.find_late() == []
    store.wait(HOST_TTL)
    assert len(store.find_late()) == 1
    store.now += 30 * DAY
    assert (store.close_overdue(), store.outcomes()) == ([], [])


def test_after_an_outage_no_message_counts_as_late_for_a_whole_host_ttl(store):
    store.send()
    store.now += HOUR
    assert store.find_late() == []
    store.wait(HOST_TTL)
    assert len(store.find_late()) == 1


def test_a_late_run_is_sent_again_unless_it_has_arrived_meanwhile(store):
    gone, slow = store.send(), store.send()
    store.wait(HOST_TTL)
    late = store.find_late()
    store.start(slow)
    assert late_runs.settle(store, [(run, Resend()) for run in late]) == [0]
    assert [(run.key, run.attempt) for run in store.release()] == [(gone.key, 0)]


def test_a_run_that_was_given_up_may_still_come(store):
    slow = store.send()
    store.wait(HOST_TTL)
    remedy = GiveUp(Ending(Outcome.LOST, Reason.NEVER_ARRIVED))
    late_runs.settle(store, [(run, remedy) for run in store.find_late()])
    assert store.outcomes() == [("lost", "never_arrived")]
    store.finish(store.start(slow))
    assert store.outcomes() == [("succeeded", None)]


def test_a_queue_stays_unsafe_until_well_after_its_worker_without_a_gate_was_last_seen(store):
    assert late_runs.note_gates(store, ["a"], ["b"]).unsafe_until == {"a": NEVER}
    store.now += 2 * HOST_TTL - 1
    assert late_runs.note_gates(store, [], ["a"]).unsafe_until == {"a": NEVER}
    store.now += 1
    assert late_runs.note_gates(store, [], []).unsafe_until == {"a": NEVER}, "no one answered"
    assert late_runs.note_gates(store, [], ["a"]).unsafe_until == {"a": store.now}


def test_a_run_expires_two_seconds_after_its_message(store):
    expires = store.now + 5 * SECOND
    ticket = store.send(times={"expires": expires})
    store.now = expires + 2 * SECOND - 1
    assert store.close_overdue() == []
    store.now += 1
    assert store.close_overdue() == [(ticket.key, "expired", "expired")]


def test_a_countdown_puts_off_the_time_at_which_a_run_is_missed(store):
    delayed = store.send(times={"due": store.now + HOUR})
    store.finish(store.start(store.send()))
    store.wait(HOUR)
    assert store.find_late() == []
    store.wait(HOST_TTL)
    assert [run.key for run in store.find_late()] == [delayed.key]


def test_a_claim_that_is_not_confirmed_is_left_for_a_beat_to_send_again(store):
    ticket = store.send(confirm=False)
    store.wait(2 * HOST_TTL)
    assert store.find_late() == []
    assert store.job().state.pending == (ticket.slot,)


def test_of_two_beats_that_plan_the_same_slot_one_gets_it(store):
    other_beat = store.start_beat("roster", [])
    store.now += SECOND
    claim = store.plan()
    assert store.beat.claim([claim], are_added=False).refused == set()
    assert other_beat.claim([claim], are_added=False).refused == {0}
    assert len(store.job().open) == 1


def test_a_silent_beat_is_removed_after_a_minute_and_rejoins_in_the_same_epoch(store):
    epoch = store.beat.epoch
    store.now += MINUTE
    sweep(store)
    assert len(read_overview(store).beats) == 1
    store.now += 1
    sweep(store)
    assert read_overview(store).beats == []
    with pytest.raises(NotRegistered):
        store.beat.poll(1)
    has_store_forgotten = store.beat.join("roster", "roster", 1, 50).has_forgotten
    assert (has_store_forgotten, store.beat.epoch) == (False, epoch)


def test_a_store_that_lost_its_data_starts_a_new_epoch(store):
    epoch = store.beat.epoch
    store.lose_all_data()
    has_store_forgotten = store.beat.join("roster", "roster", 1, 50)
    assert has_store_forgotten
    assert store.beat.epoch != epoch


def test_an_undeclared_job_is_retired_whole_after_a_day_of_uptime(store, redis_server):
    store.finish(store.start(store.send()))
    beat = undeclare_the_job(store)
    beat.poll(1)
    store.now += 30 * DAY  # No beat runs in this time, so it counts as no more than 5 s.
    beat.poll(1)
    redis_server.client.hincrby(store.key("meta"), "uptime", DAY - 5 * SECOND - 1)
    assert maintenance.retire_jobs(store) == ([], False)
    store.now += 1
    beat.poll(1)
    assert maintenance.retire_jobs(store) == (["job"], False)
    assert list(walk_names(store)) == []
    assert [key for key in store.all_keys() if key.endswith((b":job", b":stats", b":roster"))] == []


def test_a_job_with_an_open_run_is_not_retired(store, redis_server):
    store.start(store.send())
    undeclare_the_job(store)
    redis_server.client.hincrby(store.key("meta"), "uptime", 2 * DAY)
    assert maintenance.retire_jobs(store) == ([], False)
    assert list(walk_names(store)) == ["job"]


def test_the_waiting_runs_of_a_job_that_no_beat_has_had_for_a_day_go_with_it(store, redis_server):
    store.send()
    store.park(store.send())
    undeclare_the_job(store)
    redis_server.client.hincrby(store.key("meta"), "uptime", 2 * DAY)
    assert maintenance.retire_jobs(store) == ([], True)
    assert store.outcomes() == [("skipped", "removed")] * 2
    assert maintenance.retire_jobs(store) == (["job"], False)
    assert [key for key in store.all_keys() if key.endswith((b":job", b":lines", b":runs"))] == []


def test_a_run_of_a_job_that_no_beat_ever_had_does_not_stay_open_for_ever(store, redis_server):
    runs.open_runs(store, "unheard of", ["1000-trigger-1"])
    redis_server.client.hincrby(store.key("meta"), "uptime", DAY)
    assert [maintenance.retire_jobs(store)[0] for _ in range(2)] == [[], ["unheard of"]]
