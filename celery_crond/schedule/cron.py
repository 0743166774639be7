"""Cron text in a time zone."""

from datetime import datetime, tzinfo
from functools import lru_cache

from celery_crond.schedule.cron_fields import normalise
from celery_crond.schedule.cron_pattern import CronPattern
from celery_crond.schedule.wall_clock import WallClockSlots
from celery_crond.util.times import NEVER, find_zone, name_zone, to_datetime, to_ms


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


class CronSlots(WallClockSlots):
    """Its name is part of the stored timing of any trigger that holds a `Cron`."""

    __slots__ = ()


@lru_cache(maxsize=16_384)
def cron_slots(text: str, zone_name: str, both_days: bool) -> CronSlots:
    return CronSlots(CronPattern(text, both_days), find_zone(zone_name))
