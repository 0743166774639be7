"""Instants, durations and excluded days as text."""

import re
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from celery_crond import ConfigError, Cron
from celery_crond.control.forecast import read_time
from celery_crond.schedule.exclusions import read_exclusions
from celery_crond.util.times import (
    DAY,
    NEVER,
    SECOND,
    format_duration,
    parse_duration,
    parse_instant,
    to_datetime,
    to_iso,
    to_ms,
)
from tests.parsers.cases import chances, damage, in_any_case, is_refusal, job, result_or_refusal

NOW = 1_800_000_000_000
ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "America/Nuuk", "Asia/Kathmandu"]
UNITS = {
    "weeks": "w week weeks",
    "days": "d day days",
    "hours": "h hr hours",
    "minutes": "m min minutes",
    "seconds": "s sec seconds",
    "milliseconds": "ms milliseconds",
}


def spell_instant(chance, moment):
    day = chance.choice(["%Y-%m-%d", "%Y%m%d", "%G-W%V-%u"])
    clock = chance.choice(["%H:%M:%S.%f", "%H%M%S,%f"])
    offset = chance.choice(["%z", " %z"])
    text = moment.strftime(day + chance.choice("T ") + clock + offset)
    return chance.choice(["", " ", "\t"]) + in_any_case(chance, text) + chance.choice(["", "\r\n"])


def spell_duration(chance):
    """The text, and its length as `timedelta` works it out."""
    amounts = {unit: chance.randrange(200) for unit in chance.sample(list(UNITS), 3)}
    terms = [
        f"{amount}{chance.choice(['', ' '])}{chance.choice(UNITS[unit].split())}"
        for unit, amount in amounts.items()
    ]
    text = in_any_case(chance, chance.choice(["", " ", ", ", "\t"]).join(terms))
    return text, timedelta(**amounts) // timedelta(milliseconds=1)


def test_an_instant_reads_the_same_in_each_spelling_and_as_it_is_printed():
    for chance in chances(300):
        instant, zone = NOW + chance.randrange(10_000 * DAY), chance.choice(ZONES)
        spelt = spell_instant(chance, to_datetime(instant, ZoneInfo(zone)))
        for text in (spelt, to_iso(instant, zone)):
            assert parse_instant(text, "start", "Asia/Tokyo") == instant, text


def test_a_bare_date_stands_for_each_instant_of_its_day_and_no_other():
    for chance in chances(10):
        zone, year = chance.choice(ZONES), chance.randrange(2024, 2040)
        day = date(year, 1, 1)
        while day.year == year:
            next_day = day + timedelta(days=1)
            last = parse_instant(str(day), "end", zone, is_end=True)
            assert last + 1 == parse_instant(str(next_day), "start", zone), (day, zone)
            day = next_day


def test_a_damaged_instant_is_refused_by_its_key_or_keeps_each_digit_that_it_has():
    accepted = 0
    for chance in chances(1500):
        text = damage(chance, chance.choice(["2027-03-14", "2027-03-14T19:26:53"]))
        found = result_or_refusal(parse_instant, text, "start", "UTC")
        if is_refusal(found):
            assert str(found).startswith("start "), text
        elif 0 < found < NEVER and not re.search(r"[T_\s]\d.*[+-]|(\d\d:?){3}[.,]", text):
            # With no offset and no fraction, it must print as it was written.
            written = re.sub(r"\D", "", text)
            assert f"{to_datetime(found):%Y%m%d%H%M%S}".startswith(written), text
            accepted += 1
    assert accepted > 20


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-01 09.30",
        "2027-03-01T09:30.5",
        "2027-03-01+02:00",
        "2027030109",
        "2027-03-01T093Z",
        "2027-03-01T09:30:00:15",
        "2027-03-01T09:00+02:90",
    ],
)
def test_a_time_that_python_would_misread_is_refused(text):
    with pytest.raises(ConfigError, match="start is not an ISO 8601 time"):
        job(start=text)


