"""Why a job's runs are not starting, if they are not."""

from enum import StrEnum
from typing import NamedTuple

from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import RunState
from celery_crond.sources.known_jobs import KnownJob
from celery_crond.store.reading import StoredJob
from celery_crond.store.records import RunRecord
from celery_crond.util.times import MINUTE, format_duration, whole_seconds

# By default, how long a slot may wait, and at how many skips in a row a job counts as starved.
OVERDUE = MINUTE
MOST_SKIPS = 5


class HoldupKind(StrEnum):
    """The values are the codes of `health`."""

    OVERDUE = "job_overdue"
    WAITING = "job_waiting"
    CLOCK_SET_BACK = "clock_set_back"
    NO_HOST = "no_host"


class Holdup(NamedTuple):
    kind: HoldupKind
    # It follows the job's name.
    explanation: str


def find_holdup(known: KnownJob, now: int, patience: int) -> Holdup | None:
    stored, span = known.stored, format_duration(patience)
    if stored.state and (ahead := stored.state.checkpoint - now) > patience:
        ahead_text = format_duration(whole_seconds(ahead))
        cause = f"has run up to a slot that is {ahead_text} ahead: the store's clock was set back"
        return Holdup(HoldupKind.CLOCK_SET_BACK, f"{cause}, and nothing runs until then")
    if _waited_for_beat_or_worker(known, now) > patience:
        return Holdup(HoldupKind.OVERDUE, f"has a slot that has not started in over {span}")
    if stored.history and stored.history[0].get("reason") == Reason.NO_HOST and not stored.open:
        return Holdup(HoldupKind.NO_HOST, "had no host for its last slot")
    if _has_line_stood_still(stored, now - patience):
        cause = f"has runs that wait, and none has started in over {span}"
        return Holdup(HoldupKind.WAITING, f"{cause}: {_explain_wait(stored)}")
    return None


def _waited_for_beat_or_worker(known: KnownJob, now: int) -> int:
    stored, delay = known.stored, known.policy.delay
    sent_runs = (run for run in stored.open if run.get("state") == RunState.SENT)
    waits = [now - run.get("due", run["sent"]) for run in sent_runs]
    # A retry that is due has waited for a beat since then.
    waits += [now - run["due"] for run in stored.open if _is_parked(run) and "due" in run]
    is_scheduled = known.is_enabled and not known.is_broken
    if is_scheduled and stored.state and not stored.state.follows_is_due:
        oldest_unsent = min((stored.state.next, *stored.state.pending))
        resumed_at = (stored.pause and stored.pause.resumed) or 0
        waits.append(now - max(oldest_unsent + delay, resumed_at))
    return max(waits, default=0)


def _has_line_stood_still(stored: StoredJob, since: int) -> bool:
    """Whether a run has waited since then, and no other has started or ended meanwhile."""
    waiting = filter(_is_waiting, stored.open)
    if not any(run.get("parked_at", run["sent"]) < since for run in waiting):
        return False
    starts = [run["started"] for run in stored.running]
    real_runs = (run for run in stored.history if run["outcome"] != Outcome.SKIPPED)
    ends = [run.get("ended", 0) for run in real_runs if "started" in run]
    return max([*starts, *ends], default=0) <= since


def _explain_wait(stored: StoredJob) -> str:
    if stored.running:
        return "an earlier run is still running"
    if any(run.get("reason") == Reason.JOB_UNKNOWN for run in stored.open):
        return "no worker declares the job"
    if lock := next((run["lock"] for run in stored.open if "lock" in run), None):
        return f"the lock {lock!r} is held"
    return "their lock is held, or no beat is sending them"


def _is_waiting(run: RunRecord) -> bool:
    """For its turn or its lock, and not for the time of a retry."""
    return (_is_parked(run) and "due" not in run) or run.get("state") == RunState.REQUEUED


def _is_parked(run: RunRecord) -> bool:
    return run.get("state") == RunState.PARKED
