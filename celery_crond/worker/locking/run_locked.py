"""Runs a body under its lock, and decides what becomes of it when the lock is busy."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery.exceptions import Ignore

from celery_crond.errors import LockBusy, StoppedError, StoreError
from celery_crond.locks.verdict import Judgement
from celery_crond.runs.outcomes import Reason
from celery_crond.schedule.lock_options import LockOptions
from celery_crond.store.turns import Turn
from celery_crond.util.logs import log
from celery_crond.worker.gate.attempt import RunAttempt, attempt_of
from celery_crond.worker.gate.headers import attempt_number
from celery_crond.worker.gate.requeue import backoff, put_back
from celery_crond.worker.locking.acquisition import LockAcquisition
from celery_crond.worker.locking.busy import end_stopped_task, is_copy_of_holder, skip_task
from celery_crond.worker.locking.waiter import Waiter


def run_call_locked(name: str, options: LockOptions, app: Any, body: Callable[[], Any]) -> Any:
    """For a call that no message stands behind: there is nothing to requeue."""
    acquisition = LockAcquisition(name, options, app, None, blocks=options.waits)
    try:
        with acquisition:
            return body()
    except LockBusy as busy:
        # With no refusal, the error is that of another lock, inside the body.
        if acquisition.refusal is None or options.on_busy != "skip":
            raise
        return {"skipped": Reason.LOCK_BUSY.value, **busy.details}


def run_task_locked(task: Any, name: str, options: LockOptions, body: Callable[[], Any]) -> Any:
    attempt = attempt_of(task)
    if attempt and attempt.entry_lock == name:
        return body()  # Its entry and its decorator name the same lock.
    if attempt and attempt.ticket.host:
        name = f"{name}@{attempt.ticket.host}"
    return _LockedTask(task, attempt, name, options).run(body)


class _LockedTask:
    def __init__(
        self, task: Any, attempt: RunAttempt | None, name: str, options: LockOptions
    ) -> None:
        request = task.request
        self._task, self._attempt, self._name, self._options = task, attempt, name, options
        self._waits = options.waits or bool(attempt and attempt.ticket.waits_its_turn)
        # Only a job whose runs can be skipped keeps track of its turns.
        self._turn = None
        if attempt and not self._waits:
            self._turn = Turn.of(attempt.store, attempt.ticket, self._find_time_to_drop_by(attempt))
        self._acquisition = LockAcquisition(
            name,
            options,
            task.app,
            request.id,
            blocks=self._waits and request.is_eager,
            attempt=attempt_number(request),
            is_backfill=attempt is not None and attempt.ticket.is_for_a_past_slot,
            turn=self._turn,
        )
        # An eager task has no message that could wait.
        registry = None if request.is_eager else self._acquisition.registry
        self._waiter = Waiter(task, attempt, name, registry)
        self._is_entrys_retry = bool(attempt and attempt.admission.is_retry and not request.retries)
        self._has_begun = False

    def run(self, body: Callable[[], Any]) -> Any:
        task, attempt, turn = self._task, self._attempt, self._turn
        if attempt and turn and turn.due is not None and turn.due < attempt.admission.ended_at:
            return skip_task(task, attempt, self._name, Reason.PILED_UP)
        try:
            return self._take_and_run(body)
        except StoppedError:
            if not self._acquisition.was_replaced:
                raise
            end_stopped_task(task, attempt, Reason.REPLACED)
        except StoreError as error:
            if self._has_begun or task.request.is_eager or self._acquisition.has_locker_failed:
                raise
            template = "{lock} can't be taken, so its task waits: {error}"
            log(logging.WARNING, "lock_unreachable", template, lock=self._name, error=str(error))
            put_back(task, attempt, backoff(task.request))

    def _take_and_run(self, body: Callable[[], Any]) -> Any:
        attempt, acquisition, waiter = self._attempt, self._acquisition, self._waiter
        if self._waits or waiter.has_waited:
            acquisition.refusal_level = logging.DEBUG if waiter.has_waited else logging.INFO
            if not waiter.is_first():
                return self._meet_refusal(acquisition.look(), is_behind_others=True)
        try:
            with acquisition:
                waiter.leave()
                if not self._has_piled_up():
                    return self._run_body(body)
        except LockBusy:
            if self._has_begun or acquisition.refusal is None:
                raise
            if (result := self._meet_refusal(acquisition.refusal)) is None:
                raise
            return result
        return skip_task(self._task, attempt, self._name, Reason.PILED_UP)

    def _run_body(self, body: Callable[[], Any]) -> Any:
        self._has_begun = True
        try:
            return body()
        finally:
            if self._turn and not self._acquisition.notes_turn:
                with suppress(StoreError):
                    self._turn.at_end().note()

    def _has_piled_up(self) -> bool:
        """Call it with the lock held."""
        if self._acquisition.notes_turn:
            return self._acquisition.has_piled_up
        return self._turn is not None and self._turn.note()

    def _meet_refusal(
        self, refusal: Judgement, *, is_behind_others: bool = False
    ) -> dict[str, object] | None:
        """Returns the result of a skip, or None if the task is to fail. Raises if it waits."""
        task, attempt, options, holder = self._task, self._attempt, self._options, refusal.holder
        if not attempt and is_copy_of_holder(task, refusal, self._acquisition.registry):
            self._waiter.leave()
            raise Ignore  # Any state stored here would overwrite that of the real run.
        # It is an attempt of this task that has just sent this retry, or one that died.
        is_own = holder is not None and holder.task_id == task.request.id
        yields_to_backfill = bool(attempt and holder and holder.is_backfill)
        must_wait = self._waits or is_behind_others or is_own or yields_to_backfill
        # A retry that was skipped would hide its run's failure.
        must_wait = must_wait or (self._is_entrys_retry and options.on_busy == "skip")
        if must_wait and not task.request.is_eager:
            takes_turns = attempt is not None and attempt.arrival.takes_turns
            replaces = options.on_busy == "replace" and not (takes_turns or self._is_entrys_retry)
            if replaces and not (is_own or yields_to_backfill):
                self._acquisition.stop_holder()
            # It has to look at the holder itself, to stop it or to find it dead.
            looks_itself = replaces or options.auto_release or not self._acquisition.is_in_redis
            self._waiter.wait(until_free=not looks_itself)
        self._waiter.leave()
        if options.on_busy != "skip":
            return None
        return skip_task(task, attempt, self._name, Reason.LOCK_BUSY, refusal.summary())

    def _find_time_to_drop_by(self, attempt: RunAttempt) -> int | None:
        """When the run was due, if it is dropped when its job's last real run ended after that."""
        if self._options.on_busy != "skip" or attempt.admission.is_retry:
            return None
        return attempt.ticket.due_at + attempt.admission.countdown
