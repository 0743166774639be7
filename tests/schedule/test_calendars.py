"""Excluded days, disabled jobs, `LW`, times as text, and solar events."""

import random
import sys
from datetime import UTC, date, datetime, timedelta
from itertools import islice

import celery
import pytest
from celery.schedules import schedule, solar

from celery_crond import ScheduleError
from celery_crond.control.timing_text import describe_timing
from celery_crond.schedule.planner import plan
from celery_crond.schedule.progress import Situation, advance, begin
from celery_crond.schedule.slots import walk
from celery_crond.util.times import DAY, HOUR, NEVER, find_zone, to_datetime, to_iso, to_ms
from tests.schedule.loading import load, new_app


def job(when, **keys):
    return load({"a": {"task": "t", "schedule": when, **keys}})["a"]


def at(text):
    return to_ms(datetime.fromisoformat(text).replace(tzinfo=UTC))


def coming(read, after, count):
    slots = read.policy.without_excluded(read.timing.slots(0))
    return [to_iso(slot, read.zone)[:16] for slot in islice(walk(slots, at(after), NEVER), count)]


def test_lw_is_the_last_weekday_of_the_month():
    read = job("0 18 Lw * *")
    days = [slot[5:10] for slot in coming(read, "2027-01-01", 4)]
    assert days == ["01-29", "02-26", "03-31", "04-30"]
    assert "last weekday of the month" in describe_timing(read.timing, "UTC")[1]


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2027-03-01T09:00", "2027-03-01T08:00"),
        (" 2027-03-01 09:00:00-05:00\n", "2027-03-01T14:00"),
        ("20270301t090000z", "2027-03-01T09:00"),
        ("2027-03-01", "2027-02-28T23:00"),
    ],
)
def test_iso_text_is_one_run_in_the_jobs_zone(text, utc):
    slots = job(text, timezone="Europe/Berlin").timing.slots(0)
    assert list(walk(slots, 0, NEVER)) == [at(utc)]


def test_dates_ranges_and_holidays_are_left_out_by_the_jobs_own_days():
    exclude = [date(2027, 1, 4), " 2027-01-07 / 2027-01-11", "Holidays:de-by"]
    read = job("30 0 * * mon-fri", timezone="Europe/Berlin", exclude=exclude)
    days = [slot[5:10] for slot in coming(read, "2026-12-30T12:00", 3)]
    assert days == ["12-31", "01-05", "01-12"]
    words = describe_timing(read.timing, read.zone, read.policy.exclusions)[1]
    assert words.endswith("except holidays in DE-BY, 2027-01-04, 2027-01-07 to 2027-01-11")


def test_a_job_whose_every_slot_is_excluded_has_no_next_one():
    assert coming(job("0 9 25 12 *", exclude="holidays:US"), "2027-01-01", 1) == []
    assert coming(job(1, exclude="0001-01-01/9999-12-31"), "2027-01-01", 1) == []


@pytest.mark.parametrize(
    "exclude", ["2026-12-30/2027-01-01", ["2026-12-30/2026-12-31", "holidays:DE"]]
)
def test_excluded_days_around_new_year_are_one_range(exclude):
    read = job("0 9 * * *", timezone="Europe/Berlin", exclude=exclude, catch_up="all")
    planned = plan(read.timing.slots(0), read.policy, at("2026-12-28"), at("2027-01-04"))
    found = [(to_iso(gap.first)[:10], to_iso(gap.last)[:10], gap.slots) for gap in planned.gaps]
    assert found == [("2026-12-30", "2027-01-01", 3)]


def test_each_slot_is_sent_excluded_or_missed_and_an_excluded_one_supersedes_none():
    chance = random.Random(13)
    for _ in range(150):
        zone = chance.choice(["UTC", "America/Havana", "Pacific/Auckland"])
        days = {date(2027, 12, 20) + timedelta(chance.randrange(20)) for _ in range(8)}
        catch_up, limit = chance.choice([("latest", 1), ("all", 3), ("all", 1000)])
        when = chance.choice(["0 0 * * *", "59 23 * * *", "0 */5 * * *", "every 7h"])
        read = job(when, timezone=zone, exclude=days, catch_up=catch_up, catch_up_limit=limit)
        slots, checkpoint = read.timing.slots(0), at("2027-12-20") + chance.randrange(5 * DAY)
        now = checkpoint + chance.randrange(15 * DAY)
        due = list(walk(slots, checkpoint, now))
        wanted = [slot for slot in due if to_datetime(slot, find_zone(zone)).date() not in days]

        sent, counts = [], {"skipped": 0, "missed": 0}
        while slots.after(checkpoint) <= now:
            planned = plan(slots, read.policy, checkpoint, now, most=7)
            sent, checkpoint = [*sent, *planned.send], planned.checkpoint
            assert planned.next == slots.after(checkpoint)
            for gap in planned.gaps:
                counts[gap.outcome] += gap.slots
        assert sent == wanted[-limit:]
        assert counts == {"skipped": len(due) - len(wanted), "missed": len(wanted) - len(sent)}


