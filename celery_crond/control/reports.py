"""What the methods of `Control` return: plain dicts that can be written as JSON.

A time is ISO 8601 text, in the job's zone or else in UTC. A span is seconds.
"""

from typing import Literal, NotRequired, TypedDict

from celery_crond.locks.verdict import JudgementSummary
from celery_crond.runs.ending import HolderSummary
from celery_crond.schedule.job import JobKind
from celery_crond.schedule.spec import CatchUp

JobStatus = Literal[
    "paused",
    "broken",
    "undeclared",
    "running",
    "standby",
    "replaced",
    "overdue",
    "disabled",
    "new",
    "done",
    "scheduled",
]
Action = Literal["pause", "resume", "trigger", "rerun", "backfill", "stop", "unlock", "change"]
ImportResult = Literal["added", "changed", "placed", "unchanged", "obsolete", "refused"]


class AttemptReport(TypedDict):
    # The values of `Outcome` and `Reason`.
    outcome: str
    reason: str | None
    started_at: str | None
    ended_at: str | None
    host: str | None
    pid: int | None
    error: str | None
    traceback: str | None
    exit_code: int | None
    signal: str | None
    output: str | None


class RunReport(AttemptReport):
    """One run, with its last attempt's details, or a range of `slots` that were not sent."""

    job: str
    # Names the record among those of its job.
    key: str
    slot: str
    last_slot: str
    slots: int
    id: str | None
    # The value of a `Cause`.
    cause: str
    sent_at: str | None
    # From the slot to the start.
    delay: float | None
    duration: float | None
    retries: int
    # Oldest first, the last one included.
    attempts: list[AttemptReport]
    # Who asked, for a run that was stopped.
    by: str | None
    # Of a run that was skipped because its lock was busy.
    verdict: str | None
    holder: HolderSummary | None


class SentRun(TypedDict):
    job: str
    slot: str
    # None in a dry run, and if it stands for the runs of several hosts.
    id: str | None
    # Only for a job with `each_host`: those that it is for.
    hosts: NotRequired[list[str]]


class StopReport(TypedDict):
    stopping: list[SentRun]
    dropped: int
    # These run on workers of release 0.1.0.
    cannot_stop: list[SentRun]


class SyncReport(TypedDict):
    """Each is a list of names."""

    added: list[str]
    changed: list[str]
    removed: list[str]


class ChannelReport(TypedDict):
    """A channel, or an address of a `MAILTO` for which mail is waiting."""

    name: str
    # Such as "Slack", or "MAILTO". None if its URL can't be used.
    service: str | None
    # How many messages. None in a test, which does not ask the store.
    waiting: int | None
    # Why the last try failed.
    error: str | None


class ImportedJob(TypedDict):
    job: str
    result: ImportResult
    detail: str | None


class HourReport(TypedDict):
    # Its start.
    hour: str
    counts: dict[str, int]


class PauseReport(TypedDict):
    since: str
    note: str
    by: str


class VersionReport(TypedDict):
    """One version of a crontab line."""

    job: str
    # A digest of the line, its options and the settings above it.
    version: str
    in_force: bool
    # The beats and workers that have it, each as "HOST pid PID".
    hosts: list[str]
    # Its file and its number, if this app's own crontabs have it.
    line: str | None


class JobSummary(TypedDict):
    name: str
    kind: JobKind | None
    # Of a shell job, with secrets masked.
    command: str | None
    # "config", "added", or the name of a source. "store" is a job that the store knows, and that
    # this app neither declares nor can read there.
    source: str
    # The one that `Control.sync` keeps it in.
    group: str | None
    # The entry's own `description`.
    about: str | None
    tags: list[str]
    enabled: bool
    # As it is written, and in words.
    schedule: str | None
    description: str | None
    timezone: str
    next: str | None
    state: JobStatus
    overdue: bool
    pause: PauseReport | None
    # Why its entry can't be used.
    problem: str | None
    # The last ten outcomes, oldest first.
    recent: list[str]
    # All of its slots so far, by outcome.
    counts: dict[str, int]
    open_runs: int
    skipped_in_a_row: int
    last_success: str | None
    # Set from a run that failed, timed out or was lost, until one succeeds.
    failing_since: str | None
    # Empty unless hosts disagree on its crontab line. The one in force is first.
    versions: list[VersionReport]


class JobDefinition(TypedDict, total=False):
    """It has the keys that apply. Secrets are masked, and `env` has only the names."""

    task: str
    arguments: str
    shell: str
    user: str
    cwd: str
    output: str
    env: list[str]
    call: str
    timeout: float
    lock: bool
    retries: int
    retry_delay: float
    queue: str
    each_host: bool
    # Its file and its number, for a crontab line.
    line: str
    exclude: list[str]
    catch_up: CatchUp
    notify: list[str]
    ping: bool
    mail_to: list[str]
    catch_up_window: float
    catch_up_limit: int
    jitter_delay: float


class TimingEditReport(TypedDict):
    at: str
    old: str
    new: str


class ActionReport(TypedDict):
    at: str
    by: str
    # The value of an `Action`.
    action: str
    # None for a lock that is no job's.
    job: str | None
    detail: str | None


class LockReport(JudgementSummary):
    name: str
    fence: int
    expires: str | None


class ReleasedLock(JudgementSummary):
    lock: str


class JobDetails(JobSummary):
    definition: JobDefinition | None
    checkpoint: str | None
    last_edit: TimingEditReport | None
    # Newest first.
    actions: list[ActionReport]
    lock: LockReport | None
    # With `each_host`, those that would run a slot now.
    hosts: list[str] | None
    runs: list[RunReport]
    # Those of the last seven days in which something ended, oldest first.
    hours: list[HourReport]


class ComingSlot(TypedDict):
    slot: str
    utc: str
    # Such as "+01:00 to +02:00", if the clock changes before this slot.
    clock_change: str | None


class SlotRange(TypedDict):
    slot: str
    last_slot: str
    slots: int
    reason: str


class OutageForecast(TypedDict):
    catch_up: CatchUp
    send: list[str]
    skip: list[SlotRange]
    next: str | None


class ProcessReport(TypedDict):
    host: str
    pid: int
    seen: str


class BeatReport(ProcessReport):
    jobs: int
    # A digest, which is the same for beats that agree on the schedule.
    schedule: str


class WorkerWithoutGate(TypedDict):
    name: str
    problem: str | None


class HostsReport(TypedDict):
    beats: list[BeatReport]
    hosts: list[ProcessReport]
    # None if the broker can't be reached.
    without_gate: list[WorkerWithoutGate] | None


class Problem(TypedDict):
    level: Literal["error", "warning"]
    code: str
    message: str


class HealthReport(TypedDict):
    ok: bool
    problems: list[Problem]


class CheckReport(HealthReport):
    jobs: int


def error_of(code: str, message: str) -> Problem:
    return {"level": "error", "code": code, "message": message}


def warning_of(code: str, message: str) -> Problem:
    return {"level": "warning", "code": code, "message": message}
