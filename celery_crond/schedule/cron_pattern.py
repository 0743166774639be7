"""The wall-clock times that a cron expression matches. The only module that uses croniter."""

from bisect import bisect_left
from calendar import FRIDAY, monthrange
from datetime import date, datetime, timedelta
from functools import lru_cache

from croniter import croniter

from celery_crond.errors import ConfigError
from celery_crond.schedule import cron_fields as fields
from celery_crond.schedule.wall_clock import WALL_DAY, to_date, to_day

# 29 February meets a given weekday at least once in 40 years.
_MONTHS_SEARCHED = 41 * 12


class NeverComes(ConfigError):
    """The expression is well formed, and no date matches it."""


class CronPattern:
    __slots__ = (
        "_both_days",
        "_hours",
        "_minutes",
        "_months",
        "_seconds",
        "_terms",
        "follows_wall_clock",
    )

    def __init__(self, text: str, both_days: bool) -> None:
        *given_second, minute, hour, month_day, month, week_day = text.split()
        second = given_second[0] if given_second else "0"
        self._seconds = fields.values(second, fields.SECONDS)
        self._minutes = fields.values(minute, fields.MINUTES)
        self._hours = fields.values(hour, fields.HOURS)
        self._months = fields.values(month, fields.MONTHS)
        self._terms = (
            tuple(f"{term} * *" for term in fields.day_terms(month_day, fields.MONTH_DAYS)),
            tuple(f"* * {term}" for term in fields.day_terms(week_day, fields.WEEK_DAYS)),
        )
        self._both_days = both_days or "*" in (month_day[0], week_day[0])
        self.follows_wall_clock = "*" in (minute[0], hour[0])
        self.first_from(0)  # Raises for a date that never comes.

    def first_from(self, wall: int) -> int:
        day, time_of_day = divmod(wall, WALL_DAY)
        rank = self._times_before(time_of_day)
        if rank == self._times_before(WALL_DAY):
            day, rank = day + 1, 0
        found = self._first_day_from(day)
        rank, second = divmod(rank if found == day else 0, len(self._seconds))
        hour, minute = divmod(rank, len(self._minutes))
        time_of_day = self._hours[hour] * 3600 + self._minutes[minute] * 60 + self._seconds[second]
        return found * WALL_DAY + time_of_day

    def count(self, start: int, stop: int) -> int:
        """The matches from `start` up to, but without, `stop`."""
        total = 0
        day = self._first_day_from(start // WALL_DAY)
        while (midnight := day * WALL_DAY) < stop:
            total += self._times_before(min(stop - midnight, WALL_DAY))
            total -= self._times_before(max(start - midnight, 0))
            day = self._first_day_from(day + 1)
        return max(total, 0)

    def _times_before(self, time_of_day: int) -> int:
        hour, minute, second = time_of_day // 3600, time_of_day // 60 % 60, time_of_day % 60
        rank = bisect_left(self._hours, hour) * len(self._minutes)
        if hour not in self._hours:
            return rank * len(self._seconds)
        rank = (rank + bisect_left(self._minutes, minute)) * len(self._seconds)
        return rank + bisect_left(self._seconds, second) if minute in self._minutes else rank

    def _first_day_from(self, day: int) -> int:
        return _first_day_from(day, self._months, self._terms, self._both_days)


@lru_cache(maxsize=16_384)
def _first_day_from(
    day: int, months: tuple[int, ...], terms: tuple[tuple[str, ...], ...], both_days: bool
) -> int:
    start = to_date(day)
    for ahead in range(_MONTHS_SEARCHED):
        year, month = divmod(start.year * 12 + start.month - 1 + ahead, 12)
        if month + 1 not in months:
            continue
        by_date, by_weekday = (
            {found for term in field for found in _days(term, year, month + 1)} for field in terms
        )
        for found in sorted(by_date & by_weekday if both_days else by_date | by_weekday):
            if ahead or found >= start.day:
                return to_day(date(year, month + 1, found))
    raise NeverComes("that date never comes")


@lru_cache(maxsize=16_384)
def _days(term: str, year: int, month: int) -> tuple[int, ...]:
    if term.startswith("lw"):
        first_weekday, last = monthrange(year, month)
        days_past_friday = max((first_weekday + last - 1) % 7 - FRIDAY, 0)
        return (last - days_past_friday,)
    calendar = croniter(f"0 0 {term}", datetime(year, month, 1) - timedelta(minutes=1))
    days = []
    while (found := calendar.get_next(datetime)).month == month and found.year == year:
        days.append(found.day)
    return tuple(days)
