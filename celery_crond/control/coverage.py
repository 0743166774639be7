"""What a job's history says of each of its slots, for `rerun` and `backfill --missing`."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from celery_crond.control.inventory import Inventory
from celery_crond.errors import ConfigError
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import host_of_key, slot_of_key
from celery_crond.schedule.planner import previous_slot
from celery_crond.schedule.slots import Slots
from celery_crond.settings import LONGEST_HISTORY
from celery_crond.store.reading import StoredJob, read_open_keys
from celery_crond.util.times import NEVER, to_iso


class _Unsuccessful(NamedTuple):
    """The slots of a record that is no success."""

    first: int
    last: int
    # Only a slot's first run proves that no success came before it.
    is_first_run: bool
    was_excluded: bool


class Coverage:
    def __init__(self, inventory: Inventory, name: str, host: str = "") -> None:
        """With `host`, the runs that are for other hosts do not count."""

        def counts(key: str) -> bool:
            return not host or host_of_key(key) in ("", host)

        # Open runs first: one that ends between the two readings is then found in history.
        self.open = set(map(slot_of_key, filter(counts, read_open_keys(inventory.store, name))))
        known = inventory.find(name, LONGEST_HISTORY, open_runs=1)
        stored, self._name, self._zone = known.stored, name, known.zone
        # One may be new.
        self.open.update(slot_of_key(run["key"]) for run in stored.open if counts(run["key"]))
        # Later slots are still for a beat to send.
        self._checkpoint = stored.state.checkpoint if stored.state else NEVER
        self._forgotten_successes = _find_forgotten_successes(stored)
        self._succeeded: set[int] = set()
        self._unsuccessful: list[_Unsuccessful] = []
        for record in (*stored.history, *stored.older_failures):
            if not counts(record["key"]):
                continue
            slot = slot_of_key(record["key"])
            if record["outcome"] == Outcome.SUCCEEDED or record.get("has_succeeded_since"):
                self._succeeded.add(slot)
            if record["outcome"] != Outcome.SUCCEEDED:
                is_claimed = record["key"].partition("@")[0] == str(slot)
                is_first_run = is_claimed and not record.get("is_dropped")
                was_excluded = record.get("reason") == Reason.EXCLUDED
                self._unsuccessful.append(
                    _Unsuccessful(slot, record.get("last", slot), is_first_run, was_excluded)
                )

    def find_recorded(self, first: int, last: int) -> list[int]:
        """The slots from the one to the other that have a run of their own, or begin a range."""
        recorded = {*self._succeeded, *self.open, *(span.first for span in self._unsuccessful)}
        return sorted(slot for slot in recorded if first <= slot <= last)

    def find_missing(self, slots: Sequence[int]) -> list[int]:
        """Those that did not succeed. Raises ConfigError if that can't be told of one."""
        due = [slot for slot in slots if slot <= self._checkpoint and not self._is_settled(slot)]
        missing = {slot for span in self._unsuccessful for slot in self._pick(span, due)}
        if unknown := [slot for slot in due if slot not in missing]:
            first, last = (to_iso(slot, self._zone) for slot in (unknown[0], unknown[-1]))
            raise ConfigError(
                f"history does not say whether {len(unknown)} slot(s) of {self._name!r} succeeded, "
                f"from {first} to {last}: they are older than the job, or than the records that "
                "crond_history_limit keeps. Leave those out of the range, or backfill all of its "
                "slots and not only the missing ones"
            )
        return due

    def find_newest_missing(self, slots: Slots | None) -> int | None:
        """`slots` are the job's, by which a range is taken apart."""
        newest_of_each = []
        for span in self._unsuccessful:
            if span.was_excluded:
                continue
            for slot in _walk_backwards(slots, span):
                if self._is_missing(slot, span):
                    newest_of_each.append(slot)
                    break
        return max(newest_of_each, default=None)

    def _pick(self, span: _Unsuccessful, slots: list[int]) -> Iterator[int]:
        within = slots[bisect_left(slots, span.first) : bisect_right(slots, span.last)]
        return (slot for slot in within if self._is_missing(slot, span))

    def _is_missing(self, slot: int, span: _Unsuccessful) -> bool:
        may_have_succeeded = not span.is_first_run and slot in self._forgotten_successes
        return not (may_have_succeeded or self._is_settled(slot))

    def _is_settled(self, slot: int) -> bool:
        return slot in self._succeeded or slot in self.open


def _find_forgotten_successes(stored: StoredJob) -> range:
    """The slots among which lie the successes that history no longer has."""
    if span := stored.stats.get("forgotten_successes"):
        return range(span[0], span[1] + 1)
    kept = sum(record["outcome"] == Outcome.SUCCEEDED for record in stored.history)
    # Release 0.1.0 did not note which it forgot.
    has_forgotten_any = (stored.stats.get("counts") or {}).get(Outcome.SUCCEEDED, 0) > kept
    return range(-NEVER, NEVER) if has_forgotten_any else range(0)


def _walk_backwards(slots: Slots | None, span: _Unsuccessful) -> Iterator[int]:
    slot: int | None = span.last
    while slot is not None:
        yield slot
        slot = previous_slot(slots, span.first - 1, slot) if slots else None
