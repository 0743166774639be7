"""Runs a body under its lock, and decides what becomes of it when the lock is busy."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery_crond.errors import LockBusy, StoreError
from celery_crond.runs.outcomes import Reason
from celery_crond.runs.states import Cause
from celery_crond.schedule.lock_options import LockOptions
from celery_crond.store import runs
from celery_crond.util.logs import log
from celery_crond.worker.gate.attempt import RunAttempt, active_attempt
from celery_crond.worker.gate.headers import attempt_number
from celery_crond.worker.locking.acquisition import LockAcquisition
from celery_crond.worker.locking.busy import must_wait, postpone_task, skip_task


def run_call_locked(name: str, options: LockOptions, app: Any, body: Callable[[], Any]) -> Any:
    """For a call that no message stands behind: there is nothing to requeue."""
    acquisition = LockAcquisition(name, options, app, None, blocks=options.on_busy == "wait")
    try:
        with acquisition:
            return body()
    except LockBusy as busy:
        # With no refusal, the error is that of another lock, inside the body.
        if acquisition.refusal is None or options.on_busy != "skip":
            raise
        return {"skipped": Reason.LOCK_BUSY.value, **busy.details}


def run_task_locked(task: Any, name: str, options: LockOptions, body: Callable[[], Any]) -> Any:
    request, attempt = task.request, active_attempt.get()
    if attempt and attempt.task_id != request.id:
        attempt = None  # This is an eager task inside a run, and not the run itself.
    waits = options.on_busy == "wait" or bool(attempt and attempt.ticket.waits_its_turn)
    may_drop = attempt is not None and _may_drop(attempt, options)
    if attempt and attempt.admission.ahead:
        postpone_task(task, attempt)
    if attempt and may_drop and attempt.ticket.due_at < attempt.admission.ended_at:
        return skip_task(task, attempt, name, Reason.PILED_UP)

    acquisition = LockAcquisition(
        name,
        options,
        task.app,
        request.id,
        blocks=waits and request.is_eager,
        attempt=attempt_number(request),
        is_backfill=attempt is not None and attempt.ticket.cause == Cause.BACKFILL,
    )
    # Another locker's error may never heal, so only the store is waited for.
    has_begun, needs_store = False, acquisition.is_in_redis
    try:
        with acquisition:
            needs_store = True
            if attempt is None or runs.begin_turn(attempt.store, attempt.ticket, may_drop=may_drop):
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
        postpone_task(task, attempt)
    except LockBusy:
        refusal = acquisition.refusal
        if has_begun or refusal is None:
            raise
        if not request.is_eager and must_wait(task, attempt, refusal, acquisition.registry, waits):
            postpone_task(task, attempt)
        if options.on_busy != "skip":
            raise
        return skip_task(task, attempt, name, Reason.LOCK_BUSY, refusal.summary())
    return skip_task(task, attempt, name, Reason.PILED_UP)


def _may_drop(attempt: RunAttempt, options: LockOptions) -> bool:
    """Whether the run is dropped if it was due before its job's last real run ended."""
    ticket = attempt.ticket
    return (
        options.on_busy == "skip"
        and not attempt.delivery.retries
        and ticket.is_claimed_by_a_beat
        and not ticket.waits_its_turn
    )


def _end_turn(attempt: RunAttempt | None) -> None:
    if attempt:
        with suppress(StoreError):
            runs.end_turn(attempt.store, attempt.ticket)
