"""The slots of a job, as the planner reads them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from itertools import islice
from typing import Protocol

from celery_crond.errors import ConfigError
from celery_crond.util.times import NEVER, to_datetime, to_ms

# A custom trigger can only be counted slot by slot.
MOST_COUNTED = 1000


class Slots(Protocol):
    def after(self, instant: int) -> int:
        """The first slot strictly after the instant, or NEVER."""

    def count(self, after: int, until: int, cap: int = NEVER) -> int:
        """How many slots lie in (after, until], up to `cap`."""


def walk(slots: Slots, after: int, until: int) -> Iterator[int]:
    while (after := slots.after(after)) <= until and after != NEVER:
        yield after


@dataclass(frozen=True, slots=True)
class Grid:
    period: int
    anchor: int

    def after(self, instant: int) -> int:
        return min(instant + self.period - (instant - self.anchor) % self.period, NEVER)

    def count(self, after: int, until: int, cap: int = NEVER) -> int:
        steps = (until - self.anchor) // self.period - (after - self.anchor) // self.period
        return min(max(steps, 0), cap)


@dataclass(frozen=True, slots=True)
class Once:
    slot: int

    def after(self, instant: int) -> int:
        return self.slot if instant < self.slot else NEVER

    def count(self, after: int, until: int, cap: int = NEVER) -> int:
        return min(int(after < self.slot <= until), cap)


@dataclass(frozen=True, slots=True)
class Stepped:
    """Slots that come from a `next_after` function."""

    next_after: Callable[[datetime], datetime | None]

    def after(self, instant: int) -> int:
        # From the end of this millisecond, so that a slot with microseconds is found once.
        asked = to_datetime(instant) + timedelta(microseconds=999)
        found = self.next_after(asked)
        if found is None:
            return NEVER
        if not isinstance(found, datetime) or to_ms(found) <= instant:
            raise ConfigError(f"next_after({asked.isoformat()}) gave {found}, not a later time")
        return min(to_ms(found), NEVER)

    def count(self, after: int, until: int, cap: int = NEVER) -> int:
        limit = MOST_COUNTED if cap == NEVER else cap
        return sum(1 for _ in islice(walk(self, after, until), limit))


def midnights(days: int, anchor: int, zone: tzinfo) -> Stepped:
    first = to_datetime(anchor, zone).date()

    def next_after(instant: datetime) -> datetime:
        elapsed = (instant.astimezone(zone).date() - first).days
        return datetime.combine(first + timedelta((elapsed // days + 1) * days), time(), zone)

    return Stepped(next_after)


@dataclass(frozen=True, slots=True)
class Bounded:
    inner: Slots
    start: int | None
    end: int | None

    def after(self, instant: int) -> int:
        slot = self.inner.after(self._not_before_start(instant))
        return NEVER if self.end is not None and slot > self.end else slot

    def count(self, after: int, until: int, cap: int = NEVER) -> int:
        until = until if self.end is None else min(until, self.end)
        return self.inner.count(self._not_before_start(after), until, cap)

    def _not_before_start(self, instant: int) -> int:
        return instant if self.start is None else max(instant, self.start - 1)
