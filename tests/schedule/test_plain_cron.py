"""What Sentry is told of a schedule means what the schedule does. Sentry reads it with cronsim."""

import random
from itertools import islice

import pytest
from celery.schedules import crontab
from cronsim import CronSim
from sentry_sdk.integrations.celery.beat import _get_monitor_config

from celery_crond import ScheduleError
from celery_crond.beat.sentry import describe_for_sentry
from celery_crond.util.times import find_zone, to_datetime, to_ms
from tests.schedule.loading import load, new_app

NOW = 2_000_000_040_000
APP = new_app(timezone="Europe/Berlin")


def monitor(schedule, **keys):
    entry = {"task": "work", "schedule": schedule, "timezone": "Asia/Tokyo", **keys}
    job = load({"job": entry})["job"]
    return job, _get_monitor_config(describe_for_sentry(job, APP), APP, "job")


def assert_same_slots(job, config):
    assert config["schedule"]["type"] == "crontab", job.timing.text
    theirs = CronSim(config["schedule"]["value"], to_datetime(NOW, find_zone(config["timezone"])))
    slots, slot = job.timing.slots(NOW), NOW
    for expected in islice(theirs, 30):
        slot = slots.after(slot)
        assert slot == to_ms(expected), (job.timing.text, config)
    assert slot > NOW


@pytest.mark.parametrize(
    "schedule",
    [
        "@daily",
        "H H * * H",
        "0 30 2 * * *",
        "5/15 22-2 * nov-feb fri-mon",
        "0 5 1,15 * mon",
        "0 5 */2 * mon",
        "0 5 L,LW,3 * ?",
        "0 5 * * 5L,tue#2",
        crontab([0, 30], range(9, 17)),
        crontab(0, 5, day_of_week="mon", day_of_month="1-7"),
        "RRULE:FREQ=DAILY",
        "RRULE:FREQ=WEEKLY;BYDAY=MO,SU;BYHOUR=6,18;BYMINUTE=15",
        "RRULE:FREQ=MONTHLY;BYDAY=2TU,-1FR;BYHOUR=9",
        "RRULE:FREQ=MONTHLY;BYMONTHDAY=-1,15",
        "RRULE:FREQ=MINUTELY;INTERVAL=15;BYHOUR=9,10",
        "DTSTART:20300211T063000\nRRULE:FREQ=MONTHLY;INTERVAL=3",
        "DTSTART:20300211T013000\nRRULE:FREQ=HOURLY;INTERVAL=6",
        "DTSTART:20300211T063000\nRRULE:FREQ=YEARLY",
    ],
    ids=str,
)
def test_a_monitor_has_the_jobs_slots_in_the_jobs_zone(schedule):
    job, config = monitor(schedule)
    assert config["timezone"] == "Asia/Tokyo"
    assert_same_slots(job, config)


def test_random_schedules_get_their_own_slots_or_no_monitor():
    choose, checked = random.Random(16).choice, 0
    for _ in range(300):
        text = [
            choose(["*", "*/7", "5", "50-10/5"]),
            choose(["*", "3", "*/5", "20-4"]),
            choose(["*", "13", "1-7", "*/3", "L", "LW", "1-31", "15W"]),
            choose(["*", "2", "*/2", "oct-mar"]),
            choose(["*", "5", "0,3", "*/2", "0-7", "5L", "1#2"]),
        ]
        rule = [
            "FREQ=" + choose(["YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY"]),
            *choose([[], [], ["INTERVAL=2"], ["INTERVAL=5"]]),
            *choose([[], ["BYDAY=MO"], ["BYDAY=SU,WE"], ["BYDAY=1FR"], ["BYDAY=-2FR"]]),
            *choose([[], [], ["BYMONTHDAY=1,2,3"], ["BYMONTHDAY=-1"], ["BYMONTH=3,4"]]),
            *choose([[], ["BYHOUR=4,5"], ["BYMINUTE=10,11"]]),
        ]
        start = choose([{}, {"start": "2030-02-11 07:25"}])
        for schedule in (" ".join(text), "RRULE:" + ";".join(rule)):
            try:
                job, config = monitor(schedule, **start)
            except ScheduleError:
                continue
            if config and config["schedule"]["type"] == "crontab":
                assert_same_slots(job, config)
                checked += 1
    assert checked > 250


@pytest.mark.parametrize(
    ("schedule", "value", "unit"),
    [
        ("every 90m", 90, "minute"),
        (7200, 2, "hour"),
        ("RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU", 14, "day"),
    ],
)
def test_an_interval_stays_one(schedule, value, unit):
    assert monitor(schedule)[1]["schedule"] == {"type": "interval", "value": value, "unit": unit}


def test_a_fixed_offset_gets_the_name_that_sentry_knows():
    job, config = monitor("0 5 * * *", timezone="UTC+02:00")
    assert config["timezone"] == "Etc/GMT-2"
    assert_same_slots(job, config)


@pytest.mark.parametrize(
    ("schedule", "keys"),
    [
        ("every 90s", {}),
        ("*/10 * * * * *", {}),
        ("0 5 15W * *", {}),
        ("2040-01-01T00:00Z", {}),
        ("RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU,TH", {}),
        (crontab(0, 5, day_of_week="fri", day_of_month=13), {}),
        (crontab(0, 5), {"exclude": "2040-12-24"}),
    ],
    ids=str,
)
def test_what_sentry_cant_express_gets_no_monitor(schedule, keys):
    assert monitor(schedule, **keys)[1] == {}
