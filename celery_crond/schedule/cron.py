"""Cron in a time zone, with the rules of Debian's cron for clock changes."""

from bisect import bisect_left
from datetime import datetime, tzinfo
from functools import lru_cache

from celery_crond.schedule.cron_fields import normalise
from celery_crond.schedule.cron_pattern import CronPattern
from celery_crond.util.times import NEVER, SECOND, find_zone, name_zone, to_datetime, to_ms

# No zone changes its clock twice within this many seconds, nor by more.
_QUIET = 3 * 86_400


class Cron:
    """Cron text as an object, for an entry's `schedule` or for `add_periodic_task`.

    Args:
        text: Five fields as in Debian's cron, six with the seconds first, or a nickname such as
            "@daily".
        timezone: An IANA name or a tzinfo. Without one, the entry's zone applies, and
            `next_after` uses UTC.

    Raises:
        ConfigError: The text or the zone can't be read. The message names the field.

    Example:
        app.add_periodic_task(Cron("0 6 * * mon", "Europe/Berlin"), report.s(), name="report")
    """

    def __init__(self, text: str, timezone: str | tzinfo | None = None) -> None:
        self.text = text
        self.timezone = None if timezone is None else name_zone(timezone)
        self._slots = cron_slots(normalise(text, ""), self.timezone or "UTC", False)

    def next_after(self, instant: datetime) -> datetime | None:
        """Return the first slot strictly after an aware datetime, in this schedule's zone."""
        slot = self._slots.after(to_ms(instant))
        return None if slot == NEVER else to_datetime(slot, self._slots.zone)

    def __repr__(self) -> str:
        return f"Cron({self.text!r}, timezone={self.timezone!r})"


class CronSlots:
    """Its private methods count in seconds, not milliseconds."""

    __slots__ = ("_pattern", "zone")

    def __init__(self, pattern: CronPattern, zone: tzinfo) -> None:
        self._pattern = pattern
        self.zone = zone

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


@lru_cache(maxsize=16_384)
def cron_slots(text: str, zone_name: str, both_days: bool) -> CronSlots:
    return CronSlots(CronPattern(text, both_days), find_zone(zone_name))
