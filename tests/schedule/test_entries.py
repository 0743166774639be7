import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from celery import Celery
from celery.beat import ScheduleEntry
from celery.schedules import schedule

from celery_crond import ConfigError, Cron, FileLocker, ScheduleError
from celery_crond.settings import Settings
from celery_crond.sources.configuration import load_catalog
from celery_crond.util.times import parse_duration, to_iso, to_ms
from tests.schedule.loading import load, new_app
from tests.support.servers import ROOT


def test_one_error_names_every_broken_entry():
    good = {"task": "t", "schedule": 5}
    causes = {
        "text": ("t", "an entry is a mapping"),
        "typo": ({**good, "catchup": "all"}, "did you mean 'catch_up'"),
        "no target": ({"schedule": 5}, "exactly one of task, shell and call"),
        "two targets": ({**good, "shell": "true"}, "it has task and shell"),
        "empty task": ({**good, "task": " "}, "not empty"),
        "no schedule": ({"task": "t"}, "schedule is missing"),
        "never": ({**good, "schedule": "0 0 31 4 *"}, "never comes"),
        "GOOD": (good, "that of 'good', but for letter case"),
        "object": ({**good, "args": [object()]}, "can't be serialised"),
        "zone": ({**good, "timezone": "Europe/Berlim"}, "did you mean 'Europe/Berlin'"),
        "policy": ({**good, "catch_up": "some"}, "catch_up must be"),
        "zero": ({**good, "schedule": 0}, "an interval must be"),
        "timeout": ({**good, "timeout": "soon"}, "timeout must be"),
        "retries": ({**good, "retries": -1}, "retries must be a whole number from 0 to 1000"),
        "yes": ({**good, "retries": True}, "retries must be"),
        "delay": ({**good, "retry_delay": "a bit"}, "retry_delay must be"),
        "on busy": ({**good, "lock": {"on_busy": "kill"}}, "on_busy must be"),
        "locker": ({**good, "lock": {"locker": FileLocker("/no/such")}}, "set crond_locker"),
        "reboot": ({"shell": "x", "schedule": "@reboot", "retries": 1}, "takes no retries"),
        "bounds": ({**good, "start": "2026-02-01", "end": "2026-01-01"}, "start is after end"),
        "lock": ({"shell": "x", "schedule": 5, "lock": {"lease": -1}}, "lease must be"),
        "call": ({"call": "no colon", "schedule": 5}, "module:name"),
    }
    with pytest.raises(ScheduleError) as raised:
        load({"good": good, **{name: entry for name, (entry, _) in causes.items()}})
    for problem, (name, (_, cause)) in zip(raised.value.problems, causes.items(), strict=True):
        assert problem.startswith(f"{name!r}: ")
        assert cause in problem


def test_cron_in_each_hosts_own_zone_is_refused():
    with pytest.raises(ScheduleError, match="each host's own zone"):
        load({"a": {"task": "t", "schedule": "0 9 * * *"}}, enable_utc=False)
    assert load({"a": {"task": "t", "schedule": 5}}, enable_utc=False)


@pytest.mark.parametrize("host_zone", ["UTC", "Asia/Tokyo", "America/Los_Angeles"])
def test_the_apps_zone_decides_whatever_the_hosts_is(host_zone):
    command = [sys.executable, "-m", "tests.schedule.print_slots"]
    env = {**os.environ, "TZ": host_zone}
    printed = subprocess.check_output(command, cwd=ROOT, env=env, text=True)
    assert printed.split() == ["2017-05-20T13:00:00+00:00", "2017-05-21T13:00:00+00:00"]


