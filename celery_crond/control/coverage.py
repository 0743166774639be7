"""What a job's history says of each of its slots, for `rerun` and `backfill --missing`."""

from collections.abc import Iterator, Sequence

from celery_crond.control.inventory import Inventory
from celery_crond.errors import ConfigError
from celery_crond.runs.outcomes import Outcome
from celery_crond.runs.ticket import slot_of_key
from celery_crond.schedule.planner import previous_slot
from celery_crond.schedule.slots import Slots
from celery_crond.settings import LONGEST_HISTORY
from celery_crond.store.reading import read_open_keys
from celery_crond.util.times import NEVER, to_iso


class Coverage:
    def __init__(self, inventory: Inventory, name: str) -> None:
        # Open runs first: one that ends between the two readings is then found in history.
        self.open = set(map(slot_of_key, read_open_keys(inventory.store, name)))
        known = inventory.find(name, LONGEST_HISTORY, open_runs=1)
        stored, self._name, self._zone = known.stored, name, known.zone
        self.open.update(slot_of_key(run["key"]) for run in stored.open)  # One may be new.
        # Later slots are still for a beat to send.
        self._checkpoint = stored.state.checkpoint if stored.state else NEVER
        self._succeeded: set[int] = set()
        self._unsuccessful: set[int] = set()
        self._gaps: list[tuple[int, int]] = []
        for record in (*stored.history, *stored.older_failures):
            slot = slot_of_key(record["key"])
            if record["outcome"] == Outcome.SUCCEEDED or record.get("has_succeeded_since"):
                self._succeeded.add(slot)
            elif record.get("last", slot) > slot:
                self._gaps.append((slot, record["last"]))
            else:
                self._unsuccessful.add(slot)

    def has_record(self, slot: int) -> bool:
        """Of a run of that very slot."""
        return slot in self._succeeded or slot in self._unsuccessful or slot in self.open

    def find_missing(self, slots: Sequence[int]) -> list[int]:
        """Those that did not succeed. Raises ConfigError if that can't be told of one."""
        due = [slot for slot in slots if slot <= self._checkpoint]
        unknown = [slot for slot in due if not (self.has_record(slot) or self._is_in_gap(slot))]
        if unknown:
            newest = to_iso(unknown[-1], self._zone)
            raise ConfigError(
                f"the history of {self._name!r} does not say whether {len(unknown)} of these slots "
                f"succeeded, the last at {newest}; begin after that, or backfill without --missing"
            )
        return [slot for slot in due if self._needs_a_run(slot)]

    def find_newest_missing(self, slots: Slots | None) -> int | None:
        """`slots` are the job's, by which a range that was passed over is taken apart."""
        candidates = list(filter(self._needs_a_run, self._unsuccessful))
        for first, last in self._gaps:
            backwards = _walk_backwards(slots, first, last) if slots else iter([last])
            if (slot := next(filter(self._needs_a_run, backwards), None)) is not None:
                candidates.append(slot)
        return max(candidates, default=None)

    def _needs_a_run(self, slot: int) -> bool:
        return slot not in self._succeeded and slot not in self.open

    def _is_in_gap(self, slot: int) -> bool:
        return any(first <= slot <= last for first, last in self._gaps)


def _walk_backwards(slots: Slots, first: int, last: int) -> Iterator[int]:
    slot: int | None = last
    while slot is not None:
        yield slot
        slot = previous_slot(slots, first - 1, slot)
