"""Real beats that are killed, frozen and restarted, with a real worker behind them."""

import signal
from collections import Counter
from datetime import datetime
from functools import partial
from itertools import pairwise

import pytest

from celery_crond.util.times import to_iso
from tests.beat import apps
from tests.support.fleet import every
from tests.support.ledger import assert_each_once
from tests.support.store import in_seconds, state_of
from tests.support.waiting import wait_for


def burst(count, seconds=4):
    at = in_seconds(seconds).isoformat()
    entry = {"task": "work", "schedule": "every 1h", "start": at}
    return {f"job-{n}": {**entry, "last_run_at": datetime(2020, 1, 1)} for n in range(count)}


def test_each_slot_runs_once_while_beats_are_killed_frozen_and_restarted(fleet):
    names = ["a", "b", "c"]
    fleet.configure({name: every(1) for name in names})
    fleet.worker()
    first, second, third = (fleet.beat() for _ in range(3))
    fleet.wait_for_slots("a", 2)
    first.kill()
    second.suspend()
    fleet.wait_for_slots("a", 4)
    third.kill()
    second.resume()
    fleet.wait_for_slots("a", 2)
    second.suspend()
    first = fleet.beat()
    fleet.wait_for_slots("a", 2)
    second.resume()
    fleet.wait_for_slots("a", 2)
    fleet.drain(first, second)
    for name in names:
        assert_each_once(fleet.ledger.slots(name))
        assert {run["outcome"] for run in fleet.control.history(name)} == {"succeeded"}


@pytest.mark.parametrize(
    ("moment", "copies"), [("before_task_publish", 0), ("after_task_publish", 1)]
)
def test_a_beat_killed_between_claim_and_confirm_loses_and_doubles_nothing(fleet, moment, copies):
    fleet.configure({"a": every(1)}, in_processes=[partial(apps.set_trap, moment=moment)])
    assert fleet.beat(TRAP="SIGKILL", TRAP_AT="1").wait(30) == -signal.SIGKILL
    (slot,) = state_of(fleet, "a").pending
    assert len(fleet.queued()) == copies
    beat = fleet.beat()
    wait_for(lambda: state_of(fleet, "a").checkpoint > slot)
    fleet.worker()
    fleet.drain(beat)
    # The runs may all have ended before the other pool process meets the copy.
    wait_for(lambda: len(fleet.events.read("run_duplicate")) >= copies)
    assert min(fleet.ledger.slots("a")) == slot / 1000
    assert_each_once(fleet.ledger.slots("a"))
    assert len(fleet.events.read("run_duplicate")) == copies


def test_a_beat_frozen_in_a_thousand_sends_thaws_after_another_has_finished_them(fleet):
    fleet.configure(burst(1000), in_processes=[apps.set_trap])
    frozen = fleet.beat(TRAP="SIGSTOP", TRAP_AT="500")
    fleet.worker()
    fleet.wait_for_note("trapped")
    other = fleet.beat()
    fleet.wait_for_note("end", 1000)
    frozen.resume()
    fleet.wait_for_event("run_duplicate")
    wait_for(lambda: len(fleet.control.hosts()["beats"]) == 2 and not fleet.queued())
    fleet.drain(frozen, other)
    assert Counter(Counter(n["job"] for n in fleet.ledger.read("start")).values()) == {1: 1000}


@pytest.mark.parametrize("send", ["quick", pytest.param("stuck", marks=pytest.mark.heavy)])
def test_sigterm_in_the_middle_of_a_tick_exits_cleanly_and_loses_nothing(fleet, send):
    fleet.configure(burst(400, 0), in_processes=[apps.set_trap])
    stopped = fleet.beat(TRAP="SIGTERM", TRAP_AT="100", **{send: "yes"})
    assert stopped.wait(30) == 0
    assert "Traceback" not in stopped.log.read_text()
    assert len(fleet.queued()) < 400
    unconfirmed = [r for r in fleet.control.history(limit=400) if r["reason"] == "unconfirmed"]
    assert bool(unconfirmed) == (send == "stuck")
    assert fleet.control.hosts()["beats"] == []
    fleet.worker()
    beat = fleet.beat()
    fleet.wait_for_note("end", 400)
    fleet.drain(beat)
    assert len({note["job"] for note in fleet.ledger.read("start")}) == 400
    assert len(fleet.ledger.read("start")) == 400


def test_a_restarted_beat_does_not_send_a_slot_again(fleet):
    schedule = {"daily": {"task": "work", "schedule": "0 9 * * *"}, "pulse": every(0.2)}
    fleet.configure(schedule, apps.say_daily_last_ran_a_day_ago)
    first = fleet.beat()
    fleet.wait_for_event("run_sent", job="daily")
    fleet.wait_for_event("run_sent", 3, job="pulse")
    first.kill()
    second = fleet.beat()
    fleet.wait_for_event("run_sent", 5, job="pulse", process=second.pid)
    assert [m["headers"]["crond_job"] for m in fleet.queued()].count("daily") == 1


