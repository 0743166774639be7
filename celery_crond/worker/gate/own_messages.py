"""Follows a run into the messages that its task sends itself: a retry, or a replacement."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from celery import current_task, signals

from celery_crond.runs.current import active_ticket
from celery_crond.runs.ending import NextAttempt
from celery_crond.runs.outcomes import Reason
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import HOPS_HEADER
from celery_crond.util.times import SECOND, assume_utc
from celery_crond.worker.gate.attempt import attempt_of
from celery_crond.worker.gate.headers import attempt_number, package_headers


def is_tasks_own(request: Any) -> bool:
    """Such a message may have other arguments than its job's, so no one can make it again."""
    return bool(request.retries or request.replaced_task_nesting)


def seconds_until(when: float | datetime) -> float:
    if isinstance(when, datetime):
        when = (assume_utc(when) - datetime.now(UTC)).total_seconds()
    return max(float(when), 0)


def _find_sequel(headers: Mapping[str, Any] | None) -> Reason | None:
    """Why the running run goes on in this message, if it does."""
    if not (headers and active_ticket.get() and current_task):
        return None
    request = current_task.request
    if headers.get("id") != request.id:
        return None
    if (headers.get("replaced_task_nesting") or 0) > (request.replaced_task_nesting or 0):
        return Reason.REPLACING
    return Reason.RETRYING if (headers.get("retries") or 0) > request.retries else None


def _pass_ticket_on(headers: dict[str, Any], **_: Any) -> None:
    """`retry(headers=...)` replaces all of the run's own headers, and `replace` drops them."""
    if sequel := _find_sequel(headers):
        request = current_task.request
        for name, value in package_headers(request).items():
            headers.setdefault(name, value)
        if sequel is Reason.REPLACING:
            headers[HOPS_HEADER] = attempt_number(request) + 1


def _keep_run_open(
    headers: Mapping[str, Any] | None, exchange: Any, routing_key: str | None, **_: Any
) -> None:
    """Also if the task then returns, as after `retry(throw=False)`."""
    if headers and (sequel := _find_sequel(headers)) and (attempt := attempt_of(current_task)):
        eta = headers.get("eta")
        wait = round(seconds_until(datetime.fromisoformat(eta) if eta else 0) * SECOND)
        queue = None if exchange else routing_key
        attempt.postpone(NextAttempt(RunState.RETRYING, wait, sequel, queue=queue))


# Not with the other hooks: a receiver slows each send, and a beat never loads this module.
signals.before_task_publish.connect(_pass_ticket_on)
signals.after_task_publish.connect(_keep_run_open)
