"""The wall-clock times that a recurrence rule matches, found without walking from its start.

A period is one step of the rule's FREQ, such as a month or an hour.
"""

from bisect import bisect_left
from calendar import monthrange
from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache
from itertools import product

from celery_crond.schedule.rule_days import LAST_YEAR, DayFilter
from celery_crond.schedule.rule_text import Rule
from celery_crond.schedule.wall_clock import WALL_DAY, to_date, to_day

_SECONDS_IN = {"HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}
_END = to_day(date(LAST_YEAR + 1, 1, 1)) * WALL_DAY
# 1 January 1970 was a Thursday.
_FIRST_WEEKDAY = 3


class RulePattern:
    def __init__(self, rule: Rule, start: int) -> None:
        self._rule, self._start = rule, start
        self._days = DayFilter.of(rule, to_date(start // WALL_DAY))
        # The length of a period in seconds, or of a day if the period is longer.
        self._unit = _SECONDS_IN.get(rule.freq, WALL_DAY)
        self._offsets = _offsets_in_unit(rule, self._unit, start)
        self._first_period = self._period_of(start)
        has_any_hour = self._unit <= 3600 and not rule.byhour
        has_any_minute = self._unit <= 60 and not rule.byminute
        self.follows_wall_clock = has_any_hour or has_any_minute
        self._stop = self._find_stop(rule.times) if rule.times else _END

    def first_from(self, wall: int) -> int | None:
        for midnight, times, first, _ in self._matches(wall, self._stop):
            return midnight + times[first]
        return None

    def count(self, start: int, stop: int) -> int:
        """The matches from `start` up to, but without, `stop`."""
        return sum(end - first for _, _, first, end in self._matches(start, min(stop, self._stop)))

    def _find_stop(self, wanted: int) -> int:
        """The second after the rule's last match."""
        for midnight, times, first, end in self._matches(self._start, _END):
            if wanted <= end - first:
                return midnight + times[first + wanted - 1] + 1
            wanted -= end - first
        return _END

    def _matches(self, start: int, stop: int) -> Iterator[tuple[int, Sequence[int], int, int]]:
        """For each day with a match in that span: its midnight, its times, and which are in it."""
        start = max(start, self._start)
        if start >= stop:
            return
        for day in self._days.between(start // WALL_DAY, (stop - 1) // WALL_DAY):
            if times := self._times_on(day):
                midnight = day * WALL_DAY
                first, end = (bisect_left(times, edge - midnight) for edge in (start, stop))
                if first < end:
                    yield midnight, times, first, end

    def _times_on(self, day: int) -> Sequence[int]:
        """In seconds from midnight, for a day that the rule's filter picks."""
        rule = self._rule
        periods_to_next = (self._first_period - self._period_of(day * WALL_DAY)) % rule.interval
        if self._unit < WALL_DAY:
            return _times_within_day(rule, self._unit, periods_to_next, self._offsets)
        if periods_to_next:
            return ()
        if not rule.bysetpos:
            return self._offsets
        days = _days_of_period(self._days, *self._bounds_of_period(day))
        picked = _pick(rule.bysetpos, len(days) * len(self._offsets))
        places = (divmod(place, len(self._offsets)) for place in picked)
        return [self._offsets[nth_time] for nth_day, nth_time in places if days[nth_day] == day]

    def _period_of(self, wall: int) -> int:
        """The periods are numbered through."""
        freq, day = self._rule.freq, wall // WALL_DAY
        if freq == "WEEKLY":
            return (day + _FIRST_WEEKDAY - self._rule.wkst) // 7
        if freq in ("YEARLY", "MONTHLY"):
            when = to_date(day)
            return when.year if freq == "YEARLY" else when.year * 12 + when.month
        return wall // self._unit

    def _bounds_of_period(self, day: int) -> tuple[int, int]:
        """Its first and its last day."""
        freq, when = self._rule.freq, to_date(day)
        if freq == "YEARLY":
            return to_day(date(when.year, 1, 1)), to_day(date(when.year, 12, 31))
        if freq == "MONTHLY":
            return day - when.day + 1, day - when.day + monthrange(when.year, when.month)[1]
        if freq == "WEEKLY":
            first = day - (when.weekday() - self._rule.wkst) % 7
            return first, first + 6
        return day, day


def _offsets_in_unit(rule: Rule, unit: int, start: int) -> tuple[int, ...]:
    """The times in a day, an hour or a minute. What the rule leaves out comes from its start."""
    hours = (rule.byhour or (start // 3600 % 24,)) if unit > 3600 else (0,)
    minutes = (rule.byminute or (start // 60 % 60,)) if unit > 60 else (0,)
    seconds = (rule.bysecond or (start % 60,)) if unit > 1 else (0,)
    offsets = tuple(h * 3600 + m * 60 + s for h, m, s in product(hours, minutes, seconds))
    if rule.bysetpos and unit < WALL_DAY:
        return tuple(offsets[place] for place in _pick(rule.bysetpos, len(offsets)))
    return offsets


@lru_cache(maxsize=1024)
def _times_within_day(
    rule: Rule, unit: int, first_period: int, offsets: tuple[int, ...]
) -> Sequence[int]:
    """For a rule whose period is shorter than a day."""
    periods = range(first_period * unit, WALL_DAY, rule.interval * unit)
    # A part that is no finer than the period picks among the periods.
    parts = ((3600, 24, rule.byhour), (60, 60, rule.byminute), (1, 60, rule.bysecond))
    filters = [(size, base, set(values)) for size, base, values in parts if values and size >= unit]
    if not filters and len(offsets) == 1:
        return range(periods.start + offsets[0], WALL_DAY, periods.step)
    picked: Sequence[int] = periods
    for size, base, values in filters:
        picked = [begin for begin in picked if begin // size % base in values]
    return [begin + offset for begin in picked for offset in offsets]


@lru_cache(maxsize=1024)
def _days_of_period(days: DayFilter, first: int, last: int) -> tuple[int, ...]:
    return tuple(days.between(first, last))


@lru_cache(maxsize=1024)
def _pick(positions: tuple[int, ...], size: int) -> list[int]:
    """The places in a list of that size that BYSETPOS names."""
    places = {position - 1 if position > 0 else size + position for position in positions}
    return sorted(place for place in places if 0 <= place < size)