def test_old_and_new_beats_run_side_by_side(fleet):
    fleet.configure({"a": every(0.5), "b": every(0.5)}, module="old")
    fleet.configure({"a": every(0.5), "c": every(0.5)})
    fleet.worker()
    old, new = fleet.beat(module="old"), fleet.beat()
    fleet.wait_for_slots("c", 2)
    anchor = state_of(fleet, "c").anchor
    old.kill()
    old = fleet.beat(module="old")
    fleet.wait_for_slots("b", 3)
    fleet.drain(old, new)
    assert state_of(fleet, "c").anchor == anchor
    for name in "abc":
        assert_each_once(fleet.ledger.slots(name), 0.5)


def test_a_job_with_two_timings_follows_one_at_a_time_and_can_be_rolled_back(fleet):
    def grid(offset):
        return {"a": every(1, start=f"2020-01-01T00:00:00.{offset}+00:00")}

    def offsets():
        slots = [round(slot * 10) % 10 for slot in sorted(fleet.ledger.slots("a"))]
        return [new for old, new in zip([None, *slots], slots, strict=False) if new != old]

    fleet.configure(grid(2), module="old")
    fleet.configure(grid(7))
    fleet.worker()
    old, new = fleet.beat(module="old"), fleet.beat()
    fleet.wait_for_slots("a", 3)
    assert offsets() == [2]
    old.kill()
    wait_for(lambda: offsets() == [2, 7])
    old = fleet.beat(module="old")
    new.terminate()
    wait_for(lambda: offsets() == [2, 7, 2])
    fleet.drain(old)
    slots = sorted(fleet.ledger.slots("a"))
    assert all(0.4 < after - before < 1.6 for before, after in pairwise(slots))
    assert len(fleet.events.read("timing_changed")) == 2
    assert fleet.control.show("a")["last_edit"]["new"] == "every 1s"


def test_a_clock_that_is_a_year_ahead_moves_no_checkpoint(fleet):
    fleet.may_fork = False  # A library that is loaded already would keep the right clock.
    schedule = {"daily": {"task": "work", "schedule": "every 24h"}}
    schedule["a"] = every(0.5, options={"expires": 30})
    fleet.configure(schedule, in_processes=[apps.set_clock_wrong])
    fleet.worker()
    for shift in (365 * 86_400, -365 * 86_400):
        beat = fleet.beat(SHIFT=str(shift))
        fleet.wait_for_slots("a", 3)
        fleet.drain(beat)
        assert abs(state_of(fleet, "daily").checkpoint / 1000 - fleet.redis.now()) < 120
    assert not fleet.ledger.slots("daily")
    assert all(note["slot"] <= note["at"] for note in fleet.ledger.read("start"))
    assert_each_once(fleet.ledger.slots("a"), 0.5)


@pytest.mark.parametrize("way", ["alias", "embedded"])
def test_other_ways_to_start_it(fleet, way):
    fleet.configure({"a": every(0.5)})
    if way == "alias":
        fleet.beat(scheduler="crond")
    fleet.worker(*["-B", "-S", "state", "--scheduler", "celery_crond.Scheduler"] * (way != "alias"))
    assert fleet.wait_for_outcome("a")["outcome"] == "succeeded"


def test_a_broken_schedule_ends_beat_with_one_error(fleet):
    fleet.configure({"a": {"task": "work"}, "b": {"task": "work", "schedule": "0 42 * * *"}})
    beat = fleet.beat(wait=False)
    assert beat.wait(30) == 1
    log = beat.log.read_text()
    assert log.count("'a': schedule is missing") == log.count("'b': hour 42") == 1
    assert "Traceback" not in log


def test_what_a_killed_beat_had_in_hand_is_sent_by_another_within_five_seconds(fleet):
    fleet.configure({"a": every(1)}, in_processes=[apps.set_trap])
    beats = [fleet.beat(TRAP="SIGKILL", TRAP_AT="1", wait=False), fleet.beat(wait=False)]
    fleet.wait_for_event("beat_started", 2)
    beats[1].suspend()  # So that the other is sure to get a run.
    killed_at = fleet.wait_for_note("trapped")["at"]
    beats[0].wait(30)
    slot = to_iso(state_of(fleet, "a").pending[0])
    beats[1].resume()
    assert fleet.wait_for_event("run_sent", slot=slot, process=beats[1].pid)["at"] < killed_at + 5


def test_a_beat_that_crashes_at_each_start_starves_nothing(fleet):
    fleet.may_fork = False  # Twelve starts must take longer than b's interval.
    trap = partial(apps.set_trap, moment="after_task_publish")
    fleet.configure({"a": every(0.25), "b": every(4)}, in_processes=[trap])
    fleet.worker()
    # No beat lives for as long as b's interval, or gets past its second message.
    for _ in range(12):
        assert fleet.beat(TRAP="SIGKILL", TRAP_AT="2", wait=False).wait(30) == -signal.SIGKILL
        if fleet.ledger.slots("b"):
            break
    assert fleet.ledger.slots("a")
    assert fleet.ledger.slots("b")
