"""Jobs that are added at run time."""

import base64
import json
import sys
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from celery.schedules import crontab
from kombu.utils.json import loads

from celery_crond import ConfigError, Cron, Every, ScheduleError, Scheduler, UnknownJob
from tests.support.fleet import every
from tests.support.ledger import assert_each_once
from tests.support.store import in_seconds, key, state_of, tick_until
from tests.support.waiting import wait_until


def test_a_job_is_added_replaced_and_removed_under_running_beats(fleet):
    fleet.configure({"pulse": every(0.2)})
    fleet.worker()
    beats, control = [fleet.beat(), fleet.beat()], fleet.control
    control.add("tenant", every(0.2, kwargs={"version": 1}))
    fleet.wait_for_slots("tenant", 3)
    control.add("tenant", every(0.2, kwargs={"version": 2}))
    fleet.wait_for_note("start", 3, version=2)
    assert control.remove("tenant") is True
    removed_at = fleet.redis.now()
    fleet.wait_for_slots("pulse", 5)
    fleet.drain(*beats)
    assert_each_once(fleet.ledger.slots("tenant"), 0.2)
    assert max(fleet.ledger.slots("tenant")) <= removed_at
    assert [job["name"] for job in control.list()] == ["pulse"]
    assert control.history("tenant")
    assert control.remove("tenant") is False


def test_a_new_timing_starts_from_its_edit(fleet):
    beat, control = Scheduler(fleet.configure()), fleet.control
    control.add("a", every(3600))
    before = state_of(fleet, "a")
    control.add("a", every("every 1h", "sleep"))
    beat.tick()
    assert state_of(fleet, "a") == before
    control.add("a", every(0.2))
    edited_at = fleet.redis.now()
    tick_until(beat, fleet.queued)
    assert edited_at - 1 < state_of(fleet, "a").anchor / 1000 <= edited_at


def test_a_one_off_job_runs_once_with_its_arguments_and_is_retired_a_day_later(fleet, monkeypatch):
    monkeypatch.setattr("celery_crond.beat.maintenance._SWEEP_INTERVAL", 0)
    app, arguments = fleet.configure(task_always_eager=False), ["return", Decimal("9.99")]
    entry = {"task": "work", "schedule": datetime.now(UTC), "args": arguments}
    beat, control = Scheduler(app), fleet.control
    control.add("Reminder", entry)
    (message,) = tick_until(beat, fleet.queued)
    assert loads(base64.b64decode(message["body"]))[0] == arguments
    assert json.loads(fleet.redis.client.hget(key("specs"), "Reminder").partition(b"\t")[2])
    control.add("Reminder", entry)
    fleet.worker()
    tick_until(beat, lambda: control.show("Reminder")["state"] == "done")
    fleet.drain()
    assert len(fleet.ledger.read("start")) == 1
    fleet.redis.client.hincrby(key("meta"), "uptime", 86_400_000)
    tick_until(beat, lambda: not control.list())
    assert not fleet.redis.client.exists(key("specs"), key("spellings"), key("due:added"))


@pytest.mark.parametrize(
    "keys",
    [
        {"schedule": "H 5 * * mon", "timezone": "Asia/Tokyo", "jitter": timedelta(minutes=1)},
        {"schedule": crontab("*/15", "1-3,22", day_of_month="1-7", day_of_week="sat")},
        {"schedule": Cron("0 5 L * *", "Europe/Berlin"), "end": "2100-01-01"},
        {"schedule": Every("90s", start=datetime(2020, 1, 1, tzinfo=UTC))},
        {"schedule": timedelta(days=1), "relative": True, "catch_up_window": None},
    ],
)
def test_an_added_job_means_what_the_same_entry_does_in_the_configuration(make_fleet, keys):
    added, configured = (make_fleet() for _ in range(2))
    added.configure(timezone="America/Havana")
    added.control.add("a", {"task": "work", **keys})
    configured.configure(timezone="America/Havana").conf.beat_schedule = {
        "a": {"task": "work", **keys}
    }
    Scheduler(configured.app)
    added.configure(timezone="UTC")
    shown = [fleet.control.show("a") for fleet in (added, configured)]
    for part in ("schedule", "description", "timezone", "definition"):
        assert shown[0][part] == shown[1][part]
    assert state_of(added, "a").timing == state_of(configured, "a").timing


def test_one_error_names_every_refused_entry_and_nothing_is_added(fleet):
    fleet.configure({"invoices": every(5)})
    causes = {
        "Invoices": (every(5), "the configuration declares 'invoices'"),
        "callable": ({"call": "os:getpid", "schedule": 5}, "not a call"),
        "shell": ({"shell": "true", "schedule": 5}, "set crond_signing_key"),
        "object": (every(5, options={"headers": {"a": object()}}), "JSON"),
        "asked": ({"task": "work", "schedule": crontab(nowfun=datetime.now)}, "takes cron text"),
        "naive": ({"task": "work", "schedule": datetime(2100, 1, 1)}, "has no time zone"),
        "huge": (every(5, "x" * 300_000), "larger than 256 KB"),
        "past": ({"task": "work", "schedule": in_seconds(-3600)}, "in the past"),
    }
    with pytest.raises(ScheduleError) as raised:
        fleet.control.add_many({"good": every(5), **{n: entry for n, (entry, _) in causes.items()}})
    for problem, (name, (_, cause)) in zip(raised.value.problems, causes.items(), strict=True):
        assert problem.startswith(repr(name))
        assert cause in problem
    with pytest.raises(UnknownJob):
        fleet.control.show("good")
    with pytest.raises(ConfigError, match="declared by the configuration"):
        fleet.control.remove("invoices")


