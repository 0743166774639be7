"""Reads the store for those who want to know what happened."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from redis.exceptions import ResponseError

from celery_crond.runs.outcomes import Outcome
from celery_crond.runs.states import RunState
from celery_crond.schedule.progress import JobState
from celery_crond.store.connection import StoreConnection
from celery_crond.store.records import (
    BeatRecord,
    Group,
    JobStats,
    Marker,
    Pause,
    RunRecord,
    TimingEdit,
    read_pause,
    read_record,
    read_state,
)
from celery_crond.store.scan import pairs, scan
from celery_crond.store.store import Store
from celery_crond.util.batches import batches
from celery_crond.util.times import NEVER

# Keeps one script's reply, and so its time, small.
_RUNS_PER_CALL = 2000
_JOBS_PER_CALL = 200


class Overview(NamedTuple):
    now: int
    polled_at: int | None
    beats: list[BeatRecord]
    recent: list[str]
    # None until a beat has used the store.
    epoch: str | None
    # How many added jobs the store has lost, and when, until an operator acknowledges that.
    added_lost: int
    added_lost_at: int | None
    # How often it was found to have lost data, and when last.
    resets: int
    reset_at: int | None


class StoredJob(NamedTuple):
    """All that the store has about a job. Runs are newest first."""

    name: str
    state: JobState | None
    spec: str
    pause: Pause | None
    stats: JobStats
    edit: TimingEdit | None
    open: list[RunRecord]
    history: list[RunRecord]
    # By a live beat's configuration.
    is_declared: bool
    open_count: int
    # Those that history has had to let go, by slot.
    older_failures: list[RunRecord]
    group: Group | None
    # Why its source's entry can't be used.
    broken: str | None
    # For a crontab line, the name under which its version in force runs.
    name_in_force: str | None

    @property
    def running(self) -> list[RunRecord]:
        return [run for run in self.open if run.get("state") == RunState.RUNNING]

    @property
    def is_paused(self) -> bool:
        return self.pause is not None and self.pause.resumed is None


class RunSnapshot(NamedTuple):
    # None if the run is neither open nor in history.
    record: RunRecord | None
    # The end of a command's output so far, and how many characters that has in all.
    output: str
    output_size: int


class StoredLock(NamedTuple):
    name: str
    value: str
    fence: int
    expires: int | None


def read_overview(store: Store, recent: int = 0) -> Overview:
    reply = store.run("admin/overview", recent=recent)
    for beat in reply["beats"]:
        # A beat of release 0.1.0 names its schedule's version by its roster alone.
        beat.setdefault("version", beat["roster"])
    return Overview(
        now=reply["now"],
        polled_at=reply.get("polled_at"),
        beats=list(reply["beats"]),
        recent=list(reply["recent"]),
        epoch=reply.get("epoch"),
        added_lost=reply.get("added_lost", 0),
        added_lost_at=reply.get("added_lost_at"),
        resets=reply.get("resets", 0),
        reset_at=reply.get("reset_at"),
    )


def read_jobs(
    store: Store,
    names: Iterable[str],
    runs: int,
    *,
    open_runs: int | None = None,
    brief: bool = False,
    failures_since: int | None = None,
) -> Iterator[StoredJob]:
    """With each job's newest `runs`, and as many open ones unless `open_runs` says otherwise.

    If `brief`, those may have no more than their outcomes and errors, and the `older_failures` are
    left out unless `failures_since` names the slot to which they are to go back.
    """
    size = max(min(_RUNS_PER_CALL // runs, _JOBS_PER_CALL), 1)
    depth = {"runs": runs, "open_runs": open_runs, "failures_since": failures_since}
    for batch in batches(names, size):
        while batch:  # A reply may stop short.
            rows = store.run("admin/inspect", jobs=batch, brief=brief, **depth)
            yield from map(_read_job, batch, rows)
            batch = batch[len(rows) :]


def _read_job(name: str, row: Sequence[Any]) -> StoredJob:
    state, spec, pause, stats, edit, open_runs, history, is_declared, open_count = row[:9]
    failures, owner, broken, name_in_force = row[9:]
    return StoredJob(
        name=name,
        state=read_state(state) if state else None,
        spec=spec or "",
        pause=read_pause(pause) if pause else None,
        stats=read_record(stats),
        edit=read_record(edit) or None,
        open=[read_record(run) | {"key": key} for key, run in pairs(open_runs)],
        history=_read_entries(history),
        is_declared=is_declared,
        open_count=open_count,
        older_failures=_read_entries(failures),
        group=Group.from_key(owner) if owner else None,
        broken=broken or None,
        name_in_force=name_in_force or None,
    )


def _read_entries(texts: Iterable[str]) -> list[RunRecord]:
    return [record for record in map(read_record, texts) if "key" in record]


def read_run(store: Store, job: str, key: str, token: str | None = None) -> RunSnapshot:
    """With the output that the attempt with this token has shown, or else the run's last."""
    reply = store.run("admin/follow", job=job, key=key, token=token)
    record = reply.get("run") or reply.get("record")
    if record:
        record["key"] = key
    return RunSnapshot(record, reply["text"], reply["size"])


