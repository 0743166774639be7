"""Says a timing in five plain cron fields or as an interval, for monitors that know no more.

The fields follow Debian's cron, with `L`, `LW`, `5L` and `2#3`, as Sentry reads them.
"""

import re

from celery_crond.schedule import cron_fields as fields
from celery_crond.schedule.rule_days import DayFilter
from celery_crond.schedule.rule_text import Rule, Weekday, read_rule
from celery_crond.schedule.timing import Timing, TimingKind
from celery_crond.util.times import DAY, HOUR, MINUTE, find_zone, to_datetime

_PERIODS = {"WEEKLY": 7 * DAY, "DAILY": DAY, "HOURLY": HOUR, "MINUTELY": MINUTE}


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
    return days and [
        _rewrite(minute, fields.MINUTES),
        _rewrite(hour, fields.HOURS),
        days[0],
        _rewrite(month, fields.MONTHS),
        days[1],
    ]


def _of_rule(rule: Rule, timing: Timing) -> list[str] | None:
    is_beyond_cron = rule.bysetpos or rule.byyearday or rule.byweekno or rule.byeaster
    if is_beyond_cron or rule.freq == "SECONDLY" or len(rule.bysecond) > 1:
        return None
    # What the rule leaves out comes from its start, or is midnight.
    start = to_datetime(timing.start or 0, find_zone(timing.zone if timing.start else "UTC"))
    minutes, hours = set(rule.byminute or [start.minute]), set(rule.byhour or [start.hour])
    if rule.freq == "MINUTELY" and not rule.byminute:
        minutes = set(range(60))
    if rule.freq in ("MINUTELY", "HOURLY") and not rule.byhour:
        hours = set(range(24))
    picked = DayFilter.of(rule, start.date())
    months = set(picked.bymonth or range(1, 13))

    if rule.interval > 1:
        # Only a step that fits evenly into an hour, a day or a year comes out the same in each.
        steps = {
            "MINUTELY": (minutes, 60, start.minute),
            "HOURLY": (hours, 24, start.hour),
            "MONTHLY": (months, 12, start.month),
        }
        numbers, size, first = steps.get(rule.freq, (set(), 1, 0))
        if size % rule.interval or (timing.start is None and rule.freq == "MONTHLY"):
            return None
        numbers -= {number for number in numbers if (number - first) % rule.interval}

    is_counted_in_year = not picked.bymonth and any(day.nth for day in picked.byday)
    if is_counted_in_year or any(day < -1 for day in picked.bymonthday):
        return None
    if any(not -1 <= day.nth <= 5 for day in picked.byday):
        return None
    month_days = ["l" if day == -1 else str(day) for day in picked.bymonthday or range(1, 32)]
    days = _write_days(month_days, list(map(_name_weekday, picked.byday)), has_both_days=True)
    return days and [
        _write(minutes, fields.MINUTES),
        _write(hours, fields.HOURS),
        days[0],
        _write(months, fields.MONTHS),
        days[1],
    ]


def _name_weekday(weekday: Weekday) -> str:
    number = (weekday.day + 1) % 7
    if weekday.nth == 0:
        return str(number)
    return f"{number}l" if weekday.nth == -1 else f"{number}#{weekday.nth}"


def _write_days(
    month_days: list[str], week_days: list[str], *, has_both_days: bool
) -> list[str] | None:
    """In cron a day must match both fields only if one begins with `*`, and else either."""
    by_date = _write_day_field(month_days, fields.MONTH_DAYS)
    by_weekday = _write_day_field(week_days, fields.WEEK_DAYS)
    if not has_both_days:
        return ["*", "*"] if "*" in (by_date, by_weekday) else [by_date, by_weekday]
    if "*" in (by_date, by_weekday):
        return [by_date, by_weekday]
    # A step as long as the field picks its first value alone.
    if "1" in month_days:
        return [f"*/31,{by_date}", by_weekday]
    return [by_date, f"*/7,{by_weekday}"] if "0" in week_days else None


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