def test_names_that_the_store_knows_are_refused_too(fleet):
    Scheduler(fleet.configure({"theirs": every(5)}))
    fleet.configure()
    fleet.control.add("Mine", every(5))
    many = {f"job-{n}": every(5) for n in range(600)}
    with pytest.raises(ScheduleError, match=r"(?s)running beat.*but for letter case"):
        fleet.control.add_many({**many, "theirs": every(5), "mine": every(5)})
    assert len(fleet.control.list()) == 2


def test_long_histories_are_read_whole_in_several_short_scripts(fleet):
    fleet.configure()
    fleet.control.add_many({f"job-{n}": every(3600) for n in range(40)})
    for number in range(40):
        runs = [{"key": str(slot), "outcome": "failed", "output": "x" * 8192} for slot in range(10)]
        fleet.redis.client.lpush(key(f"history:job-{number}"), *map(json.dumps, runs))
    fleet.redis.client.config_resetstat()
    assert [job["recent"] for job in fleet.control.list()] == [["failed"] * 10] * 40
    assert fleet.redis.client.info("commandstats")["cmdstat_evalsha"]["calls"] >= 6


def test_an_added_job_is_live_on_an_idle_beat_within_two_seconds(fleet):
    fleet.configure({"rare": every(3600)})
    fleet.beat()
    control = fleet.control
    for name in ("a", "b", "c"):
        control.add(name, {"task": "work", "schedule": datetime.now(UTC)})
        added_at = time.time()
        assert fleet.wait_for_event("run_sent", job=name)["at"] < added_at + 2


def test_a_job_whose_name_looks_like_a_schedule_is_found_by_next(fleet):
    fleet.configure()
    fleet.control.add("every 30 days", {"task": "work", "schedule": "0 5 1 1 *"})
    assert fleet.control.next("every 30 days")[0]["slot"][4:] == "-01-01T05:00:00+00:00"
    first, second = (row["slot"] for row in fleet.control.next("every 31 days", 2))
    assert datetime.fromisoformat(second) - datetime.fromisoformat(first) == timedelta(days=31)


def store_unchecked(fleet, name, **parts):
    """Leaves an entry that an earlier release would have let in."""
    fleet.control.add(name, every(0.3, catch_up="latest"))
    stamp, _, text = fleet.redis.client.hget(key("specs"), name).decode().partition("\t")
    fleet.redis.client.hset(key("specs"), name, f"{stamp}\t{json.dumps(json.loads(text) | parts)}")


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"options": {"queue": 5}}, "AttributeError"),
        ({"options": {"queue": "taken"}}, "WRONGTYPE"),
        ({"args": [1, 2, 3]}, "positional arguments"),
    ],
)
def test_stored_jobs_that_cannot_be_sent_fail_and_stop_no_other(fleet, caplog, parts, cause):
    app, good = fleet.configure(), [f"good-{n}" for n in range(4)]
    fleet.redis.client.set("taken", "by something that is not a queue")
    control, beat = fleet.control, Scheduler(app)
    control.add_many({name: every(0.3, catch_up="latest") for name in good})
    for number in range(4):
        store_unchecked(fleet, f"bad-{number}", **parts)
    wait_until(time.time() + 0.3)  # So that all are in one batch.
    tick_until(beat, lambda: all(len(job["recent"]) >= 3 for job in control.list()))
    assert {message["headers"]["crond_job"] for message in fleet.queued()} == set(good)
    assert cause in control.history("bad-0")[0]["error"]
    assert "broker_unavailable" not in {getattr(record, "event", "") for record in caplog.records}
    named = [p["message"] for p in control.check()["problems"] if p["code"] == "bad_added_job"]
    assert len(named) == (0 if cause == "WRONGTYPE" else 4)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def test_deep_nesting_is_refused_and_what_is_stored_already_breaks_no_report(fleet):
    fleet.configure()
    control, circle = fleet.control, []
    circle.append(circle)
    control.add("deepest", every(5, args=nested(99)))
    for args in (nested(100), nested(600), nested(50_000), circle):
        with pytest.raises(ScheduleError, match="'a': the entry is nested more than 100 levels"):
            control.add("a", every(5, args=args))
    for depth in (600, 5000):
        store_unchecked(fleet, str(depth), args="nested")
        spec = fleet.redis.client.hget(key("specs"), depth)
        spec = spec.replace(b'"nested"', b"[" * depth + b"]" * depth)
        fleet.redis.client.hset(key("specs"), depth, spec)
    problems = {job["name"]: job["problem"] for job in control.list()}
    too_deep = "the stored entry is nested too deeply"
    # From 3.12 on, Python needs half the frames for each level, and reads this one.
    at_600 = too_deep if sys.version_info < (3, 12) else None
    assert problems == {"deepest": None, "600": at_600, "5000": too_deep}
    assert "bad_added_job" in {problem["code"] for problem in control.check()["problems"]}
    assert "deepest" in control.metrics()
    assert control.health(jobs=True)["problems"]
