"""A recurrence rule in words."""

from collections.abc import Iterable
from datetime import datetime

from celery_crond.schedule.cron_fields import MONTHS, WEEK_DAYS
from celery_crond.schedule.rule_days import DayFilter
from celery_crond.schedule.rule_text import FREQUENCIES, Rule, Weekday

_UNITS = dict(zip(FREQUENCIES, "year month week day hour minute second".split(), strict=True))
_MONTH_NAMES = MONTHS.names.title().split()
_SUNDAY, *_OTHER_DAYS = WEEK_DAYS.names.title().split()
_DAY_NAMES = [*_OTHER_DAYS, _SUNDAY]
_MOST_TIMES_LISTED = 6


def describe_rule(rule: Rule, start: datetime) -> str:
    """`start` gives what the rule leaves out."""
    unit = _UNITS[rule.freq]
    words = [f"Every {unit}" if rule.interval == 1 else f"Every {rule.interval} {unit}s"]
    words += _describe_days(rule, DayFilter.of(rule, start))
    words += _describe_times(rule, start)
    if rule.bysetpos:
        words.append(f"only the {_join(map(_ordinal, rule.bysetpos))} of those in the {unit}")
    if rule.times:
        words.append("once" if rule.times == 1 else f"{rule.times} times")
    return ", ".join(words)


def _describe_days(rule: Rule, days: DayFilter) -> Iterable[str]:
    if len(days.byday) < 7 or any(day.nth for day in days.byday):
        yield f"on {_join(map(_name_weekday, days.byday))}"
    if days.bymonthday:
        yield f"on the {_join(map(_ordinal, days.bymonthday))} day of the month"
    if rule.byyearday:
        yield f"on the {_join(map(_ordinal, rule.byyearday))} day of the year"
    if rule.byeaster:
        yield f"{_join(f'{offset:+}' for offset in rule.byeaster)} day(s) from Easter"
    if rule.byweekno:
        yield f"in the {_join(map(_ordinal, rule.byweekno))} week"
    if 0 < len(days.bymonth) < 12:
        yield f"in {_join(_MONTH_NAMES[month - 1] for month in days.bymonth)}"


def _describe_times(rule: Rule, start: datetime) -> Iterable[str]:
    hours, minutes, seconds = rule.byhour, rule.byminute, rule.bysecond
    if rule.freq != "SECONDLY" and start.second:
        seconds = seconds or (start.second,)
    if rule.freq not in ("MINUTELY", "SECONDLY"):
        minutes = minutes or (start.minute,)
    if rule.freq not in ("HOURLY", "MINUTELY", "SECONDLY"):
        hours = hours or (start.hour,)
    if 0 < len(hours) * len(minutes) <= _MOST_TIMES_LISTED:
        yield f"at {_join(f'{hour:02}:{minute:02}' for hour in hours for minute in minutes)}"
    else:
        if hours:
            yield f"in hour {_join(map(str, hours))}"
        if minutes:
            yield f"at minute {_join(map(str, minutes))}"
    if any(seconds) or (seconds and rule.freq == "SECONDLY"):
        yield f"at second {_join(map(str, seconds))}"


def _name_weekday(weekday: Weekday) -> str:
    name = _DAY_NAMES[weekday.day]
    return f"the {_ordinal(weekday.nth)} {name}" if weekday.nth else name


def _ordinal(number: int) -> str:
    if number < 0:
        return "last" if number == -1 else f"{_ordinal(-number)} last"
    is_teen = number % 100 in (11, 12, 13)
    return f"{number}{'th' if is_teen else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _join(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
