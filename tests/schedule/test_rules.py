"""Recurrence rules, with dateutil as the judge."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr

from celery_crond import Control, ScheduleError
from celery_crond.control.timing_text import describe_timing
from celery_crond.schedule import rule_days
from celery_crond.schedule.slots import walk
from celery_crond.util.times import NEVER, to_iso, to_ms
from tests.schedule.loading import load, new_app

# Each with an instant at which its clock changes. Lord Howe's moves by half an hour.
CHANGES = [
    ("Europe/Berlin", "2027-03-28T01:00Z"),
    ("Europe/Berlin", "2027-10-31T01:00Z"),
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("America/Havana", "2027-03-14T05:00Z"),
    ("America/Havana", "2027-11-07T05:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
]
# How far on either side of the change a rule is compared.
REACH = {
    "YEARLY": timedelta(days=2000),
    "MONTHLY": timedelta(days=500),
    "WEEKLY": timedelta(days=150),
    "DAILY": timedelta(days=40),
    "HOURLY": timedelta(days=4),
    "MINUTELY": timedelta(hours=6),
    "SECONDLY": timedelta(hours=2),
}
DAYS = "MO TU WE TH FR SA SU".split()


def job(rule, **keys):
    return load({"a": {"task": "t", "schedule": rule, **keys}})["a"]


def first(rule, count=3, after="2027-01-01T00:00Z", **keys):
    read, since = job(rule, **keys), to_ms(datetime.fromisoformat(after))
    slots = islice(walk(read.timing.slots(since), since, NEVER), count)
    return [to_iso(slot, read.zone)[:22] for slot in slots]


def random_parts(chance, freq):
    def some(values):
        return ",".join(map(str, chance.sample(list(values), chance.randint(1, 3))))

    steps = [7, 45, 97, 600] if freq == "SECONDLY" else [1, 1, 2, 3, 5, 7, 25]
    parts = {"FREQ": freq, "INTERVAL": chance.choice(steps), "WKST": chance.choice(DAYS)}
    days = [{}, {"BYDAY": some(DAYS) + ",SU"}]
    if freq in ("YEARLY", "MONTHLY"):
        days += [
            {"BYDAY": some(f"{nth}{day}" for nth in (1, 2, 4, -1, -2) for day in DAYS)},
            {"BYMONTHDAY": some([1, 14, 28, 30, -1, -3])},
            {"BYDAY": some(DAYS), "BYMONTHDAY": "8,9,10,11,12,13,14"},
        ]
    if freq == "YEARLY":
        days += [
            {"BYMONTH": "3,10", "BYDAY": some(["-1SU", "2SU", "1MO"])},
            {"BYWEEKNO": some([1, 13, 43, 52, -1]), "BYDAY": some(DAYS)},
            {"BYYEARDAY": some([1, 87, 304, -1, -300])},
            {"BYEASTER": some([-2, 0, 1, 49])},
        ]
    parts |= chance.choice(days)
    # dateutil refuses, or never ends on, a time that the interval steps over.
    can_pick_hours = freq not in ("HOURLY", "MINUTELY", "SECONDLY") or parts["INTERVAL"] in (1, 7)
    if can_pick_hours and chance.random() < 0.6:
        parts["BYHOUR"] = some(range(5))
    if (can_pick_hours or freq == "HOURLY") and chance.random() < 0.5:
        parts["BYMINUTE"] = some([0, 15, 30, 59])
    if freq != "SECONDLY" and chance.random() < 0.2:
        parts["BYSECOND"] = some([0, 1, 30, 59])
    if chance.random() < 0.25:
        parts["BYSETPOS"] = chance.choice(["1", "-1", "1,2", "-1,-2,3"])
    if chance.random() < 0.25:
        parts["COUNT"] = chance.randint(1, 300)
    return parts


def by_the_cron_rule(wall, zone, follows_wall_clock):
    """The instants at which a time on the wall clock runs."""
    passes = [wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)]
    if passes[0].astimezone(zone).replace(tzinfo=None) == wall:
        return set(passes if follows_wall_clock else passes[:1])
    if follows_wall_clock:
        return set()
    after_gap = min(passes).replace(second=0)
    while after_gap.astimezone(zone).replace(tzinfo=None) < wall:
        after_gap += timedelta(minutes=1)
    return {after_gap}


@pytest.mark.parametrize("freq", REACH)
def test_rules_match_dateutil_across_clock_changes(freq):
    chance, compared = random.Random(freq), 0
    for _ in range(60):
        parts, (zone_name, change) = random_parts(chance, freq), chance.choice(CHANGES)
        zone, change, reach = ZoneInfo(zone_name), datetime.fromisoformat(change), REACH[freq]
        start = (change - reach * chance.uniform(0.6, 1)).astimezone(zone)
        start = start.replace(microsecond=0, fold=0)
        if freq == "WEEKLY" and "BYSETPOS" in parts:
            # dateutil counts the first week's positions from the start, and RFC 5545 does not.
            start -= timedelta(days=(start.weekday() - DAYS.index(parts["WKST"])) % 7)
        text = ";".join(f"{name}={value}" for name, value in parts.items())
        follows_wall_clock = freq in ("HOURLY", "MINUTELY", "SECONDLY") and (
            "BYHOUR" not in parts or (freq != "HOURLY" and "BYMINUTE" not in parts)
        )
        naive_start, end = start.replace(tzinfo=None), change + reach
        last_wall = end.astimezone(zone).replace(tzinfo=None) + timedelta(hours=2)
        walls = rrulestr(text, dtstart=naive_start).between(naive_start, last_wall, inc=True)
        instants = {at for wall in walls for at in by_the_cron_rule(wall, zone, follows_wall_clock)}
        expected = sorted(to_ms(at) for at in instants if at <= end)

        if not walls and rrulestr(text, dtstart=naive_start).after(naive_start) is None:
            with pytest.raises(ScheduleError, match="never comes"):
                job(f"RRULE:{text}", start=start, timezone=zone_name)
            continue
        slots = job(f"RRULE:{text}", start=start, timezone=zone_name).timing.slots(0)
        case = (text, start.isoformat(), zone_name)
        assert list(walk(slots, 0, to_ms(end))) == expected, case
        for _ in range(5):
            low, high = sorted(to_ms(change + reach * chance.uniform(-1, 1)) for _ in range(2))
            assert slots.count(low, high) == sum(low < at <= high for at in expected), case
        compared += len(expected)
    assert compared > 400


def test_a_rule_that_began_long_ago_looks_only_at_the_year_that_is_asked_for():
    slots = job("RRULE:FREQ=MINUTELY;INTERVAL=7", start="1990-01-01T00:00:30").timing.slots(0)
    rule_days._days_in.cache_clear()
    start, asked = (to_ms(datetime(year, 1, 1, tzinfo=UTC)) for year in (1990, 2027))
    slot = slots.after(asked + 86_400_000)
    assert 0 < slot - asked - 86_400_000 <= 420_000 and (slot - start) % 420_000 == 30_000
    assert rule_days._days_in.cache_info().misses == 1


def test_with_no_start_a_rule_begins_at_its_first_match_after_the_job_is_first_seen():
    rule = "RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9"
    assert first(rule, 2, "2027-01-05T08:00Z") == [
        "2027-01-05T09:00:00+00",
        "2027-01-19T09:00:00+00",
    ]
    assert first(rule, 2, "2027-01-05T10:00Z") == [
        "2027-01-12T09:00:00+00",
        "2027-01-26T09:00:00+00",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "DTSTART;TZID=Europe/Berlin:20270105T090000\r\nRRULE:FREQ=DAILY;UNTIL=20270106T080000Z\r\n",
        "\trrule:until=20270106; freq=daily;\n\ndtstart;tzid=europe/berlin:20270105t0900",
    ],
)
def test_a_rule_reads_as_calendars_and_people_write_it(text):
    assert first(text) == ["2027-01-05T09:00:00+01", "2027-01-06T09:00:00+01"]


def test_plain_and_counted_weekdays_add_up():
    days = [slot[8:10] for slot in first("FREQ=MONTHLY;BYDAY=MO,2TU", 4)]
    assert days == ["04", "11", "12", "18"]


@pytest.mark.parametrize(
    ("rule", "keys", "cause"),
    [
        ("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", {}, "never comes"),
        ("FREQ=SECONDLY;BYMONTH=4;BYMONTHDAY=31", {}, "never comes"),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=TU", {"start": "2027-01-04"}, "never comes"),
        ("FREQ=SECONDLY;INTERVAL=2;BYSECOND=1", {"start": "2027-01-04"}, "never comes"),
        ("FREQ=DAILY;BYSETPOS=2", {}, "never comes"),
        ("FREQ=DAILY;UNTIL=20270101", {"start": "2027-02-01"}, "start is after end"),
        ("FREQ=DAILY;COUNT=3", {}, "needs the key start"),
        ("FREQ=MONTHLY", {}, "names no day"),
        ("FREQ=FORTNIGHTLY", {}, "FREQ must be one of"),
        ("BYDAY=MO", {}, "FREQ must be one of"),
        ("FREQ=DAILY;BYHOURS=1", {}, "did you mean 'BYHOUR'"),
        ("FREQ=DAILY;BYHOUR=24", {}, "BYHOUR takes whole numbers from 0 to 23"),
        ("FREQ=DAILY;BYHOUR=1;BYHOUR=2", {}, "BYHOUR twice"),
        ("FREQ=DAILY;INTERVAL=0", {}, "INTERVAL takes"),
        ("FREQ=MONTHLY;BYMONTHDAY=0", {}, "can't be 0"),
        ("FREQ=WEEKLY;BYDAY=2TU", {}, "takes FREQ=MONTHLY or YEARLY"),
        ("FREQ=MONTHLY;BYDAY=6TU", {}, "from 1 to 5"),
        ("FREQ=DAILY\nEXDATE:20270101", {}, "the key exclude"),
        ("FREQ=DAILY\nDTSTART:20270101", {"start": "2027-01-01"}, "give start once"),
        ("FREQ=DAILY\nDTSTART:20270101T0900Z", {"timezone": "Asia/Tokyo"}, "DTSTART is in UTC"),
        ("FREQ=DAILY;BYHOUR=" + "1," * 3000, {}, "longer than 4000"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_rule_that_cannot_be_used_is_refused_with_its_cause(rule, keys, cause):
    with pytest.raises(ScheduleError, match=f"'a': .*{cause}"):
        job(f"RRULE:{rule}", **keys)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("FREQ=WEEKLY;INTERVAL=2", "Every 2 weeks, on Tuesday, at 09:30"),
        ("FREQ=MONTHLY;BYDAY=2TU,-1FR", "Every month, on the 2nd Tuesday and the last Friday, at"),
        ("FREQ=YEARLY;COUNT=3", "on the 5th day of the month, in January, at 09:30, 3 times"),
        ("FREQ=MONTHLY;BYDAY=MO,FR;BYSETPOS=-2", "only the 2nd last of those in the month"),
        ("FREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10", "Every 20 minutes, in hour 9 and 10, from"),
    ],
)
def test_a_rule_is_put_in_words(rule, words):
    read = job(f"RRULE:{rule}", start="2027-01-05T09:30", timezone="Asia/Tokyo")
    assert words in describe_timing(read.timing, read.zone)[1]


def test_next_takes_a_rule_or_a_time_as_text_with_no_redis():
    control = Control(new_app())
    rule = "RRULE:FREQ=DAILY;BYHOUR=2;BYMINUTE=30"
    (slot,) = control.next(rule, 1, after="2027-03-28", timezone="Europe/Berlin")
    assert slot["slot"] == "2027-03-28T03:00:00+02:00"
    (slot,) = control.next("2127-03-01 09:00", timezone="Asia/Tokyo")
    assert slot["utc"] == "2127-03-01T00:00:00+00:00"
