"""The trigger protocol, and the interval trigger."""

from datetime import UTC, datetime, timedelta
from typing import Protocol, runtime_checkable

from celery_crond.schedule.slots import Bounded, Grid
from celery_crond.util.times import Duration, parse_duration, to_datetime, to_ms


@runtime_checkable
class Trigger(Protocol):
    def next_after(self, instant: datetime) -> datetime | None:
        """The first slot strictly after an aware instant, or None if there is none."""


class Every:
    """An interval on a fixed grid that begins at `start`.

    Without `start`, an entry's grid begins when its job is first seen, and `next_after`
    counts from 1970.
    """

    def __init__(self, duration: Duration, start: datetime | None = None) -> None:
        self.duration = timedelta(milliseconds=parse_duration(duration, "an interval", least=1))
        self.start = start
        first = None if start is None else to_ms(start)
        period = self.duration // timedelta(milliseconds=1)
        self._slots = Bounded(Grid(period, first or 0), first, None)

    def next_after(self, instant: datetime) -> datetime | None:
        return to_datetime(self._slots.after(to_ms(instant)), instant.tzinfo or UTC)

    def __repr__(self) -> str:
        return f"Every({self.duration!r}, start={self.start!r})"
