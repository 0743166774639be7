"""Says a timing in five plain cron fields or as an interval, for monitors that know no more.

The fields follow Debian's cron, with `L`, `LW`, `5L` and `2#3`, as Sentry reads them.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from celery_crond.schedule import cron_fields as fields
from celery_crond.schedule.rule_days import DayFilter
from celery_crond.schedule.rule_text import Rule, Weekday, read_rule
from celery_crond.schedule.timing import Timing, TimingKind
from celery_crond.util.times import DAY, HOUR, MINUTE, find_zone, to_datetime

_PERIODS = {"WEEKLY": 7 * DAY, "DAILY": DAY, "HOURLY": HOUR, "MINUTELY": MINUTE}


class _DayFields(NamedTuple):
    of_month: str
    of_week: str


def find_cron_fields(timing: Timing) -> list[str] | None:
    """Seconds are left out if there is one slot a minute at most."""
    if timing.is_cron:
        return _of_cron(timing.rule, has_both_days=timing.kind == TimingKind.CELERY_CRONTAB)
    if timing.kind == TimingKind.RRULE:
        return _of_rule(read_rule(timing.rule), timing)
    return None


def find_period(timing: Timing) -> int | None:
    if timing.kind in (TimingKind.EVERY, TimingKind.RELATIVE):
        return int(timing.rule)
    if timing.kind != TimingKind.RRULE or (rule := read_rule(timing.rule)).freq not in _PERIODS:
        return None
    period = _PERIODS[rule.freq]
    if rule.bymonth or rule.bymonthday or rule.byyearday or rule.byweekno or rule.byeaster:
        return None
    # It must have one slot in each period: a finer part names one value, and a coarser one none.
    for values, size in ((rule.byday, DAY), (rule.byhour, HOUR), (rule.byminute, MINUTE)):
        if len(values) > (1 if size < period else 0):
            return None
    return period * rule.interval if len(rule.bysecond) <= 1 else None


def _of_cron(text: str, *, has_both_days: bool) -> list[str] | None:
    *second, minute, hour, month_day, month, week_day = text.split()
    if second and len(fields.values(second[0], fields.SECONDS)) > 1:
        return None
    month_days = fields.day_terms(month_day, fields.MONTH_DAYS)
    if any(term.endswith("w") and term != "lw" for term in month_days):
        return None
    # croniter writes the last Friday as `l5`.
    week_days = [
        f"{term[1:]}l" if term.startswith("l") else term
        for term in fields.day_terms(week_day, fields.WEEK_DAYS)
    ]
    days = _write_days(
        ",".join(month_days).split(","),
        ",".join(week_days).split(","),
        has_both_days=has_both_days or "*" in (month_day[0], week_day[0]),
    )
    if days is None:
        return None
    minute, hour = _rewrite(minute, fields.MINUTES), _rewrite(hour, fields.HOURS)
    return [minute, hour, days.of_month, _rewrite(month, fields.MONTHS), days.of_week]


def _of_rule(rule: Rule, timing: Timing) -> list[str] | None:
    is_beyond_cron = rule.bysetpos or rule.byyearday or rule.byweekno or rule.byeaster
    if is_beyond_cron or rule.freq == "SECONDLY" or len(rule.bysecond) > 1:
        return None
    # What the rule leaves out comes from its start, or is midnight.
    zone = find_zone("UTC" if timing.start is None else timing.zone)
    start = to_datetime(timing.start or 0, zone)
    picked = DayFilter.of(rule, start.date())
    days = _write_picked_days(picked)
    if days is None or not _is_interval_even(rule, has_start=timing.start is not None):
        return None

    def write(values: Iterable[int], field: fields.Field, freq: str, first: int) -> str:
        step = rule.interval if rule.freq == freq else 1
        return _write({value for value in values if (value - first) % step == 0}, field)

    minutes = rule.byminute or (range(60) if rule.freq == "MINUTELY" else [start.minute])
    hours = rule.byhour or (range(24) if rule.freq in ("MINUTELY", "HOURLY") else [start.hour])
    minute = write(minutes, fields.MINUTES, "MINUTELY", start.minute)
    hour = write(hours, fields.HOURS, "HOURLY", start.hour)
    month = write(picked.bymonth or range(1, 13), fields.MONTHS, "MONTHLY", start.month)
    return [minute, hour, days.of_month, month, days.of_week]


def _is_interval_even(rule: Rule, *, has_start: bool) -> bool:
    """Whether its steps come out the same in each hour, each day or each year."""
    if rule.interval == 1:
        return True
    if rule.freq == "MONTHLY":
        return has_start and 12 % rule.interval == 0  # With no start, the store picks the month.
    return {"MINUTELY": 60, "HOURLY": 24}.get(rule.freq, 1) % rule.interval == 0


def _write_picked_days(picked: DayFilter) -> _DayFields | None:
    is_counted_in_year = not picked.bymonth and any(day.nth for day in picked.byday)
    if is_counted_in_year or any(day < -1 for day in picked.bymonthday):
        return None
    if any(not -1 <= day.nth <= 5 for day in picked.byday):
        return None
    month_days = ["l" if day == -1 else str(day) for day in picked.bymonthday or range(1, 32)]
    return _write_days(month_days, list(map(_name_weekday, picked.byday)), has_both_days=True)


def _name_weekday(weekday: Weekday) -> str:
    number = (weekday.day + 1) % 7
    if weekday.nth == 0:
        return str(number)
    return f"{number}l" if weekday.nth == -1 else f"{number}#{weekday.nth}"


def _write_days(
    month_days: list[str], week_days: list[str], *, has_both_days: bool
) -> _DayFields | None:
    """In cron a day must match both fields only if one begins with `*`, and else either."""
    by_date = _write_day_field(month_days, fields.MONTH_DAYS)
    by_weekday = _write_day_field(week_days, fields.WEEK_DAYS)
    if not has_both_days:
        return (
            _DayFields("*", "*")
            if "*" in (by_date, by_weekday)
            else _DayFields(by_date, by_weekday)
        )
    if "*" in (by_date, by_weekday):
        return _DayFields(by_date, by_weekday)
    # A step as long as the field picks its first value alone.
    if "1" in month_days:
        return _DayFields(f"*/31,{by_date}", by_weekday)
    return _DayFields(by_date, f"*/7,{by_weekday}") if "0" in week_days else None


def _write_day_field(terms: list[str], field: fields.Field) -> str:
    numbers = {int(term) for term in terms if term.isdecimal()}
    if len(numbers) == field.size:
        return "*"
    special = [term.upper() for term in terms if not term.isdecimal()]
    return ",".join([_write(numbers, field), *special] if numbers else special)


def _rewrite(text: str, field: fields.Field) -> str:
    """A range that wraps round, such as `22-2`, is not plain cron."""
    is_plain = re.fullmatch(r"\*(/\d+)?", text)
    return text if is_plain else _write(set(fields.values(text, field)), field)


def _write(numbers: set[int], field: fields.Field) -> str:
    return fields.write_field(numbers, field, starred=len(numbers) == field.size)
