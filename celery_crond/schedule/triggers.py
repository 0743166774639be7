"""The trigger protocol, and the interval trigger."""

from datetime import UTC, datetime, timedelta
from typing import Protocol, runtime_checkable

from celery_crond.schedule.slots import Bounded, Grid
from celery_crond.util.times import Duration, parse_duration, to_datetime, to_ms


@runtime_checkable
class Trigger(Protocol):
    """A schedule of your own: any object with `next_after`. Its job has catch-up like any other.

    It runs in beat's loop, so it must be quick. Its class's name and its attributes are its
    identity: if they change, that is an edit of the job's timing, and the job starts from now.

    Example:
        class Paydays:
            def next_after(self, instant):
                return next((day for day in PAYDAYS if day > instant), None)
    """

    def next_after(self, instant: datetime) -> datetime | None:
        """Return the first slot strictly after an aware datetime, or None if there is none."""


class Every:
    """An interval on a fixed grid, which never drifts and survives restarts.

    Args:
        duration: Seconds, a timedelta, or text such as "90s" or "1h30m".
        start: An aware datetime, which is the first slot. Without it, an entry's grid begins when
            its job is first seen, and `next_after` counts from 1970.

    Raises:
        ConfigError: The duration can't be read, or `start` has no zone.

    Example:
        {"task": "shop.sync", "schedule": Every("14 days", datetime(2030, 1, 7, tzinfo=UTC))}
    """

    def __init__(self, duration: Duration, start: datetime | None = None) -> None:
        self.duration = timedelta(milliseconds=parse_duration(duration, "an interval", least=1))
        self.start = start
        first = None if start is None else to_ms(start)
        period = self.duration // timedelta(milliseconds=1)
        self._slots = Bounded(Grid(period, first or 0), first, None)

    def next_after(self, instant: datetime) -> datetime | None:
        """Return the first slot strictly after an aware datetime, in that datetime's zone."""
        return to_datetime(self._slots.after(to_ms(instant)), instant.tzinfo or UTC)

    def __repr__(self) -> str:
        return f"Every({self.duration!r}, start={self.start!r})"
