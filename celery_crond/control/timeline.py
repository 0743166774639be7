"""A job's runs and coming slots, sorted into equal spans of time."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from celery_crond.control.forecast import slots_of
from celery_crond.control.runs import newest_first
from celery_crond.runs.outcomes import Outcome
from celery_crond.runs.ticket import host_of_key, slot_of_key
from celery_crond.schedule.slots import Slots
from celery_crond.sources.known_jobs import KnownJob
from celery_crond.store.records import RunRecord, read_hourly_counts
from celery_crond.util.times import HOUR, NEVER

# A span is shown by the first of these that it has.
_BY_URGENCY = (
    Outcome.FAILED,
    Outcome.TIMED_OUT,
    Outcome.LOST,
    Outcome.EXPIRED,
    Outcome.MISSED,
    Outcome.RUNNING,
    Outcome.STOPPED,
    Outcome.SENT,
    Outcome.SUCCEEDED,
    Outcome.SKIPPED,
)


@dataclass
class Span:
    start: int
    end: int
    counts: Counter[str] = field(default_factory=Counter)
    # For each outcome, the key of its newest record.
    keys: dict[str, str] = field(default_factory=dict)
    # The job has had runs, but history no longer says what happened in this span.
    is_forgotten: bool = False
    # Its first slot that is still to come.
    coming: int | None = None

    @property
    def outcome(self) -> str | None:
        known = (outcome.value for outcome in _BY_URGENCY if outcome in self.counts)
        return next(known, None) or next(iter(self.counts), None)


def make_timeline(known: KnownJob, edges: Sequence[int], now: int, next_slot: int) -> list[Span]:
    """A span reaches from each of the `edges` up to the next. `next_slot` may be NEVER."""
    spans = [Span(start, end) for start, end in pairwise(edges)]
    slots = _find_slots(known, now)
    _add_records(spans, edges, newest_first(known.stored), slots)
    if (history_start := _find_start_of_history(known)) is not None:
        _add_what_history_let_go(spans, edges, known, history_start)
    with suppress(Exception):  # A custom trigger may raise anything.
        _add_coming_slots(spans, slots and known.policy.without_excluded(slots), now, next_slot)
    return spans


def _find_slots(known: KnownJob, now: int) -> Slots | None:
    """None unless a calendar sets them."""
    with suppress(Exception):
        if known.job:
            return slots_of(known.job, known, now)
        if known.timing and known.stored.state:
            return known.timing.slots(known.stored.state.anchor)
    return None


def _add_records(
    spans: Sequence[Span], edges: Sequence[int], records: Sequence[RunRecord], slots: Slots | None
) -> None:
    """The newest record comes first. A slot that was run again counts by that later run alone."""
    slots_by_host = defaultdict[str, set[int]](set)
    for record in records:
        first, later = slot_of_key(record["key"]), slots_by_host[host_of_key(record["key"])]
        last = record.get("last", first)
        if first == last:
            redone = [first] if first in later or record.get("has_succeeded_since") else []
            later.add(first)
        else:
            redone = [slot for slot in later if first <= slot <= last]
        for span in spans[max(bisect_right(edges, first) - 1, 0) : bisect_right(edges, last)]:
            count = _count_slots_in(span, record, slots)
            count -= sum(span.start <= slot < span.end for slot in redone)
            if count > 0:
                span.keys.setdefault(record["outcome"], record["key"])
                span.counts[record["outcome"]] += count


def _find_start_of_history(known: KnownJob) -> int | None:
    """When the oldest record that was read ended. None if there have never been more."""
    history, counts = known.stored.history, known.stored.stats.get("counts") or {}
    if not history or sum(counts.values()) <= sum(record.get("slots", 1) for record in history):
        return None
    return history[-1].get("ended")


def _add_what_history_let_go(
    spans: Sequence[Span], edges: Sequence[int], known: KnownJob, history_start: int
) -> None:
    """Those runs are known only by the hour in which they ended."""
    counts = _count_unrecorded(known, history_start)
    if all(edge % HOUR == 0 for edge in edges):
        for (hour, outcome), count in counts.items():
            if edges[0] <= hour < edges[-1]:
                spans[bisect_right(edges, hour) - 1].counts[outcome] += count
    else:
        hours = {hour for hour, _ in counts}
        for span in spans:
            span.is_forgotten = span.end <= history_start and _hour_of(span.start) in hours


def _count_unrecorded(known: KnownJob, until: int) -> dict[tuple[int, str], int]:
    """The store's counts by hour and outcome, less the slots of the records that were read."""
    stored = known.stored
    hourly = (stored.stats.get("hours") or {}).items()
    counts = {outcome: read_hourly_counts(text) for outcome, text in hourly}
    for record in (*stored.history, *stored.older_failures):
        by_hour, left = counts.get(record["outcome"], {}), record.get("slots", 1)
        # A range may have grown over many hours. The newest hour comes first.
        for hour in by_hour:
            if hour <= record.get("ended", 0):
                taken = min(left, by_hour[hour])
                by_hour[hour] -= taken
                left -= taken
            if not left:
                break
    return {
        (hour, outcome): count
        for outcome, by_hour in counts.items()
        for hour, count in by_hour.items()
        if count and hour <= until
    }


def _hour_of(instant: int) -> int:
    return instant - instant % HOUR


def _count_slots_in(span: Span, record: RunRecord, slots: Slots | None) -> int:
    first = slot_of_key(record["key"])
    last = record.get("last", first)
    if span.start <= first and last < span.end:
        return record.get("slots", 1)
    with suppress(Exception):  # A custom trigger may raise anything.
        if slots:
            return slots.count(max(span.start, first) - 1, min(span.end - 1, last))
    return 1


def _add_coming_slots(spans: Sequence[Span], slots: Slots | None, now: int, slot: int) -> None:
    for span in spans:
        if span.end <= now:
            continue
        if slot < max(span.start, now):
            slot = slots.after(max(span.start, now) - 1) if slots else NEVER
        if slot < span.end:
            span.coming = slot
