"""Turns times on a wall clock into slots, with the rules of Debian's cron for clock changes.

A wall time is seconds since 1970 on a clock that never changes. A day is counted from 1970 too.
"""

from bisect import bisect_left
from datetime import UTC, date, datetime, tzinfo
from typing import Protocol

from celery_crond.util.times import NEVER, SECOND, to_datetime, to_ms

WALL_DAY = 86_400

_FIRST_DAY = date(1970, 1, 1).toordinal()
# No zone changes its clock twice within this many seconds, nor by more.
_QUIET = 3 * WALL_DAY
_NO_SECOND = NEVER // SECOND + 1


class WallPattern(Protocol):
    # If not, it has fixed times, each of which runs once whatever the clock does.
    follows_wall_clock: bool

    def first_from(self, wall: int) -> int | None:
        """The first match at that time or later."""

    def count(self, start: int, stop: int) -> int:
        """The matches from `start` up to, but without, `stop`."""


def to_wall(instant: int, zone: tzinfo) -> int:
    return to_ms(to_datetime(instant, zone).replace(tzinfo=UTC)) // SECOND


def to_date(day: int) -> date:
    return date.fromordinal(_FIRST_DAY + day)


def to_day(moment: date) -> int:
    return moment.toordinal() - _FIRST_DAY


class WallClockSlots:
    """Its private methods count in seconds, not milliseconds."""

    __slots__ = ("_pattern", "zone")

    def __init__(self, pattern: WallPattern, zone: tzinfo) -> None:
        self._pattern = pattern
        self.zone = zone

    def has_any(self) -> bool:
        return self._pattern.first_from(0) is not None

    def after(self, instant: int) -> int:
        if instant >= NEVER:
            return NEVER
        return min(self._first_from(instant // SECOND + 1) * SECOND, NEVER)

    def count(self, after: int, until: int, cap: int = NEVER) -> int:
        """Counts a stretch between two clock changes at once, not slot by slot."""
        total, at, stop = 0, after // SECOND + 1, until // SECOND + 1
        while total < cap and (first := self._first_from(at)) < stop:
            offset = self._offset(first)
            at = min(first + _QUIET, stop)
            at = self._change_between(first, at) or at
            total += 1 + self._pattern.count(first + 1 + offset, at + offset)
        return min(total, cap)

    def _first_from(self, at: int) -> int:
        pattern = self._pattern
        offset = self._offset(at - 1)
        known = at - 1  # The last second at which `offset` is known to apply.
        while True:
            wall = pattern.first_from(at + offset)
            if wall is None:
                # The clock may yet go back over the last matches.
                change = self._change_between(known, known + _QUIET)
                if change is None:
                    return _NO_SECOND
                at, known, offset = change, change, self._offset(change)
                continue
            slot = wall - offset
            if change := self._change_between(known, min(slot, known + _QUIET)):
                at, known, offset = change, change, self._offset(change)
                if not pattern.follows_wall_clock and wall < change + offset:
                    return change  # Its time was skipped.
            elif slot > known + _QUIET:
                at = known = max(known + _QUIET, slot - _QUIET)
                offset = self._offset(at)
            elif not pattern.follows_wall_clock and datetime.fromtimestamp(slot, self.zone).fold:
                at, known = slot + 1, slot  # It ran in the first pass of this repeated time.
            else:
                return slot

    def _change_between(self, start: int, end: int) -> int | None:
        before = self._offset(start)
        if self._offset(end) == before:
            return None
        return start + bisect_left(range(start, end), True, key=lambda s: self._offset(s) != before)

    def _offset(self, second: int) -> int:
        offset = datetime.fromtimestamp(second, self.zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0
