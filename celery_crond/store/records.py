"""The texts in which the store keeps a job's state, its spec and its pause."""

import json
from typing import Any, NamedTuple

from celery_crond.schedule.progress import JobState
from celery_crond.schedule.timing import TimingKind, read_timing
from celery_crond.util.times import NEVER

_KINDS = {
    TimingKind.CRON,
    TimingKind.CELERY_CRONTAB,
    TimingKind.EVERY,
    TimingKind.RELATIVE,
    TimingKind.ONCE,
    TimingKind.REBOOT,
}


class StoredSpec(NamedTuple):
    """A job that was added at run time."""

    since: int
    entry: Any


class Pause(NamedTuple):
    since: int = 0
    resumed: int | None = None
    note: str = ""
    by: str = ""

    @property
    def until(self) -> int:
        return NEVER if self.resumed is None else self.resumed


def write_state(state: JobState) -> str:
    text = f"{state.checkpoint} {state.next} {state.anchor} {state.timing}"
    if not state.pending:
        return text
    return f"{text}\t{state.claimed_until}\t{' '.join(map(str, state.pending))}"


def read_state(text: str, trusted_timing: str | None = None) -> JobState | None:
    """None for a missing or damaged state."""
    try:
        settled, *in_hand = text.split("\t")
        checkpoint, upcoming, anchor, timing = settled.split(" ", 3)
        claimed_until, slots = in_hand or ("0", "")
        pending = tuple(map(int, slots.split()))
        state = JobState(
            int(checkpoint), int(upcoming), int(anchor), timing, pending, int(claimed_until)
        )
        if timing != trusted_timing:
            stored = read_timing(timing)
            if stored.kind in _KINDS:
                stored.slots(state.anchor).after(state.checkpoint)
            elif stored.kind not in (TimingKind.TRIGGER, TimingKind.IS_DUE):
                return None
    except (ValueError, ArithmeticError, LookupError, OSError):
        return None
    return state if abs(state.checkpoint) < NEVER and abs(state.anchor) < NEVER else None


def spec_stamp(text: str) -> str:
    """The part of a spec that changes when its timing does."""
    return text[: text.find("\t") + 1]


def read_spec(text: str) -> StoredSpec:
    """Raises ValueError if it is damaged."""
    stamp, _, entry = text.partition("\t")
    return StoredSpec(int(stamp.partition(" ")[0]), json.loads(entry))


def read_pause(text: str) -> Pause:
    """A damaged pause is still a pause."""
    record = read_record(text)
    return Pause(**{name: record[name] for name in Pause._fields if name in record})


def read_record(text: str | bool) -> dict[str, Any]:
    try:
        record = json.loads(text) if isinstance(text, str) else None
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
