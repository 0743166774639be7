"""The gate itself: asks the store whether a message may run, and reads how its task ended.

`store/lua/run/admit.lua` has the table by which the store decides.
"""

import inspect
import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from celery import current_task, signals
from celery.app.task import Context
from celery.exceptions import Ignore, Reject, Retry
from kombu.common import Broadcast

from celery_crond.adapters.trace_results import ignored_result, raised_exception, returned_value
from celery_crond.adapters.tracer import Tracer
from celery_crond.errors import ConfigError, StoreFormatError
from celery_crond.locks.app_context import AppContext
from celery_crond.runs.current import active_ticket, running_as
from celery_crond.runs.states import Cause, RunState
from celery_crond.runs.ticket import key_suffix
from celery_crond.store.runs import GateDecision
from celery_crond.util.fingerprint import digest
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.gate.headers import attempt_number, keep_ticket, read_ticket
from celery_crond.worker.gate.requeue import requeue

# The seconds after which a copy that was requeued comes again.
_COPY_WAIT = 2.0
# Celery's own clock for a time limit starts a little before the gate's.
_LIMIT_SLACK = 0.5


def run_behind_gate(
    task: Any,
    trace: Tracer,
    task_id: str,
    args: Any,
    kwargs: Any,
    request: dict[str, Any],
    time_limit: float | None,
) -> Any:
    """Stands around Celery's tracer, for a message that has this package's headers."""
    task_request = Context(request, args=args, kwargs=kwargs, called_directly=False)
    if (ticket := read_ticket(request)) is None:
        return trace(task_id, args, kwargs, request)
    try:
        store = AppContext.of(task.app).store_for(ticket.namespace)
    except ConfigError as error:
        template = "{job} runs unchecked and unrecorded, as this worker has no store: {error}"
        log(logging.ERROR, "gate_unconfigured", template, **ticket.log_fields(), error=str(error))
        with running_as(ticket):
            return trace(task_id, args, kwargs, request)

    replaces = None
    if _is_broadcast(task.app, task_request):
        # Each worker is meant to run it, so each copy becomes a run of its own.
        replaces, nonce = ticket.key, digest(ticket.suffix + task_request.hostname)
        ticket = ticket._replace(suffix=key_suffix(Cause.BROADCAST, nonce))
    attempt = RunAttempt(
        store,
        ticket,
        task_id,
        number=attempt_number(task_request),
        retries=task_request.retries or 0,
        time_limit_at=time.monotonic() + time_limit - _LIMIT_SLACK if time_limit else math.inf,
    )
    try:
        decision = attempt.admit(acks_late=bool(task.acks_late), replaces=replaces)
    except StoreFormatError as error:
        log(logging.ERROR, "store_too_new", "{error}", **ticket.log_fields(), error=str(error))
        decision = GateDecision.REQUEUE  # For a worker that has been upgraded.

    if decision is GateDecision.ADMIT:
        return _run(attempt, lambda: trace(task_id, args, kwargs, request))
    if decision is GateDecision.REQUEUE:
        requeue(task, task_request, _COPY_WAIT, is_new_attempt=False)
    else:
        template = "Dropped a second copy of {job} for {slot}"
        log(logging.INFO, "run_duplicate", template, **ticket.log_fields())
    return ignored_result()


def _run(attempt: RunAttempt, trace: Callable[[], Any]) -> Any:
    error: BaseException | None = None
    try:
        traced = trace()
        error = _find_failure(attempt, raised_exception(traced))
        if inspect.iscoroutine(returned_value(traced)):
            error = ConfigError("the task is async, and Celery does not await it: nothing ran")
        return traced
    except Reject as rejection:
        error = _find_failure(attempt, rejection)
        raise
    except BaseException as escaped:
        error = escaped
        attempt.note_death()
        raise
    finally:
        attempt.finish(error)


def _find_failure(attempt: RunAttempt, raised: BaseException | None) -> BaseException | None:
    """Celery's `Retry`, `Reject` and `Ignore` steer a task, and are noted and not failures."""
    if isinstance(raised, Retry):
        cause = describe_error(raised.exc) if raised.exc else None
        attempt.postpone(RunState.RETRYING, _seconds_until(raised.when or 0), error=cause)
    elif isinstance(raised, Reject) and raised.requeue:
        attempt.postpone(RunState.RETRYING, 0, has_same_number=True)
    elif isinstance(raised, Ignore):
        attempt.note_ignored()
    else:
        return raised
    return None


def _seconds_until(when: float | datetime) -> float:
    if isinstance(when, datetime):
        return (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return float(when)


def _is_broadcast(app: Any, task_request: Any) -> bool:
    exchange = (task_request.delivery_info or {}).get("exchange")
    return bool(exchange) and any(
        isinstance(queue, Broadcast) and queue.exchange.name == exchange
        for queue in app.amqp.queues.values()
    )


def _on_publish(headers: dict[str, Any], **_: Any) -> None:
    if active_ticket.get() and current_task:
        keep_ticket(current_task.request, headers)


# Not with the other hooks: a receiver slows each send, and a beat never loads this module.
signals.before_task_publish.connect(_on_publish)
