"""Stands around a scheduled run's body: its stop, and its entry's lock and timeout."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, cast

from celery_crond.errors import StoppedError
from celery_crond.runs.outcomes import Reason
from celery_crond.runs.rules import RunRules
from celery_crond.schedule.lock_options import LockOptions, OnBusy
from celery_crond.worker.gate.attempt import RunAttempt, attempt_of
from celery_crond.worker.locking.busy import end_stopped_task
from celery_crond.worker.locking.run_locked import run_task_locked
from celery_crond.worker.stopping.shield import call_stoppably
from celery_crond.worker.stopping.stoppable import Stoppable
from celery_crond.worker.stopping.timeout import TimeLimit


def run_task_body(task: Any, body: Callable[[], Any]) -> Any:
    attempt = attempt_of(task)
    if attempt is None or attempt.has_entered_task:
        return body()  # It is no scheduled run, or a task that calls itself.
    attempt.has_entered_task = True
    stoppable = Stoppable(attempt.delivery.token)
    try:
        with stoppable:
            return call_stoppably(lambda: _follow_rules(task, attempt, body))
    except StoppedError:
        # Otherwise it was the holder of a lock inside the body that was stopped.
        end_stopped_task(
            task, attempt, Reason.OPERATOR if stoppable.was_stopped else Reason.REPLACED
        )


def _follow_rules(task: Any, attempt: RunAttempt, body: Callable[[], Any]) -> Any:
    rules = attempt.ticket.rules
    options = lock_options_of(rules)
    lock = rules.lock_name or attempt.ticket.job

    def limited() -> Any:
        attempt.entry_lock = lock if options else None
        with TimeLimit(rules.timeout) if rules.timeout else nullcontext():
            return call_stoppably(body)

    return run_task_locked(task, lock, options, limited) if options else limited()


def lock_options_of(rules: RunRules) -> LockOptions | None:
    """Those of a task entry's own lock."""
    if not rules.is_task_locked:
        return None
    return LockOptions(
        name=rules.lock_name,
        by=None,
        on_busy=cast(OnBusy, rules.on_busy),
        lease=rules.lease,
        auto_release=rules.auto_release,
        locker=None,
    )
