"""Schedules that are objects, and what a beat keeps over time."""

import threading
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from celery.schedules import BaseSchedule, crontab, schedule, solar

from celery_crond import Control, ScheduleError, Scheduler
from tests.support.fleet import every
from tests.support.ledger import assert_each_once
from tests.support.store import key, rewind, slot_of, state_of, tick_until

# With these options each run ends at once, and needs no worker for that.
UNROUTABLE = {"exchange": "nowhere", "routing_key": "nothing"}


class Subclassed(schedule):
    pass


class Tenths:
    def next_after(self, instant):
        return instant + timedelta(microseconds=100_000 - instant.microsecond % 100_000)


def sent(fleet, job):
    return [slot_of(m) for m in fleet.queued() if m["headers"]["crond_job"] == job]


def beats_for(fleet, make_schedule, count=1):
    apps = [fleet.configure() for _ in range(count)]
    for app in apps:
        app.conf.beat_schedule = make_schedule()
    return [Scheduler(app) for app in apps]


def test_a_custom_trigger_is_followed_and_caught_up(fleet):
    (beat,) = beats_for(fleet, lambda: {"a": every(Tenths())})
    rewind(fleet, "a", 2)
    tick_until(beat, lambda: len(sent(fleet, "a")) > 22)
    assert_each_once(sent(fleet, "a"), 0.1)


def test_a_schedule_subclass_fires_once_across_beats(fleet):
    first, second = beats_for(
        fleet, lambda: {"a": {"task": "work", "schedule": Subclassed(0.3)}}, 2
    )
    tick_until(first, lambda: second.tick() >= 0 and len(sent(fleet, "a")) >= 5)
    slots = sent(fleet, "a")
    assert all(after - before > 0.25 for before, after in pairwise(slots))


def test_a_crontab_with_its_own_clock_is_asked_by_that_clock(fleet):
    clock = [datetime(2030, 5, 1, 8, 59, 59, tzinfo=UTC)]
    started = datetime.now(UTC)
    nine = crontab(0, 9, nowfun=lambda: clock[0] + (datetime.now(UTC) - started))
    entries = {"nine": {"task": "work", "schedule": nine}, "pulse": every(0.2)}
    (beat,) = beats_for(fleet, lambda: entries)
    tick_until(beat, lambda: len(sent(fleet, "pulse")) > 10 and sent(fleet, "nine"))
    assert len(sent(fleet, "nine")) == 1


def test_a_schedule_that_hangs_or_raises_holds_up_no_other(fleet, caplog):
    answer = threading.Event()

    class Slow(BaseSchedule):
        def is_due(self, last_run_at):
            return answer.wait(), 3600

    class Broken(BaseSchedule):
        def is_due(self, last_run_at):
            raise RuntimeError("no database")

    class BrokenTrigger:
        def next_after(self, instant):
            return instant

    asked = {"a-slow": Slow(), "broken": Broken(), "stuck": BrokenTrigger(), "z": Subclassed(0.1)}
    entries = {name: {"task": "work", "schedule": value} for name, value in asked.items()}
    (beat,) = beats_for(fleet, lambda: {**entries, "plain": every(0.1)})
    tick_until(beat, lambda: len(sent(fleet, "z")) > 3 and len(sent(fleet, "plain")) > 3)
    assert not sent(fleet, "a-slow")
    answer.set()
    assert len(tick_until(beat, lambda: sent(fleet, "a-slow"))) == 1
    errors = [
        record.job for record in caplog.records if getattr(record, "event", "") == "job_error"
    ]
    assert sorted(errors) == ["broken", "stuck"]


def test_missed_slots_are_one_range_and_the_run_after_them_is_late(fleet):
    app = fleet.configure({"a": {"task": "work", "schedule": "every 1m"}})
    Scheduler(app).close()
    rewind(fleet, "a", 8 * 3600 + 30)
    fleet.worker()
    tick_until(Scheduler(app), lambda: fleet.ledger.read("end"))
    newest, missed = fleet.control.history("a")
    assert (missed["outcome"], missed["slots"], missed["reason"]) == ("missed", 480, "superseded")
    assert missed["last_slot"] < newest["slot"]


def test_editing_anything_but_the_timing_keeps_the_jobs_place(fleet):
    Scheduler(fleet.configure({"a": every(3600)})).close()
    before = state_of(fleet, "a")
    Scheduler(fleet.configure({"a": every(3600, "sleep", catch_up="none", jitter=5)})).tick()
    assert state_of(fleet, "a") == before


def test_entries_can_be_added_to_a_scheduler_as_to_celerys(fleet):
    beat = Scheduler(fleet.configure({"a": every(3600)}))
    assert beat.add(name="b", task="work", schedule=0.1).schedule == schedule(0.1)
    assert list(beat.schedule) == ["a", "b"]
    assert tick_until(beat, lambda: sent(fleet, "b"))