def test_a_week_with_no_day_is_all_of_its_days():
    assert job(end="2027-W09").timing.end == job(end="2027-03-07").timing.end
    assert job(start="2027-W09").timing.start == job(start="2027-03-01").timing.start
    assert read_exclusions("2027-W09", "UTC").ranges == ((date(2027, 3, 1), date(2027, 3, 7)),)


@pytest.mark.parametrize(
    "schedule",
    [Cron("0 6 * * *", "Asia/Tokyo"), "DTSTART;TZID=Asia/Tokyo:20270101T060000\nFREQ=DAILY"],
    ids=["Cron", "DTSTART"],
)
def test_end_is_read_in_the_zone_that_the_schedule_itself_names(schedule):
    read = job(schedule, end="2027-03-01")
    assert to_iso(read.timing.end, read.zone) == "2027-03-01T23:59:59.999+09:00"


def test_a_zone_whose_offset_has_seconds_is_refused():
    with pytest.raises(ConfigError, match="offset must be whole minutes, not 0:01:30"):
        job(timezone=timezone(timedelta(seconds=90)))


def test_a_duration_reads_as_timedelta_has_it_and_as_it_is_printed():
    for chance in chances(300):
        text, span = spell_duration(chance)
        assert parse_duration(text, "timeout") == span, text
        assert parse_duration(format_duration(span), "timeout") == span
        assert read_time(f"{text} AGO ", "since", "UTC", NOW) == NOW - span, text


def test_a_damaged_duration_or_since_is_a_number_or_is_refused_by_its_key():
    for chance in chances(500):
        text = damage(chance, spell_duration(chance)[0])
        span = result_or_refusal(parse_duration, text, "timeout", least=SECOND)
        assert str(span).startswith("timeout must") if is_refusal(span) else span >= SECOND, text
        since = result_or_refusal(read_time, damage(chance, "1h30m ago"), "since", "UTC", NOW)
        assert str(since).startswith("since ") if is_refusal(since) else since <= NOW


def test_a_time_that_is_counted_back_takes_any_blank_and_needs_its_ago():
    assert read_time("1 Hour\tago", "since", "UTC", NOW) == NOW - 3600 * SECOND
    with pytest.raises(ConfigError, match="write '1h ago'"):
        read_time("1h", "since", "UTC", NOW)


def test_excluded_days_are_those_that_were_written_in_any_order_and_spelling():
    for chance in chances(60):
        zone, items, days = chance.choice(ZONES), [], set()
        for _ in range(chance.randint(1, 5)):
            first = date(2027, 12, 1) + timedelta(chance.randrange(50))
            span = [first + timedelta(ahead) for ahead in range(chance.choice([1, 1, 3, 9]))]
            spellings = [f"{first}/{span[-1]}", f"\t{first:%Y%m%d} / {span[-1]:%G-w%V-%u}\r\n"]
            items += chance.choice([span, *([text] for text in spellings)])
            days.update(span)
        read = read_exclusions(items, zone)
        assert read_exclusions(list(read.written), zone) is read
        for ahead in range(60):
            day = date(2027, 12, 1) + timedelta(ahead)
            noon = to_ms(datetime(day.year, day.month, day.day, 12, tzinfo=ZoneInfo(zone)))
            assert bool(list(read.spans(noon - 1, noon))) == (day in days), (items, day)


def test_a_damaged_exclusion_can_be_used_or_is_refused_by_its_key():
    for chance in chances(300):
        text = damage(chance, chance.choice(["2027-12-24/2027-12-31", "holidays:DE-BY"]))
        read = result_or_refusal(read_exclusions, [text], "Europe/Berlin")
        if is_refusal(read):
            assert str(read).startswith("exclude"), text
        else:
            assert all(begin < end for begin, end in read.spans(NOW, NOW + 400 * DAY)), text
