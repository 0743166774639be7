"""Runs a task's body under its lock, and decides what becomes of the task when the lock is busy."""

import logging
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import celery
from celery import states
from celery.exceptions import Ignore, TaskRevokedError

from celery_crond.errors import LockBusy, StoreError
from celery_crond.locks.host import host_id
from celery_crond.locks.verdict import Judgement, Verdict
from celery_crond.schedule.lock_options import LockOptions
from celery_crond.store import runs
from celery_crond.store.locks import find_worker
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND
from celery_crond.worker.gate.attempt import RunAttempt, active_attempt
from celery_crond.worker.gate.headers import attempt_number
from celery_crond.worker.gate.requeue import backoff, requeue, wait_for_store
from celery_crond.worker.locking.acquisition import LockAcquisition

BACKFILL = "backfill"
_LONGEST_TURN_WAIT = 30.0
# Longer than a keeper waits between two heartbeats.
_HEARTBEAT_WAIT = 3.0


def run_directly(name: str, options: LockOptions, app: Any, body: Callable[[], Any]) -> Any:
    """For a call that no message stands behind: there is nothing to requeue."""
    holding = LockAcquisition(name, options, app, None, blocks=options.on_busy == "wait")
    try:
        with holding:
            return body()
    except LockBusy as busy:
        if holding.refusal is None or options.on_busy != "skip":
            raise
        return {"skipped": "lock_busy", **busy.details}


def run_exclusively(task: Any, name: str, options: LockOptions, body: Callable[[], Any]) -> Any:
    request, attempt = task.request, active_attempt.get()
    attempt = attempt if attempt and attempt.task_id == request.id else None
    waits = options.on_busy == "wait" or bool(attempt and attempt.ticket.waits)
    if attempt and attempt.admission.ahead:
        _postpone(task, attempt)
    if attempt and _is_droppable(attempt, options) and _due(attempt) < attempt.admission.ended_at:
        return _skip(task, attempt, "piled_up", {"lock": name})

    holding = LockAcquisition(
        name,
        options,
        task.app,
        request.id,
        blocks=waits and request.is_eager,
        attempt=attempt_number(request),
        is_backfill=bool(attempt and attempt.ticket.manual.startswith(BACKFILL)),
    )
    # Another locker's error may never heal, so only the store is waited for.
    has_begun, needs_store = False, holding.is_in_redis
    try:
        with holding:
            needs_store = True
            if attempt is None or _begin_turn(attempt, options):
                has_begun = True
                try:
                    return body()
                finally:
                    _end_turn(attempt)
    except StoreError as error:
        if has_begun or request.is_eager or not needs_store:
            raise
        template = "{lock} can't be taken, so its task waits: {error}"
        log(logging.WARNING, "lock_unreachable", template, lock=name, error=str(error))
        _postpone(task, attempt)
    except LockBusy as busy:
        if has_begun or holding.refusal is None:
            raise
        if not request.is_eager and _must_wait(task, attempt, holding, holding.refusal, waits):
            _postpone(task, attempt)
        if options.on_busy != "skip":
            raise
        return _skip(task, attempt, "lock_busy", busy.details)
    return _skip(task, attempt, "piled_up", {"lock": name})


def _due(attempt: RunAttempt) -> int:
    return attempt.ticket.slot + attempt.ticket.jitter


def _is_droppable(attempt: RunAttempt, options: LockOptions) -> bool:
    ticket = attempt.ticket
    is_first_try = not attempt.attempt.retries
    return options.on_busy == "skip" and is_first_try and not (ticket.waits or ticket.manual)


def _begin_turn(attempt: RunAttempt, options: LockOptions) -> bool:
    due = _due(attempt) if _is_droppable(attempt, options) else None
    return runs.begin_turn(attempt.store, attempt.ticket, due)


def _end_turn(attempt: RunAttempt | None) -> None:
    if attempt:
        with suppress(StoreError):
            runs.end_turn(attempt.store, attempt.ticket)


def _must_wait(
    task: Any, attempt: RunAttempt | None, holding: LockAcquisition, refusal: Judgement, waits: bool
) -> bool:
    request, holder = task.request, refusal.holder
    if holder is None or holder.task_id != request.id:
        return waits or bool(attempt and holder and holder.is_backfill)
    # The same task holds it: an attempt that has just sent this retry, one that died, or one that
    # still runs while the broker delivers its message again.
    is_same_attempt = holder.attempt == attempt_number(request)
    if attempt is None and is_same_attempt and _is_surely_alive(holding, refusal):
        raise Ignore  # Any state stored here would overwrite that of the real run.
    return True


def _is_surely_alive(holding: LockAcquisition, refusal: Judgement) -> bool:
    """A marker outlives its worker, so the proof is that it is renewed."""
    holder, registry = refusal.holder, holding.registry
    if refusal.verdict is not Verdict.ALIVE or holder is None:
        return False
    if holder.host_id == host_id() or registry is None:
        return True
    first = wait_for_store(lambda: find_worker(registry, holder.worker, holder.host_ttl)).seen
    deadline = time.monotonic() + _HEARTBEAT_WAIT
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if (
            wait_for_store(lambda: find_worker(registry, holder.worker, holder.host_ttl)).seen
            > first
        ):
            return True
    return False


def _postpone(task: Any, attempt: RunAttempt | None) -> NoReturn:
    wait = backoff(task.request)
    if attempt and attempt.ticket.waits:
        # Half of the time that the runs ahead should take, so that a long line is not polled.
        admission = attempt.admission
        expected = max(admission.ahead, 0.5) * (min(admission.pace / SECOND, 5.0) + 0.05)
        wait = min(max(expected / 2, 0 if admission.ahead else min(wait, 1.0)), _LONGEST_TURN_WAIT)
    requeue(task, task.request, wait, is_new_attempt=True)
    if attempt:
        attempt.postpone("waiting", wait)
    raise Ignore


def _skip(task: Any, attempt: RunAttempt | None, reason: str, details: dict[str, Any]) -> Any:
    request = task.request
    if attempt:
        attempt.details |= {"outcome": "skipped", "reason": reason}
        attempt.details |= {name: details.get(name) for name in ("verdict", "holder")}
    eager_flow = request.is_eager and _find_eager_flow()
    if not (request.chain or request.chord or eager_flow):
        request.callbacks = None
        return {"skipped": reason, **details}
    # A result would be handed to the next step as if the task had run.
    revoked = TaskRevokedError(f"skipped: {reason}")
    if eager_flow and (eager_flow != "celery.chain" or celery.VERSION < (5, 7)):
        raise revoked  # Only a failure stops these.
    if not eager_flow:
        task.backend.mark_as_failure(
            request.id, revoked, request=request, call_errbacks=False, state=states.REVOKED
        )
    task.after_return(states.REVOKED, revoked, request.id, request.args, request.kwargs, None)
    raise Ignore


def _find_eager_flow() -> str | None:
    """An eager step's request does not say that it is one; only its callers do."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "apply" else None
        if isinstance(caller, celery.Signature) and caller.task in ("celery.chain", "celery.chord"):
            return str(caller.task)
    return None