def test_what_stock_beat_accepts_is_read():
    then = datetime(2026, 1, 1, tzinfo=UTC)
    jobs = load(
        {
            "entry": ScheduleEntry("entry", "t", then, schedule=30, args=(1,), app=new_app()),
            "keys": {"task": "t", "schedule": timedelta(seconds=30), "name": "x", "kwargs": None},
            "counted": {"task": "t", "schedule": schedule(30.0), "total_run_count": 3},
            "relative": {"task": "t", "schedule": timedelta(hours=1), "relative": True},
        }
    )
    assert len({jobs[name].timing for name in ("entry", "keys", "counted")}) == 1
    assert (jobs["entry"].args, jobs["entry"].last_run_at) == ((1,), to_ms(then))
    seen = to_ms(then + timedelta(minutes=20))
    assert to_iso(jobs["relative"].timing.slots(seen).after(seen)) == "2026-01-01T01:00:00+00:00"


def test_the_starting_deadline_is_the_default_window_of_cron_alone():
    entries = {
        name: {"task": "t", "schedule": value} for name, value in (("a", "@daily"), ("b", 5))
    }
    jobs = load(entries, beat_cron_starting_deadline=90)
    assert (jobs["a"].policy.window, jobs["b"].policy.window) == (90_000, None)


def test_scheduling_keywords_of_add_periodic_task_leave_the_options():
    app = new_app()
    app.add_periodic_task(
        Cron("0 5 * * *"), app.signature("t"), name="a", catch_up="all", priority=3
    )
    job = load_catalog(Settings(app)).checked().jobs["a"]
    assert (job.policy.catch_up, job.options) == ("all", {"priority": 3})


def test_an_unnamed_periodic_task_has_the_same_name_in_every_process():
    class Tenant:
        def __init__(self, number):
            self.number = number

    tenants = [Tenant(1), Tenant(1), Tenant(2)]

    def name(tenant):
        app = new_app(task_serializer="json")
        app.add_periodic_task(5, app.signature("t", (tenant,)))
        return load_catalog(Settings(app)).problems[0].partition(":")[0]

    assert name(tenants[0]) == name(tenants[1]) != name(tenants[2])


def test_backend_cleanup_is_scheduled_where_results_do_not_expire(tmp_path):
    assert list(load({}, result_backend=f"file://{tmp_path}")) == ["celery.backend_cleanup"]
    assert not load({}, result_backend="redis://127.0.0.1:1/0")


@pytest.mark.parametrize(
    ("value", "seconds"),
    [(1.5, 1.5), ("90s", 90), ("10 Minutes", 600), ("1h30m", 5400), (timedelta(days=1), 86_400)],
)
def test_durations(value, seconds):
    assert parse_duration(value, "it") == seconds * 1000


@pytest.mark.parametrize("value", ["", "soon", "5 parsecs", "1h30", -1, True, float("nan"), 1e99])
def test_bad_durations(value):
    with pytest.raises(ConfigError, match="jitter must be"):
        parse_duration(value, "jitter")


def test_settings_are_read_in_djangos_style():
    app = Celery("shop", set_as_current=False)
    settings = {"CELERY_CROND_NAMESPACE": "live", "CELERY_CROND_HISTORY_LIMIT": 7}
    app.config_from_object(type("Module", (), settings), namespace="CELERY")
    assert (Settings(app).namespace(), Settings(app).history_limit) == ("live", 7)


def test_an_unknown_setting_is_an_error():
    with pytest.raises(ConfigError, match="did you mean 'crond_namespace'"):
        Settings(new_app(crond_namspace="x"))


def test_the_namespace_comes_from_the_app_only_when_the_store_is_the_broker():
    prefixed = {"broker_transport_options": {"global_keyprefix": "eu:"}}
    assert Settings(new_app(**prefixed)).namespace() == "eu:shop"
    assert Settings(new_app(None, task_default_queue="jobs")).namespace() == "jobs"
    with pytest.raises(ConfigError, match="set crond_namespace"):
        Settings(new_app(broker_url="amqp://", result_backend="redis://")).namespace()
    with pytest.raises(ConfigError, match="set crond_redis_url"):
        Settings(new_app(broker_url="amqp://")).address()