def read_open_keys(store: Store, job: str) -> list[str]:
    """Of all of the job's open runs, the oldest slot first."""
    slots = scan(store, f"open:{job}", is_set=True).values
    return sorted(slots, key=lambda key: float(slots[key]))


def read_last_failures(store: Store) -> dict[str, int]:
    """When each job that has ever failed last did. NEVER if an earlier release recorded that."""
    names = [f'"{outcome}":' for outcome in Outcome if outcome.is_failure]
    found = scan(store, "stats", containing=names).values
    return {job: read_record(text).get("failed_at", NEVER) for job, text in found.items()}


def read_pauses(store: Store) -> dict[str, str]:
    return scan(store, "paused").values


def read_broken_names(store: Store) -> set[str]:
    return set(scan(store, "broken").values)


def read_states(store: Store) -> dict[str, str]:
    return scan(store, "jobs").values


def find_added_jobs(store: Store, mentions: Sequence[str]) -> set[str]:
    """Those whose stored entry has one of these texts in it."""
    return set(scan(store, "specs", containing=mentions).values)


def read_running_since(store: Store) -> dict[str, int]:
    """For each job that has a run going on, when the oldest of those started."""
    found: dict[str, int] = {}
    running = scan(store, "runs", containing=[f'"state":"{RunState.RUNNING}"'])
    for field, text in running.values.items():
        job, started = field.partition(" ")[2], read_record(text).get("started", running.now)
        found[job] = min(started, found.get(job, started))
    return found


def read_declared_names(store: Store) -> set[str]:
    """Of the jobs that the configuration of some live beat declares."""
    rosters = {beat["roster"] for beat in read_overview(store).beats if beat["live"]}
    return {name for roster in rosters for name in scan(store, f"declared:{roster}").values}


def read_locks(store: Store) -> list[StoredLock]:
    found, now = scan(store, "locks")
    locks = []
    for name, text in sorted(found.items()):
        with suppress(ValueError):
            expires, fence, value = text.split(" ", 2)
            if int(expires) > now:
                ends = None if int(expires) == NEVER else int(expires)
                locks.append(StoredLock(name, value, int(fence), ends))
    return locks


def read_markers(store: Store) -> list[Marker]:
    found, now = scan(store, "hosts")
    return [marker for marker in map(read_record, found.values()) if marker.get("expires", 0) > now]


def read_eviction_policy(connection: StoreConnection) -> str | None:
    """None if the server won't say."""

    def ask(client: Any) -> str | None:
        try:
            info = client.info("memory")
        except ResponseError:
            return None
        # A cluster may answer for each node.
        info = info if "maxmemory_policy" in info else next(iter(info.values()), {})
        return info.get("maxmemory_policy") if isinstance(info, dict) else None

    return connection.use(ask)
