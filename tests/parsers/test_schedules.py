"""Rules and cron text as people write them. tests/schedule has their slots at clock changes."""

from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError
from dateutil.rrule import rrulestr

from celery_crond import ConfigError
from celery_crond.control.timing_text import describe_timing
from celery_crond.schedule.plain_cron import find_cron_fields
from celery_crond.schedule.slots import walk
from celery_crond.settings import Settings
from celery_crond.sources.added import AddedJobReader, write_entry
from celery_crond.util.times import NEVER, to_datetime, to_iso, to_ms
from tests.parsers.cases import chances, damage, in_any_case, is_refusal, job, result_or_refusal
from tests.schedule.loading import new_app

NOW = 1_800_000_000_000
ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Tokyo"]
PATTERNS = [
    "FREQ=YEARLY",
    "FREQ=YEARLY;BYWEEKNO=1,20;BYDAY=MO;WKST=SU",
    "FREQ=YEARLY;INTERVAL=3;BYYEARDAY=100,-1",
    "FREQ=MONTHLY;INTERVAL=5",
    "FREQ=MONTHLY;BYDAY=2TU,-1FR;BYHOUR=9,17",
    "FREQ=MONTHLY;BYDAY=MO,FR;BYSETPOS=-1;COUNT=200",
    "FREQ=WEEKLY;INTERVAL=12;UNTIL=20990101T000000Z",
]


def coming(read, count=3):
    return list(islice(walk(read.timing.slots(NOW), NOW, NEVER), count))


def write_rule(chance):
    """Its start is in the daytime, which no clock change touches."""
    year = chance.choice([1955, 1969, 1970, 2000, 2026])
    start = datetime(year, chance.randint(1, 12), chance.randint(1, 28), chance.randint(6, 20), 30)
    zone = chance.choice(ZONES)
    return f"DTSTART;TZID={zone}:{start:%Y%m%dT%H%M%S}", chance.choice(PATTERNS)


def write_cron(chance):
    day, weekday = chance.randint(1, 31), chance.randint(0, 7)
    month_days = ["*", "L", "LW", f"{day}", f"{day},L", f"LW,{day}", f"*/{day + 1}", f"1-{day}"]
    week_days = ["*", "*", f"{weekday}L", f"{weekday}#{chance.randint(1, 5)}", "mon-fri", "*/2"]
    months = ["*", "feb", "*/5", "4,dec"]
    return " ".join(["30 9", *map(chance.choice, (month_days, months, week_days))])


def assert_can_be_used(read):
    """What a beat and `crond list` do with a job."""
    slots = coming(read)
    assert slots == sorted(set(slots))
    assert all(describe_timing(read.timing, read.zone))
    assert len(find_cron_fields(read.timing) or "12345") == 5


def test_a_rule_with_its_own_start_has_dateutils_slots_however_long_ago_that_is():
    for chance in chances(20):
        text = "{}\nRRULE:{}".format(*write_rule(chance))
        theirs = rrulestr(text, tzids=ZoneInfo).xafter(to_datetime(NOW), 3)
        assert coming(job(text)) == list(map(to_ms, theirs)), text


def test_a_rule_means_the_same_in_each_layout_and_after_it_was_stored():
    reader = AddedJobReader(Settings(new_app()), "shop")
    for chance in chances(40):
        start, pattern = write_rule(chance)
        plain = job(f"{start}\nRRULE:{pattern}")
        parts = chance.sample(pattern.split(";"), pattern.count(";") + 1)
        rule = chance.choice(["RRULE:", ""]) + chance.choice([";", "; ", " ;\t"]).join(parts)
        # Calendar files fold a long line at any place.
        fold = chance.randrange(len("INTERVAL="), len(rule))
        lines = chance.sample([start, f"{rule[:fold]}\r\n {rule[fold:]}"], 2)
        text = chance.choice(["", "\ufeff", "\n\t"]) + chance.choice(["\r\n", "\n\n"]).join(lines)
        assert job(in_any_case(chance, text)).timing == plain.timing, text
        stored, _ = reader.read("a", "0\t" + write_entry(plain, "shop", None))
        assert stored.timing == plain.timing, text


def test_a_rule_that_starts_at_midnight_on_the_first_day_of_1970_runs_at_midnight():
    read = job("FREQ=DAILY", start="1970-01-01", timezone="Europe/Berlin")
    assert to_iso(coming(read)[0], read.zone) == "2027-01-16T00:00:00+01:00"


@pytest.mark.parametrize(
    ("rule", "keys", "cause"),
    [
        ("FREQ=MONTHLY;BYMONTHDAY=1 5", {}, "BYMONTHDAY takes whole numbers .* not '1 5'"),
        ("FREQ=DAILY", {"start": "1601-01-01"}, "start must not be before the year 1900"),
        (
            "FREQ=DAILY",
            {"start": "2027-03-28 02:30", "timezone": "Europe/Berlin"},
            "start is 2027-03-28T02:30:00, which a clock change skips",
        ),
        ("DTSTART;TZID=America/Havana:20270314\nFREQ=DAILY", {}, "DTSTART is .* skips"),
    ],
)
def test_a_rule_that_would_run_at_other_times_than_it_says_is_refused(rule, keys, cause):
    with pytest.raises(ConfigError, match=cause):
        job(rule, **keys)


def test_the_day_fields_of_cron_text_match_cronsim():
    for chance in chances(40):
        text = write_cron(chance)
        read = result_or_refusal(job, in_any_case(chance, text.replace(" ", " \t")))
        try:
            theirs = list(islice(CronSim(text, to_datetime(NOW, UTC)), 5))
        except CronSimError:  # It refuses a day that the month lacks, whatever the weekday.
            continue
        if is_refusal(read):
            assert "a step is from" in str(read) or not theirs, text
        else:
            assert coming(read, len(theirs)) == list(map(to_ms, theirs)), text


@pytest.mark.parametrize(
    "write",
    [
        lambda chance: "\n".join(write_rule(chance)),
        lambda chance: chance.choice(PATTERNS),
        write_cron,
        lambda chance: chance.choice(["0 H(0-5) 31W * ?", "*/5 H/20 22-2 15W 2 L5", "@daily"]),
        lambda chance: chance.choice(["2027-03-01 09:00+01:00", "every 1h30m"]),
    ],
    ids=["rule with a start", "rule", "cron", "cron's extensions", "time or interval"],
)
def test_a_damaged_schedule_can_be_used_or_is_refused(write):
    accepted = 0
    for chance in chances(150):
        read = result_or_refusal(job, damage(chance, write(chance)))
        if not is_refusal(read):
            result_or_refusal(assert_can_be_used, read)
            accepted += 1
    assert accepted > 2
