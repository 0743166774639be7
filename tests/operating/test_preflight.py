"""What would fail at each run is named before the first one."""

import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import celery
import pytest
from celery import chain, group
from celery.beat import BeatLazyFunc
from celery.schedules import crontab
from kombu import Exchange, Queue

from celery_crond import ConfigError, ScheduleError, Scheduler
from celery_crond.schedule.entries import Defaults, read_entry
from celery_crond.settings import Settings
from celery_crond.sources.configuration import load_catalog
from tests.operating import apps
from tests.support.fleet import every
from tests.support.store import state_of

MUST_FAIL = {
    "too few": ({"task": "pair"}, "missing 1 required positional argument"),
    "too many": ({"task": "pair", "args": [1, 2, 3]}, "don't fit the task"),
    "unknown keyword": ({"task": "pair", "args": [1], "kwargs": {"third": 3}}, "'third'"),
    "text": ({"args": "abc"}, "args must be a list"),
    "async": ({"task": "later"}, "is async"),
    "expires": ({"options": {"expires": timedelta(hours=1)}}, "use its total_seconds()"),
    "time limit": ({"options": {"time_limit": "10m"}}, "time_limit must be a number of seconds"),
    "countdown": ({"options": {"countdown": float("nan")}}, "countdown must be"),
    "eta": ({"options": {"eta": "tomorrow"}}, "eta must be a datetime"),
    "queue": ({"options": {"queue": 5}}, "queue must be a queue's name, not 5"),
    "serializer": ({"options": {"serializer": "jsno"}}, "serializer must be"),
    "compression": ({"options": {"compression": "zip"}}, "compression must be"),
    "headers": ({"options": {"headers": {"a": {1}}}}, "headers must be"),
    "link": ({"options": {"link": "pair"}}, "link must be a signature"),
    "args in options": ({"options": {"args": [1]}}, "can't have the key 'args'"),
    "misplaced": ({"queue": "reports"}, "unknown key 'queue' (it belongs in options)"),
    "digits": ({"schedule": "30"}, "write a number"),
    "year one": ({"last_run_at": datetime.min}, "last_run_at must not be before the year 1900"),
    "once": ({"schedule": datetime.min.replace(tzinfo=UTC)}, "must not be before the year"),
}


def assert_names_each(problems, cases):
    for problem, (name, (_, cause)) in zip(problems, cases.items(), strict=True):
        assert problem.startswith(f"{name!r}: ")
        assert cause in problem


def test_beat_check_and_add_refuse_what_must_fail(fleet):
    app = fleet.configure({}, apps.add_unusual_tasks)
    entries = {name: every(5) | keys for name, (keys, _) in MUST_FAIL.items()}
    with pytest.raises(ScheduleError) as refused:
        fleet.control.add_many(entries)
    assert_names_each(refused.value.problems, MUST_FAIL)
    assert fleet.control.list() == []

    app.conf.beat_schedule = entries
    with pytest.raises(ScheduleError) as refused:
        Scheduler(app)
    assert_names_each(refused.value.problems, MUST_FAIL)
    checked = fleet.control.check()
    assert not checked["ok"]
    assert_names_each([problem["message"] for problem in checked["problems"]], MUST_FAIL)


def test_a_flow_or_a_function_that_cannot_run_is_refused(fleet):
    app = fleet.configure({}, apps.add_unusual_tasks)
    step = app.signature("work")
    app.add_periodic_task(5, chain(step, step), name="chain")
    app.add_periodic_task(5, group(step, step), name="group")
    app.conf.beat_schedule["object"] = {"task": app.tasks["work"], "schedule": 5}
    app.conf.beat_schedule["call"] = {"call": lambda: None, "args": [1], "schedule": 5}
    with pytest.raises(ScheduleError) as refused:
        Scheduler(app)
    causes = {flow: (None, f"a {flow} can't be scheduled") for flow in ("chain", "group")}
    assert_names_each(
        refused.value.problems,
        {
            **causes,
            "object": (None, "the task's name, 'work'"),
            "call": (None, "don't fit the function"),
        },
    )


def test_what_works_under_stock_beat_passes(fleet):
    app = fleet.configure({}, apps.add_unusual_tasks, accept_content=None)
    soon, step = datetime.now(UTC) + timedelta(hours=1), app.signature("work")
    valid = [
        {"task": "pair", "args": "a"},
        {"task": "pair", "args": {1, 2}},
        {"task": "pair", "kwargs": {"first": BeatLazyFunc(int)}},
        {"task": "converts", "options": {"expires": timedelta(hours=1)}},
        {"task": "awaits"},
        {"task": "injects"},
        {"task": "report", "args": [1]},
        {"options": {"expires": soon, "eta": soon.isoformat(), "countdown": None}},
        {"options": {"time_limit": 5.5, "soft_time_limit": 0, "priority": "3", "own": [1]}},
        {"options": {"queue": Queue("q"), "exchange": Exchange("q"), "routing_key": "q"}},
        {"options": {"link": step, "link_error": [step], "headers": {"at": soon}}},
        {"options": {"serializer": "pickle", "compression": "zlib", "retry_policy": {}}},
    ]
    app.conf.beat_schedule = {str(number): every(5) | keys for number, keys in enumerate(valid)}
    app.add_periodic_task(5, app.tasks["pair"].map([1, 2]), name="map")
    assert len(Scheduler(app).schedule) == len(valid) + 1


