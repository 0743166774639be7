"""Why a job's runs are not starting, if they are not."""

from enum import StrEnum
from typing import NamedTuple

from celery_crond.control.inventory import KnownJob
from celery_crond.runs.outcomes import Reason
from celery_crond.runs.states import RunState
from celery_crond.store.reading import StoredJob
from celery_crond.store.records import RunRecord
from celery_crond.util.times import SECOND, format_duration


class HoldupKind(StrEnum):
    """The values are the codes of `health`."""

    OVERDUE = "job_overdue"
    WAITING = "job_waiting"
    CLOCK_SET_BACK = "clock_set_back"


class Holdup(NamedTuple):
    kind: HoldupKind
    # It follows the job's name.
    explanation: str


def find_holdup(known: KnownJob, now: int, patience: int) -> Holdup | None:
    stored, span = known.stored, format_duration(patience)
    if stored.state and (ahead := stored.state.checkpoint - now) > patience:
        ahead_text = format_duration(ahead - ahead % SECOND)
        cause = f"has run up to a slot that is {ahead_text} ahead: the store's clock was set back"
        return Holdup(HoldupKind.CLOCK_SET_BACK, f"{cause}, and nothing runs until then")
    if _waited_for_beat_or_worker(known, now) > patience:
        return Holdup(HoldupKind.OVERDUE, f"has a slot that has not started in over {span}")
    if waiting := _find_stuck_in_line(stored, now - patience):
        cause = f"has runs that wait, and none has started in over {span}"
        return Holdup(HoldupKind.WAITING, f"{cause}: {_explain_wait(stored, waiting)}")
    return None


def _waited_for_beat_or_worker(known: KnownJob, now: int) -> int:
    stored, delay = known.stored, known.job.policy.delay if known.job else 0
    sent_runs = (run for run in stored.open if run.get("state") == RunState.SENT)
    waits = [now - run.get("due", run["sent"]) for run in sent_runs]
    # A retry that is due has waited for a beat since then.
    waits += [now - run["due"] for run in stored.open if _is_parked(run) and "due" in run]
    if stored.state and not stored.state.follows_is_due:
        oldest_unsent = min((stored.state.next, *stored.state.pending))
        resumed_at = (stored.pause and stored.pause.resumed) or 0
        waits.append(now - max(oldest_unsent + delay, resumed_at))
    return max(waits, default=0)


def _find_stuck_in_line(stored: StoredJob, since: int) -> RunRecord | None:
    """The oldest run that has waited since then, unless the line has moved meanwhile."""
    running = [run for run in stored.open if run.get("state") == RunState.RUNNING]
    has_started = any(run["started"] > since for run in running)
    has_ended = any(
        "started" in run and run.get("ended", 0) > since
        for run in stored.history
        if run["outcome"] != "skipped"
    )
    if has_started or has_ended:
        return None
    for run in reversed(stored.open):
        is_in_line = _is_parked(run) and "due" not in run
        is_waiting = is_in_line or run.get("state") == RunState.REQUEUED
        if is_waiting and run.get("parked_at", run["sent"]) < since:
            return run
    return None


def _explain_wait(stored: StoredJob, waiting: RunRecord) -> str:
    if any(run.get("state") == RunState.RUNNING for run in stored.open):
        return "an earlier run is still running"
    if waiting.get("reason") == Reason.JOB_UNKNOWN:
        return "no worker declares the job"
    if lock := waiting.get("lock"):
        return f"the lock {lock!r} is held"
    return "their lock is held, or no beat is sending them"


def _is_parked(run: RunRecord) -> bool:
    return run.get("state") == RunState.PARKED