def test_a_job_that_is_undeclared_for_a_day_of_uptime_is_retired_whole(fleet, monkeypatch):
    monkeypatch.setattr("celery_crond.beat.maintenance._SWEEP_INTERVAL", 0)
    client = fleet.redis.client
    old = Scheduler(fleet.configure({"kept": every(3600), "gone": every(0.05, options=UNROUTABLE)}))
    tick_until(old, lambda: client.exists(key("history:gone")))
    fleet.control.pause("gone")
    client.delete(key("beats"))
    client.zadd(key("rosters"), dict.fromkeys(client.zrange(key("rosters"), 0, -1), 0))
    new = Scheduler(fleet.configure({"kept": every(3600)}))
    tick_until(new, lambda: client.zcard(key("rosters")) == 1)
    assert [job["state"] for job in fleet.control.list()] == ["paused", "scheduled"]
    client.hincrby(key("meta"), "uptime", 86_400_000)
    tick_until(new, lambda: not client.hexists(key("jobs"), "gone"))
    assert not [name for name in client.scan_iter() if b"gone" in name + client.dump(name)]
    assert client.hexists(key("jobs"), "kept")


def test_history_is_bounded_and_its_counts_go_on(fleet):
    app = fleet.configure({"a": every(0.01, options=UNROUTABLE)}, crond_history_limit=5)
    control = Control(app)
    tick_until(Scheduler(app), lambda: control.list()[0]["counts"].get("failed", 0) > 30)
    assert len(control.history("a")) == 5 + 5, "the last records, and the failures before them"


def test_an_idle_beat_makes_the_same_calls_for_ten_jobs_as_for_five_thousand(make_fleet):
    def calls_in_ten_ticks(count):
        fleet = make_fleet()
        (beat,) = beats_for(fleet, lambda: {f"job-{n}": every(3600) for n in range(count)})
        beat.tick()
        fleet.redis.client.config_resetstat()
        assert all(beat.tick() > 0 for _ in range(10))
        return fleet.redis.client.info("stats")["total_commands_processed"]

    assert calls_in_ten_ticks(5000) == calls_in_ten_ticks(10)


@pytest.mark.parametrize("ticks_between", [False, True])
def test_what_the_store_keeps_for_added_entries_grows_with_their_number(fleet, ticks_between):
    beat, client = Scheduler(fleet.configure({"a": every(3600)})), fleet.redis.client
    for number in range(300):
        beat.add(name=f"job-{number}", task="work", schedule=3600)
        if ticks_between:
            beat.tick()
    beat.add(name="job-7", task="work", schedule=0.1)
    tick_until(beat, lambda: sent(fleet, "job-7"))
    assert client.zcard(key("rosters")) <= 3
    assert sum(map(client.hlen, client.scan_iter(key("declared:*")))) < 310
    assert len(beat.schedule) == len(fleet.control.list()) == 301
    with pytest.raises(ScheduleError, match="'JOB-7': the name is that of 'job-7'"):
        beat.add(name="JOB-7", task="work", schedule=5)


def test_beats_that_add_the_same_entries_agree_and_send_each_slot_once(fleet):
    beats = beats_for(fleet, dict, 2)
    for name in "abc":
        for beat in beats:
            beat.add(name=name, task="work", schedule=0.1, catch_up="all")
            beat.tick()
    tick_until(beats[0], lambda: beats[1].tick() >= 0 and len(sent(fleet, "c")) > 5)
    assert len({beat["schedule"] for beat in fleet.control.hosts()["beats"]}) == 1
    for name in "abc":
        assert_each_once(sent(fleet, name), 0.1)


def test_a_schedule_that_wants_to_be_asked_again_at_once_is_soon_asked_once_a_second(fleet):
    asked = []

    class Hasty(BaseSchedule):
        def is_due(self, last_run_at):
            asked.append(time.monotonic())
            return False, 0

    (beat,) = beats_for(fleet, lambda: {"a": {"task": "work", "schedule": Hasty()}})
    tick_until(beat, lambda: len(asked) == 7)
    assert min(asked[-1] - asked[-2], asked[-2] - asked[-3]) > 0.9


def test_a_solar_event_that_passed_while_no_beat_ran_is_sent_once(fleet):
    yesterday = datetime.now(UTC) - timedelta(hours=25)

    def entries():
        entry = {"task": "work", "schedule": solar("sunrise", 50, 10), "last_run_at": yesterday}
        return {"sunrise": entry, "pulse": every(0.1)}

    for beat in beats_for(fleet, entries, 2):
        pulses = len(sent(fleet, "pulse"))
        tick_until(
            beat, lambda n=pulses: sent(fleet, "sunrise") and len(sent(fleet, "pulse")) > n + 5
        )
    assert len(sent(fleet, "sunrise")) == 1
