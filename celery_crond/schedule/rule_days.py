"""The days that a rule's BY… parts pick. The only module that uses dateutil.

dateutil walks a rule from its start, and on to the year 9999 if nothing matches. So it is asked for
one year at a time, and never about intervals or times of day.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import MAXYEAR, date, datetime
from functools import lru_cache
from typing import NamedTuple

from dateutil import rrule

from celery_crond.schedule.rule_text import Rule, Weekday
from celery_crond.schedule.wall_clock import to_date, to_day

# No rule has a slot after it, which bounds each search.
LAST_YEAR = 2150

_EACH_WEEKDAY = tuple(map(Weekday, range(7)))
_EACH_MONTH = tuple(range(1, 13))


class DayFilter(NamedTuple):
    byday: tuple[Weekday, ...]
    bymonth: tuple[int, ...]
    bymonthday: tuple[int, ...]
    byyearday: tuple[int, ...]
    byweekno: tuple[int, ...]
    byeaster: tuple[int, ...]
    wkst: int

    @classmethod
    def of(cls, rule: Rule, start: date) -> "DayFilter":
        byday, bymonth, bymonthday = rule.byday, rule.bymonth, rule.bymonthday
        if rule.takes_day_from_start and rule.freq == "WEEKLY":
            byday = (Weekday(start.weekday()),)
        elif rule.takes_day_from_start:
            bymonthday = (start.day,)
            if rule.freq == "YEARLY":
                bymonth = bymonth or (start.month,)
        if rule.freq == "MONTHLY":
            bymonth = bymonth or _EACH_MONTH  # So that 2TU counts in the month, not the year.
        byday = byday or _EACH_WEEKDAY
        return cls(
            byday, bymonth, bymonthday, rule.byyearday, rule.byweekno, rule.byeaster, rule.wkst
        )

    def between(self, first: int, last: int) -> Iterator[int]:
        """The days that match, with both ends included."""
        for year in range(to_date(first).year, to_date(last).year + 1):
            days = _days_in(year, self)
            yield from days[bisect_left(days, first) : bisect_left(days, last + 1)]


@lru_cache(maxsize=2048)
def _days_in(year: int, wanted: DayFilter) -> tuple[int, ...]:
    # Given MO and 2TU together, dateutil would look for a day that is both.
    each = [rrule.weekday(day) for day, nth in wanted.byday if not nth]
    counted = [rrule.weekday(day, nth) for day, nth in wanted.byday if nth]
    days: set[int] = set()
    for weekdays in filter(None, (each, counted)):
        one_year = rrule.rrule(
            rrule.YEARLY,
            dtstart=datetime(year, 1, 1),
            interval=MAXYEAR,
            wkst=wanted.wkst,
            byweekday=weekdays,
            bymonth=wanted.bymonth or None,
            bymonthday=wanted.bymonthday or None,
            byyearday=wanted.byyearday or None,
            byweekno=wanted.byweekno or None,
            byeaster=wanted.byeaster or None,
        )
        days.update(map(to_day, one_year))
    return tuple(sorted(days))
