"""What a task does when it can't have its lock: it waits in the queue, or it is skipped."""

import time
from typing import Any, NoReturn

from celery import states
from celery.exceptions import Ignore, TaskRevokedError

from celery_crond.adapters.eager_canvas import find_eager_canvas, stops_at_ignore
from celery_crond.locks.host import host_id
from celery_crond.locks.verdict import Judgement, JudgementSummary, Verdict
from celery_crond.runs.outcomes import Reason
from celery_crond.store.locks import find_worker
from celery_crond.store.runs import Admission
from celery_crond.store.store import Store
from celery_crond.store.waiting import wait_for_store
from celery_crond.util.times import SECOND
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.gate.headers import attempt_number
from celery_crond.worker.gate.requeue import backoff, put_back

# These are seconds. The first is longer than a keeper waits between two heartbeats.
_HEARTBEAT_WAIT = 3.0
_LONGEST_TURN_WAIT = 30.0
_LONGEST_ASSUMED_RUN = 5.0
_OVERHEAD_OF_A_RUN = 0.05


def must_wait(
    task: Any, attempt: RunAttempt | None, refusal: Judgement, registry: Store | None, waits: bool
) -> bool:
    """`waits` is what the task asked for. Raises Ignore for a copy of a message that is running."""
    request, holder = task.request, refusal.holder
    if holder is None or holder.task_id != request.id:
        return waits or bool(attempt and holder and holder.is_backfill)
    # The same task holds it: an attempt that has just sent this retry, one that died, or one that
    # still runs while the broker delivers its message again.
    is_same_attempt = holder.attempt == attempt_number(request)
    if attempt is None and is_same_attempt and _is_surely_alive(refusal, registry):
        raise Ignore  # Any state stored here would overwrite that of the real run.
    return True


def postpone_task(task: Any, attempt: RunAttempt | None) -> NoReturn:
    wait = backoff(task.request)
    if attempt and attempt.ticket.waits_its_turn:
        wait = _wait_for_turn(attempt.admission, wait)
    put_back(task, attempt, wait)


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
    eager_canvas = find_eager_canvas() if request.is_eager else None
    if not (request.chain or request.chord or eager_canvas):
        request.callbacks = None
        return {"skipped": reason.value, "lock": lock, **(refusal or {})}
    # A result would be handed to the next step as if the task had run.
    revoked = TaskRevokedError(f"skipped: {reason}")
    if eager_canvas is None:
        task.backend.mark_as_failure(
            request.id, revoked, request=request, call_errbacks=False, state=states.REVOKED
        )
    elif not stops_at_ignore(eager_canvas):
        raise revoked
    task.after_return(states.REVOKED, revoked, request.id, request.args, request.kwargs, None)
    raise Ignore


def _wait_for_turn(admission: Admission, usual_wait: float) -> float:
    """Half of the time that the runs ahead should take, so that a long line is not polled."""
    one_run = min(admission.pace / SECOND, _LONGEST_ASSUMED_RUN) + _OVERHEAD_OF_A_RUN
    if admission.ahead:
        return min(admission.ahead * one_run / 2, _LONGEST_TURN_WAIT)
    # It is next, and the holder is on average half done.
    return max(one_run / 4, min(usual_wait, 1.0))


def _is_surely_alive(refusal: Judgement, registry: Store | None) -> bool:
    """A marker outlives its worker, so the proof is a further heartbeat."""
    holder = refusal.holder
    if refusal.verdict is not Verdict.ALIVE or holder is None:
        return False
    if holder.host_id == host_id() or registry is None:
        return True

    def last_heartbeat() -> int:
        return wait_for_store(lambda: find_worker(registry, holder.worker, holder.host_ttl)).seen

    first, deadline = last_heartbeat(), time.monotonic() + _HEARTBEAT_WAIT
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if last_heartbeat() > first:
            return True
    return False
