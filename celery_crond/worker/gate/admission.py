"""Lets each scheduled run start once on a worker, and records how it ended."""

import inspect
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from billiard.einfo import ExceptionInfo
from celery import current_task, signals, states
from celery.app.task import Context
from celery.app.trace import TraceInfo, trace_ok_t
from celery.exceptions import Ignore, Reject, Retry
from kombu.common import Broadcast

from celery_crond.errors import ConfigError, StoreError, StoreFormatError
from celery_crond.locks.app_context import AppContext
from celery_crond.runs import announce
from celery_crond.runs.ticket import active_ticket
from celery_crond.store import runs
from celery_crond.util.fingerprint import digest
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.gate.headers import (
    attempt_number,
    custom_headers,
    keep_ticket,
    read_ticket,
)
from celery_crond.worker.gate.requeue import requeue

_COPY_WAIT = 2.0
# Celery's own clock for a time limit starts a little before the gate's.
_LIMIT_SLACK = 0.5

Trace = Callable[[str, Any, Any, dict[str, Any]], Any]


def pass_through(
    task: Any,
    trace: Trace,
    task_id: str,
    args: Any,
    kwargs: Any,
    request: dict[str, Any],
    time_limit: float | None,
) -> Any:
    """Stands around Celery's tracer, for a message that has this package's headers."""
    context = Context(request, args=args, kwargs=kwargs, called_directly=False)
    if (ticket := read_ticket(request)) is None:
        return trace(task_id, args, kwargs, request)
    try:
        store = AppContext.of(task.app).store_for(ticket.namespace)
    except ConfigError as error:
        template = "{job} runs unchecked and unrecorded, as this worker has no store: {error}"
        log(logging.ERROR, "gate_unconfigured", template, **ticket.log_fields(), error=str(error))
        restore = active_ticket.set(ticket)
        try:
            return trace(task_id, args, kwargs, request)
        finally:
            active_ticket.reset(restore)

    replaces = None
    if _is_broadcast(task.app, context):
        replaces = ticket.key
        ticket = ticket._replace(manual=f"broadcast-{digest(ticket.manual + context.hostname)}")
    attempt = RunAttempt(store, ticket, task_id, attempt_number(context), context.retries or 0)
    if time_limit:
        attempt.limit_at = time.monotonic() + time_limit - _LIMIT_SLACK
    try:
        verdict = attempt.admit(acks_late=bool(task.acks_late), replaces=replaces)
    except StoreFormatError as error:
        log(logging.ERROR, "store_too_new", "{error}", **ticket.log_fields(), error=str(error))
        verdict = "running"
    if verdict == "admitted":
        return _run(attempt, lambda: trace(task_id, args, kwargs, request))
    if verdict == "running":
        # The broker has let go of the first copy, so this one is kept in case that worker dies.
        requeue(task, context, _COPY_WAIT, is_new_attempt=False)
    else:
        template = "Dropped a second copy of {job} for {slot}"
        log(logging.INFO, "run_duplicate", template, **ticket.log_fields())
    return _ignored()


def close_discarded(
    app: Any, request: Mapping[str, Any], ending: dict[str, str], *, final: bool
) -> None:
    """For a message that Celery threw away before the gate. Failing this, a beat closes it."""
    if ticket := read_ticket(request):
        attempt = attempt_number(Context(request, headers=custom_headers(request)))
        with suppress(StoreError, ConfigError):
            store = AppContext.of(app).store_for(ticket.namespace)
            if runs.discard(store, ticket, attempt, ending, final=final):
                announce.ended(ticket, ending)


def _run(attempt: RunAttempt, trace: Callable[[], Any]) -> Any:
    error: BaseException | None = None
    try:
        traced = trace()
        error = _read_result(attempt, traced[1].retval if traced[1] else None)
        if inspect.iscoroutine(traced[0]):
            error = ConfigError("the task is async, and Celery does not await it: nothing ran")
        return traced
    except Reject as rejection:
        error = _read_result(attempt, rejection)
        raise
    except BaseException as escaped:
        error, is_overdue = escaped, time.monotonic() >= attempt.limit_at
        outcome, reason = ("timed_out", "time_limit") if is_overdue else ("lost", "worker_died")
        attempt.details |= {"outcome": outcome, "reason": reason, "died": True}
        raise
    finally:
        attempt.finish(error)


def _read_result(attempt: RunAttempt, raised: BaseException | None) -> BaseException | None:
    """Returns what counts as the run's failure, if anything."""
    if isinstance(raised, Retry):
        when = raised.when or 0
        if isinstance(when, datetime):
            when = (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
        cause = {"error": describe_error(raised.exc)} if raised.exc else {}
        attempt.postpone("retrying", float(when), **cause)
    elif isinstance(raised, Reject) and raised.requeue:
        attempt.postpone("retrying", 0, again=True)
    elif isinstance(raised, Ignore):
        attempt.details.setdefault("reason", "ignored")
    else:
        return raised
    return None


def _on_publish(headers: dict[str, Any], **_: Any) -> None:
    if active_ticket.get() and current_task:
        keep_ticket(current_task.request, headers)


def _is_broadcast(app: Any, context: Any) -> bool:
    exchange = (context.delivery_info or {}).get("exchange")
    return bool(exchange) and any(
        isinstance(queue, Broadcast) and queue.exchange.name == exchange
        for queue in app.amqp.queues.values()
    )


def _ignored() -> Any:
    """What the tracer returns for `Ignore`: the message is acknowledged, and no state is stored."""
    try:
        raise Ignore
    except Ignore as ignore:
        return trace_ok_t(
            ExceptionInfo(internal=True), TraceInfo(states.IGNORED, ignore), None, None
        )


# Not with the other hooks: a receiver slows each send, and a beat never loads this module.
signals.before_task_publish.connect(_on_publish)
