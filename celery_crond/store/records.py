"""The records that the store keeps, and the texts in which it keeps them."""

import json
from typing import Any, NamedTuple, NotRequired, Required, TypedDict

from celery_crond.runs.ending import HolderSummary
from celery_crond.schedule.progress import JobState
from celery_crond.schedule.timing import TimingKind, read_timing
from celery_crond.util.times import HOUR, NEVER

# The timings whose slots any process can work out from their text.
_SELF_CONTAINED_KINDS = {
    TimingKind.CRON,
    TimingKind.CELERY_CRONTAB,
    TimingKind.EVERY,
    TimingKind.RELATIVE,
    TimingKind.RRULE,
    TimingKind.SOLAR,
    TimingKind.ONCE,
    TimingKind.REBOOT,
    TimingKind.NO_SLOT,
}


class StoredSpec(NamedTuple):
    """A job that was added at run time."""

    since: int
    entry: Any


class Group(NamedTuple):
    """Added jobs that are kept in step with a table: by `Control.sync`, or from a source."""

    name: str
    is_source: bool = False

    @property
    def key(self) -> str:
        return f"source:{self.name}" if self.is_source else f"sync:{self.name}"

    @classmethod
    def from_key(cls, key: str) -> "Group":
        kind, _, name = key.partition(":")
        return cls(name, kind == "source")


class SourceRecord(TypedDict, total=False):
    # When a beat last found its jobs to be up to date.
    read_at: int
    # While it can't be used.
    error: str
    host: str
    failing_since: int
    # Of entries that could not be stored, not even as broken jobs.
    problems: list[str]


class Pause(NamedTuple):
    since: int = 0
    resumed: int | None = None
    note: str = ""
    by: str = ""

    @property
    def until(self) -> int:
        return NEVER if self.resumed is None else self.resumed


class AttemptRecord(TypedDict, total=False):
    """How one attempt of a run went."""

    outcome: str
    reason: str | None
    started: int
    ended: int
    host: str
    pid: int
    error: str
    traceback: str
    exit_code: int
    signal: str
    output: str


class RunRecord(AttemptRecord, total=False):
    """An open run, which has `state`, or an entry of a job's history, which has `outcome`."""

    key: Required[str]
    state: str
    # Of a range of slots that were not sent.
    last: int
    slots: int
    sent: int
    due: int
    duration: int
    # The task's own.
    retries: int
    # The newest of its earlier attempts, and how many there were in all.
    attempts: list[AttemptRecord]
    attempted: int
    verdict: str
    holder: HolderSummary
    by: str
    # Of an old failure, when the record of a later success of its slot is gone.
    has_succeeded_since: bool
    # Of runs that were closed before they had started. They may share the record.
    is_dropped: bool
    # The store had forgotten it, so its times are those at which a worker told of it.
    is_recalled: bool
    # Of an open run.
    token: str
    worker: str
    attempt: int
    parked_at: int
    lock: str


class FailingRecord(TypedDict):
    since: int
    # The newest slot that has failed, by host. The host is "" unless the job has `each_host`.
    slots: dict[str, int]


class JobStats(TypedDict, total=False):
    """What outlasts a job's history. The scripts keep more in it, for themselves."""

    counts: dict[str, int]
    # By outcome, as `read_hourly_counts` takes them.
    hours: dict[str, str]
    # The first and the last slot of the successes that have left history.
    forgotten_successes: list[int]
    succeeded_at: int
    failed_at: int
    failing: FailingRecord
    busy_streak: int


class ActionRecord(TypedDict, total=False):
    """Something that was done to a job or to a lock."""

    action: Required[str]
    by: Required[str]
    at: int
    job: str
    detail: str


class TimingEdit(TypedDict):
    at: int
    old: str
    new: str


class BeatRecord(TypedDict):
    host: str
    pid: int
    seen: int
    live: bool
    # The id of its schedule's index, and a digest of that schedule's timings.
    roster: str
    version: str
    jobs: int
    # Set once it has polled.
    ready: NotRequired[bool]
    # Of its crontabs, if it has any: a digest of their lines, and why it refuses an edit.
    edition: NotRequired[str]
    refusal: NotRequired[str]


class WorkerRecord(TypedDict):
    """A worker as it last checked in."""

    host: str
    pid: int
    seen: int
    # For how long it has served each.
    queues: dict[str, int]
    # As a beat's.
    edition: NotRequired[str]
    refusal: NotRequired[str]


class Marker(TypedDict):
    """A worker in the host registry."""

    host: str
    pid: int
    seen: int
    expires: int


def write_state(state: JobState) -> str:
    text = f"{state.checkpoint} {state.next} {state.anchor} {state.timing}"
    if not state.pending:
        return text
    return f"{text}\t{state.claimed_until}\t{' '.join(map(str, state.pending))}"


def read_state(text: str, trusted_timing: str | None = None) -> JobState | None:
    """None for a missing or damaged state."""
    try:
        settled, *claimed = text.split("\t")
        checkpoint, upcoming, anchor, timing = settled.split(" ", 3)
        claimed_until, slots = claimed or ("0", "")
        pending = tuple(map(int, slots.split()))
        state = JobState(
            int(checkpoint), int(upcoming), int(anchor), timing, pending, int(claimed_until)
        )
        if timing != trusted_timing:
            stored = read_timing(timing)
            if stored.kind in _SELF_CONTAINED_KINDS:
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


def read_hourly_counts(text: str) -> dict[int, int]:
    """By the start of each hour that has a count."""
    newest_hour, _, counts = text.partition(" ")
    return {
        (int(newest_hour) - age) * HOUR: int(count)
        for age, count in enumerate(counts.split(","))
        if count
    }


def read_record(text: str | bool) -> Any:
    """A JSON object. One that is missing or damaged reads as empty."""
    try:
        record = json.loads(text) if isinstance(text, str) else None
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
