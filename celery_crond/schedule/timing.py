"""A job's timing: all that decides its slots, as a text that every beat can compare and read.

The text is `kind|start|end|zone|rule`, with `off:` in front if the job is disabled.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any

from celery_crond.schedule.cron import cron_slots
from celery_crond.schedule.rule import rule_slots
from celery_crond.schedule.rule_text import read_rule
from celery_crond.schedule.slots import Bounded, Grid, Once, Slots, Stepped, midnights
from celery_crond.schedule.solar import solar_slots
from celery_crond.util.times import DAY, HOUR, MINUTE, NEVER, find_zone, to_datetime, to_ms

DISABLED = "off:"


class TimingKind(StrEnum):
    """How a timing's `rule` is read. The values are stored."""

    CRON = "cron"
    # Celery's `crontab`, in which both day fields must match.
    CELERY_CRONTAB = "crontab"
    EVERY = "every"
    # An interval whose slots are rounded to the minute, hour or day.
    RELATIVE = "relative"
    # A recurrence rule of RFC 5545.
    RRULE = "rrule"
    SOLAR = "solar"
    ONCE = "once"
    REBOOT = "reboot"
    # It has no slot, and runs only by hand.
    NO_SLOT = "never"
    # A user's object with `next_after`.
    TRIGGER = "trigger"
    # A Celery schedule whose slots can't be worked out, so beat asks its `is_due`.
    IS_DUE = "asked"


@dataclass(frozen=True, slots=True)
class Timing:
    text: str
    kind: str
    start: int | None
    end: int | None
    zone: str
    rule: str
    # The custom trigger or Celery schedule, which only a beat that declares the job has.
    source: Any = field(default=None, compare=False)

    @property
    def is_cron(self) -> bool:
        return self.kind in (TimingKind.CRON, TimingKind.CELERY_CRONTAB)

    @property
    def is_enabled(self) -> bool:
        return not self.text.startswith(DISABLED)

    @property
    def is_anchored_by_store(self) -> bool:
        if self.start is not None:
            return False
        if self.kind == TimingKind.RRULE:
            return read_rule(self.rule).interval > 1
        return self.kind in (TimingKind.EVERY, TimingKind.RELATIVE)

    def disabled(self) -> "Timing":
        """Its slots stay what they are, for an operator. No beat sends them."""
        return replace(self, text=DISABLED + self.text)

    def slots(self, first_seen: int) -> Slots:
        slots = self._unbounded(first_seen if self.start is None else self.start)
        if self.start is None and self.end is None:
            return slots
        return Bounded(slots, self.start, self.end)

    def _unbounded(self, anchor: int) -> Slots:
        if self.is_cron:
            return cron_slots(self.rule, self.zone, self.kind == TimingKind.CELERY_CRONTAB)
        if self.kind == TimingKind.EVERY:
            return Grid(int(self.rule), anchor)
        if self.kind == TimingKind.RELATIVE:
            return _rounded(int(self.rule), to_datetime(anchor, find_zone(self.zone)))
        if self.kind == TimingKind.RRULE:
            first_seen = anchor if self.is_anchored_by_store else 0
            return rule_slots(self.rule, self.zone, self.start, first_seen)
        if self.kind == TimingKind.SOLAR:
            return solar_slots(self.rule)
        if self.kind == TimingKind.TRIGGER:
            return Stepped(self.source.next_after)
        return Once(int(self.rule) if self.kind == TimingKind.ONCE else NEVER)


def _rounded(period: int, anchor: datetime) -> Slots:
    """Celery's `relative`: runs fall on the whole minute, hour or day."""
    if period >= DAY:
        return midnights(period // DAY, to_ms(anchor), anchor.tzinfo or find_zone("UTC"))
    unit = HOUR if period >= HOUR else MINUTE
    anchor = anchor.replace(minute=0 if unit == HOUR else anchor.minute, second=0, microsecond=0)
    return Grid(period - period % unit, to_ms(anchor))


def make_timing(
    kind: str, start: int | None, end: int | None, zone: str, rule: object, source: Any = None
) -> Timing:
    bounds = "|".join("" if bound is None else str(bound) for bound in (start, end))
    text = f"{kind}|{bounds}|{zone}|{rule}"
    if source is None:
        return read_timing(text)
    return Timing(text, kind, start, end, zone, str(rule), source)


@lru_cache(maxsize=16_384)
def read_timing(text: str) -> Timing:
    kind, start, end, zone, rule = text.removeprefix(DISABLED).split("|", 4)
    return Timing(text, kind, int(start) if start else None, int(end) if end else None, zone, rule)
