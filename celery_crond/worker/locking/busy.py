"""What a task does when it can't have its lock, or is stopped: it ends without having failed."""

import time
from typing import Any, NoReturn

from celery import states
from celery.exceptions import Ignore, TaskRevokedError

from celery_crond.adapters.eager_canvas import find_eager_canvas, stops_at_ignore
from celery_crond.locks.host import host_id
from celery_crond.locks.verdict import Judgement, JudgementSummary, Verdict
from celery_crond.runs.outcomes import Reason
from celery_crond.store.locks import find_worker
from celery_crond.store.store import Store
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.gate.headers import attempt_number

# In seconds. It is longer than a keeper waits between two heartbeats.
_HEARTBEAT_WAIT = 3.0


def is_copy_of_holder(task: Any, refusal: Judgement, registry: Store | None) -> bool:
    """Whether the broker has delivered a message again whose first delivery still runs."""
    request, holder = task.request, refusal.holder
    if holder is None or (holder.task_id, holder.attempt) != (request.id, attempt_number(request)):
        return False
    return _is_surely_alive(refusal, registry)


def skip_task(
    task: Any,
    attempt: RunAttempt | None,
    lock: str,
    reason: Reason,
    refusal: JudgementSummary | None = None,
) -> dict[str, object]:
    """Returns the task's result, or raises if a chain or a chord must not go on."""
    request = task.request
    if attempt:
        attempt.note_skip(reason, refusal)
    if request.chain or request.chord or (request.is_eager and find_eager_canvas()):
        # A result would be handed to the next step as if the task had run.
        _end_as_revoked(task, f"skipped: {reason}")
    request.callbacks = None
    return {"skipped": reason.value, "lock": lock, **(refusal or {})}


def end_stopped_task(task: Any, attempt: RunAttempt | None, reason: Reason) -> NoReturn:
    """It has not failed, so nothing retries it and no errback is sent."""
    if attempt:
        attempt.note_stopped(reason)
    _end_as_revoked(task, "stopped")


def _end_as_revoked(task: Any, why: str) -> NoReturn:
    request, revoked = task.request, TaskRevokedError(why)
    eager_canvas = find_eager_canvas() if request.is_eager else None
    if eager_canvas is None:
        task.backend.mark_as_failure(
            request.id, revoked, request=request, call_errbacks=False, state=states.REVOKED
        )
    elif not stops_at_ignore(eager_canvas):
        raise revoked
    task.after_return(states.REVOKED, revoked, request.id, request.args, request.kwargs, None)
    raise Ignore


def _is_surely_alive(refusal: Judgement, registry: Store | None) -> bool:
    """A marker outlives its worker, so the proof is a further heartbeat."""
    holder = refusal.holder
    if refusal.verdict is not Verdict.ALIVE or holder is None:
        return False
    if holder.host_id == host_id() or registry is None:
        return True

    def last_heartbeat() -> int:
        return find_worker(registry, holder.worker, holder.host_ttl).seen

    first, deadline = last_heartbeat(), time.monotonic() + _HEARTBEAT_WAIT
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if last_heartbeat() > first:
            return True
    return False