DOUBTFUL = {
    "typo": ({"task": "wrok"}, "unknown_task", "has the task 'wrok'"),
    "class": ({"task": "report"}, "doubtful_message", "'account'"),
    "strategy": ({"task": "batched"}, "own_strategy", "may bypass the gate"),
    "route": ({"task": "work", "options": {"queue": "nowhere"}}, "bad_route", "'nowhere'"),
    "program": ({"shell": ["/no/such/tool"]}, "missing_program", "'/no/such/tool'"),
    "word": ({"shell": "no-such-tool --all"}, "missing_program", "'no-such-tool'"),
    "cwd": ({"shell": "true", "cwd": "/no/such/cwd"}, "missing_folder", "'/no/such/cwd'"),
    "output": ({"shell": "true", "output": "/no/such/log"}, "missing_folder", "'/no/such'"),
    "user": ({"shell": "true", "user": "no-such-user"}, "missing_user", "'no-such-user'"),
    "mode": ({"shell": ["/etc/passwd"]}, "missing_program", "is not executable"),
    "folder": ({"shell": "true", "output": "/"}, "bad_output", "is a folder"),
    "pickle": (
        {"task": "work", "options": {"serializer": "pickle"}},
        "unaccepted_serializer",
        "drop",
    ),
    "expired": ({"task": "work", "options": {"expires": -1}}, "expired", "has passed"),
    "module": ({"call": "nomodule:fn"}, "bad_function", "No module named 'nomodule'"),
    "coroutine": ({"call": "asyncio:sleep"}, "bad_function", "needs a plain function"),
}
FINE = {
    "only the worker's": {"task": "elsewhere"},
    "filled in": {"task": "filled"},
    "script": {"shell": "cd /; if true; then A=1 ./tool; fi"},
    "assignment": {"shell": "A=1 env"},
    "function": {"shell": "tidy () { true; }; tidy"},
    "call": {"call": "os:getpid"},
}


def test_beat_check_and_add_warn_of_what_may_be_right_on_another_machine(fleet, caplog):
    conf = {"task_create_missing_queues": False, "crond_signing_key": "key"}
    entries = {name: keys for name, (keys, _, _) in DOUBTFUL.items()} | FINE
    entries = {name: {**keys, "schedule": "@yearly"} for name, keys in entries.items()}
    fleet.configure({}, apps.add_task_elsewhere, module="remote")
    fleet.worker(module="remote", pool="solo")
    fleet.configure(entries, apps.add_unusual_tasks, **conf)
    codes = {name: code for name, (_, code, _) in DOUBTFUL.items()}

    found = json.loads(fleet.crond("check", "--json").stdout)["problems"]
    assert len(found) == len(DOUBTFUL)
    for name, (_, code, cause) in DOUBTFUL.items():
        (problem,) = [problem for problem in found if problem["message"].startswith(f"{name!r}: ")]
        assert (problem["code"], cause in problem["message"]) == (code, True)
        assert problem["level"] == ("error" if code == "bad_route" else "warning")

    fleet.beat()
    fleet.wait_for_event("job_warning", code="unknown_task")
    assert {event["job"]: event["code"] for event in fleet.events.read("job_warning")} == codes

    fleet.configure({}, apps.add_unusual_tasks, crond_namespace="added", **conf)
    fleet.control.add_many({name: entry for name, entry in entries.items() if "call" not in entry})
    logged = {r.job: r.code for r in caplog.records if getattr(r, "event", "") == "job_warning"}
    assert logged == {name: code for name, code in codes.items() if code != "bad_function"}


def test_a_crontab_whose_nowfun_is_in_another_zone_is_named_where_celery_ignores_that(fleet):
    app = fleet.configure(timezone="Europe/Berlin")
    app.conf.beat_schedule = {
        zone: {
            "task": "work",
            "schedule": crontab(0, 9, nowfun=lambda zone=zone: datetime.now(ZoneInfo(zone))),
        }
        for zone in ("Asia/Tokyo", "Europe/Berlin")
    }
    named = [p["message"] for p in fleet.control.check()["problems"] if p["code"] == "ignored_zone"]
    assert len(named) == (celery.VERSION >= (5, 7))
    assert all('give the entry "timezone": "Asia/Tokyo"' in message for message in named)


def test_a_schedule_object_has_one_identity_in_every_process(fleet):
    fleet.may_fork = False  # Forked processes have addresses and a hash seed in common.
    app = fleet.configure({}, apps.add_schedule_objects)
    assert fleet.crond("check").returncode == 0
    fleet.drain(fleet.beat("-l", "debug"))
    stored = {name: state_of(fleet, name).timing for name in app.conf.beat_schedule}
    assert stored == {n: job.timing.text for n, job in load_catalog(Settings(app)).jobs.items()}
    assert len(set(stored.values())) == 5


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ({"active": True}, None),
        ({"attempts": 3}, None),
        ({"labels": []}, None),
        ({"timezone": "PST"}, None),
        ({"timezone": "AEST"}, None),
        ({"timezone": "Asia/Mumbai"}, None),
        ({"Catch-Up": "all"}, "catch_up"),
        ({"kwrags": {}}, "kwargs"),
        ({"jiter": 5}, "jitter"),
        ({"timezone": "America/New York"}, "America/New_York"),
    ],
)
def test_a_hint_is_given_only_for_a_slip_of_the_hand(keys, hint):
    with pytest.raises(ConfigError) as refused:
        read_entry("a", every(5) | keys, Defaults())
    assert re.findall(r"did you mean '(.*)'", str(refused.value)) == ([hint] if hint else [])
