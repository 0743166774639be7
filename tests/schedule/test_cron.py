import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from celery_crond import ConfigError, Cron, Every, Trigger
from celery_crond.schedule.cron import cron_slots
from celery_crond.schedule.cron_fields import normalise
from celery_crond.schedule.entries import Defaults, read_entry
from celery_crond.schedule.slots import walk
from celery_crond.util.times import to_ms

CASES = json.loads(Path(__file__).with_name("cron_cases.json").read_text())
MINUTE = timedelta(minutes=1)
# Each instant is shortly before a change of the zone's clock.
CHANGES = [
    ("Europe/Berlin", "2026-03-28T20:00"),
    ("Europe/Berlin", "2026-10-24T20:00"),
    ("Australia/Lord_Howe", "2026-04-04T10:00"),
    ("Australia/Lord_Howe", "2026-10-03T10:00"),
    ("America/Havana", "2026-03-08T00:00"),
    ("America/Havana", "2026-11-01T00:00"),
    ("America/Santiago", "2026-04-04T22:00"),
    ("America/Santiago", "2026-09-05T23:00"),
    ("Antarctica/Troll", "2026-10-24T20:00"),
    ("Pacific/Apia", "2011-12-30T05:00"),
    ("Asia/Kathmandu", "2026-02-28T12:00"),
]


def coming(trigger, after, count):
    found, instant = [], datetime.fromisoformat(after)
    for _ in range(count):
        instant = trigger.next_after(instant)
        found.append(instant.isoformat())
    return found


@pytest.mark.parametrize("case", CASES["slots"], ids=lambda c: f"{c['cron']} {c['after']}")
def test_known_slots(case):
    cron = Cron(case["cron"], timezone=case["timezone"])
    assert coming(cron, case["after"], len(case["next"])) == case["next"]


@pytest.mark.parametrize("text", CASES["refused"])
def test_refused_text(text):
    with pytest.raises(ConfigError):
        Cron(text)
    with pytest.raises(ConfigError):
        read_entry("job", {"task": "t", "schedule": text}, Defaults())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 42 * * *", "hour 42 is out of range"),
        ("*/90 * * * *", "minute: a step is from 1 to 60"),
        ("R * * * *", "R is random"),
        ("0 0 30 2 *", "never comes"),
        ("@dayly", "did you mean '@daily'"),
        ("* " * 600, "longer than"),
    ],
)
def test_an_error_names_the_cause(text, cause):
    with pytest.raises(ConfigError, match=cause):
        Cron(text)


def test_a_start_inside_the_repeated_hour():
    second_pass = "2026-10-25T02:10:00+01:00"
    fixed, wild = (Cron(text, "Europe/Berlin") for text in ("30 2 * * *", "30 * * * *"))
    assert coming(fixed, second_pass, 1) == ["2026-10-26T02:30:00+01:00"]
    assert coming(wild, second_pass, 1) == ["2026-10-25T02:30:00+01:00"]


def test_h_is_stable_for_a_job_and_spreads_jobs():
    minutes = [normalise("H * * * *", f"job-{n}") for n in range(200)]
    assert minutes[7] == normalise("h * * * *", "job-7")
    assert len(set(minutes)) > 45
    assert normalise("@daily", "job-7") == "0 0 * * *"


def test_every_is_a_trigger_on_a_fixed_grid():
    every = Every("90s", start=datetime(2026, 1, 1, tzinfo=UTC))
    assert isinstance(every, Trigger)
    assert coming(every, "2025-06-01T00:00+00:00", 2)[1] == "2026-01-01T00:01:30+00:00"
    assert coming(every, "2026-01-01T00:02+00:00", 1) == ["2026-01-01T00:03:00+00:00"]


def random_field(chance, low, high, near):
    """The text of a field, and the numbers that it stands for."""
    kind, step = chance.random(), chance.choice([2, 3, 5])
    if kind < 0.3:
        return "*", set(range(low, high + 1))
    if kind < 0.45:
        return f"*/{step}", set(range(low, high + 1, step))
    first = chance.choice(near)
    if kind < 0.7:
        last = min(first + chance.randrange(4), high)
        return f"{first}-{last}", set(range(first, last + 1))
    numbers = {first, chance.choice(near), chance.randint(low, high)}
    return ",".join(map(str, numbers)), numbers


def minute_by_minute(fields, zone, start, end):
    """What a daemon does that wakes each minute, and remembers the latest time it has seen."""
    (minute, minutes), (hour, hours), (day, days), (weekday, weekdays) = fields

    def matches(wall):
        by_date, by_weekday = wall.day in days, wall.isoweekday() % 7 in weekdays
        needs_both = day[0] == "*" or weekday[0] == "*"
        is_day = by_date and by_weekday if needs_both else by_date or by_weekday
        return is_day and wall.hour in hours and wall.minute in minutes

    now = start - timedelta(hours=3)
    latest = now.astimezone(zone).replace(tzinfo=None)
    while (now := now + MINUTE) <= end:
        wall = now.astimezone(zone).replace(tzinfo=None)
        unseen = [latest + MINUTE * n for n in range(1, (wall - latest) // MINUTE + 1)]
        latest = max(latest, wall)
        times = [wall] if "*" in (minute[0], hour[0]) else unseen
        if now > start and any(map(matches, times)):
            yield to_ms(now)


@pytest.mark.parametrize(("zone", "near_change"), CHANGES)
def test_slots_equal_those_of_a_minute_by_minute_matcher(zone, near_change):
    chance, total = random.Random(zone + near_change), 0
    base = datetime.fromisoformat(near_change).replace(tzinfo=UTC)
    for _ in range(25):
        start = base + MINUTE * chance.randrange(8 * 60)
        end = start + timedelta(hours=30)
        fields = [
            random_field(chance, 0, 59, [0, 15, 30, 45, 59]),
            random_field(chance, 0, 23, [0, 1, 2, 3, 23]),
            random_field(chance, 1, 31, [start.day, end.day]),
            random_field(chance, 0, 6, [0, 5, 6]),
        ]
        text = "{} {} {} * {}".format(*(text for text, _ in fields))
        expected = list(minute_by_minute(fields, ZoneInfo(zone), start, end))
        slots = cron_slots(text, zone, False)
        assert list(walk(slots, to_ms(start), to_ms(end))) == expected, (text, start)
        assert slots.count(to_ms(start), to_ms(end)) == len(expected), (text, start)
        total += len(expected)
    assert total > 100