def test_changed_exclusions_move_no_checkpoint_and_apply_to_the_very_next_slot():
    before, after = job("0 9 * * *", exclude="2027-01-06"), job("0 9 * * *", exclude="2027-01-07")
    state = begin(before, at("2027-01-05T12:00"))
    step = advance(after, state, Situation(at("2027-01-06T09:00")))
    assert (step.replaced_timing, step.state.pending) == (None, (at("2027-01-06T09:00"),))


def test_a_disabled_job_sends_nothing_that_it_was_owed_and_starts_from_when_it_is_enabled():
    on, off = job("@hourly", catch_up="all"), job("@hourly", catch_up="all", enabled=False)
    step = advance(off, begin(on, 0), Situation(3 * HOUR, edited_at=3 * HOUR))
    assert (step.sends, step.wake) == (False, NEVER)
    assert [(gap.outcome, gap.reason, gap.slots) for gap in step.gaps] == [
        ("skipped", "disabled", 3)
    ]
    assert not advance(off, step.state, Situation(9 * HOUR)).sends
    step = advance(on, step.state, Situation(9 * HOUR + 1, edited_at=9 * HOUR + 1))
    assert (step.sends, step.gaps, step.state.next) == (False, (), 10 * HOUR)


def test_a_one_off_whose_time_passed_while_it_was_disabled_is_recorded_as_skipped():
    state, late = begin(job("2027-01-01", enabled=False), 0), at("2027-01-02")
    step = advance(job("2027-01-01"), state, Situation(late, edited_at=late))
    assert [(gap.first, gap.reason) for gap in step.gaps] == [(at("2027-01-01"), "disabled")]
    assert step.state.next == NEVER


def test_an_interval_keeps_its_grid_when_only_its_end_is_edited():
    state = begin(job("every 2 days", end="2030-01-01"), 5)
    step = advance(job("every 2 days", end="2031-01-01"), state, Situation(DAY, edited_at=DAY))
    assert step.state.next == 2 * DAY + 5


@pytest.mark.parametrize("place", [(52.5, 13.4), (-41.3, 174.8), (21.3, -157.9), (69.6, 19.0)])
@pytest.mark.parametrize(
    "event", ["sunrise", "sunset", "solar_noon", "dawn_civil", "dusk_nautical"]
)
def test_solar_slots_are_just_before_celerys_events_wherever_the_search_starts(event, place):
    slots, chance = job(solar(event, *place)).timing.slots(0), random.Random(event)
    for _ in range(8):
        asked = at("2027-01-01") + chance.randrange(365 * DAY)
        now = to_datetime(asked)
        theirs = solar(event, *place, nowfun=lambda now=now: now, app=new_app())
        slot = slots.after(asked)
        # Celery 5.5 crashes on a day that has no such event.
        if slot < asked + DAY or celery.VERSION >= (5, 7):
            assert 0 < to_ms(now + theirs.remaining_estimate(now)) - slot < 2000
        assert slots.after(slot - 1) == slot and slots.after(slot) > slot + 20 * HOUR


def test_a_solar_job_catches_up():
    read = job(solar("sunrise", 50, 10), catch_up="all")
    planned = plan(read.timing.slots(0), read.policy, at("2027-06-01"), at("2027-06-04"))
    assert [to_iso(slot)[5:13] for slot in planned.send] == ["06-01T03", "06-02T03", "06-03T03"]


class OwnSchedule(schedule):
    pass


@pytest.mark.parametrize(
    ("when", "keys", "cause"),
    [
        ("2027-02-30T09:00", {}, "not an ISO 8601 time"),
        (solar("sunrise", 90, 0), {}, "never comes"),
        (5, {"exclude": ["2027-02-30"]}, "is no date"),
        (5, {"exclude": "2027-02-03/2027-02-01"}, "ends before it starts"),
        (5, {"exclude": [datetime(2027, 1, 1)]}, "not a datetime"),
        (5, {"exclude": "holidays:XX"}, "no holidays are known for 'XX'"),
        (5, {"exclude": "holidays:"}, "no holidays are known for ''"),
        (5, {"exclude": "holidays:UTC"}, "no holidays are known for 'UTC'"),
        (5, {"exclude": "holidays:MON"}, "no holidays are known for 'MON'"),
        (5, {"exclude": "holidays:DE-XY"}, "DE has no region 'XY'; it has BB"),
        (5, {"exclude": ["2027-01-01"] * 10_001}, "more than 10000"),
        (OwnSchedule(5), {"exclude": "2027-01-01"}, "takes no exclude"),
        (5, {"enabled": "no"}, "True or False"),
        (5, {"tags": "billing"}, "must be a list"),
        (5, {"tags": [7]}, "a tag is text"),
        (5, {"description": 7}, "description is text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_is_refused_with_its_cause(when, keys, cause):
    with pytest.raises(ScheduleError, match=f"'a': .*{cause}"):
        job(when, **keys)


def test_without_the_library_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "holidays", None)
    with pytest.raises(ScheduleError, match="needs the `holidays` extra: pip install"):
        job(5, exclude="holidays:NZ")
