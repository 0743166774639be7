"""The gate itself: asks the store whether a message may run, and reads how its task ended.

`store/lua/run/admit.lua` has the table by which the store decides.
"""

import inspect
import logging
import math
import time
from collections.abc import Callable
from typing import Any

from celery.app.task import Context
from celery.exceptions import Ignore, Reject, Retry
from kombu.common import Broadcast

from celery_crond.adapters.requests import notes_on
from celery_crond.adapters.trace_results import ignored_result, raised_exception, returned_value
from celery_crond.adapters.tracer import Tracer
from celery_crond.broker.host_queues import is_host_queue, make_host_queue_known
from celery_crond.broker.queues import name_lane
from celery_crond.errors import ConfigError, JobRefused
from celery_crond.locks.app_context import AppContext
from celery_crond.runs.current import running_as
from celery_crond.runs.ending import NextAttempt
from celery_crond.runs.states import Cause, RunState
from celery_crond.runs.ticket import Ticket, key_suffix
from celery_crond.store.runs import Arrival, Delivery, GateDecision
from celery_crond.util.fingerprint import digest
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error
from celery_crond.util.times import SECOND
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.gate.deferral import ask_store
from celery_crond.worker.gate.headers import attempt_number, read_ticket
from celery_crond.worker.gate.next_message import MessageModel, make_model
from celery_crond.worker.gate.own_messages import is_tasks_own, seconds_until
from celery_crond.worker.marks import on_busy_of

# Celery's own clock for a time limit starts a little before the gate's.
_LIMIT_SLACK = 0.5
# No worker offers it, so only a beat sends such a run again.
_NO_SHAPE = "none"


def run_behind_gate(
    task: Any, trace: Tracer, task_id: str, args: Any, kwargs: Any, request: dict[str, Any]
) -> Any:
    """Stands around Celery's tracer, for a message that has this package's headers."""
    message = Context(request, args=args, kwargs=kwargs, called_directly=False)
    if (ticket := read_ticket(request)) is None:
        return trace(task_id, args, kwargs, request)
    try:
        store = AppContext.of(task.app).store_for(ticket.namespace)
    except ConfigError as error:
        template = "{job} runs unchecked and unrecorded, as this worker has no store: {error}"
        log(logging.ERROR, "gate_unconfigured", template, **ticket.log_fields(), error=str(error))
        with running_as(ticket):
            return trace(task_id, args, kwargs, request)

    if ticket.host:
        _keep_to_own_queue(task.app, message, ticket.host)
    arrival, model = _describe_arrival(task, message, ticket)
    if arrival.replaces:
        # Each worker is meant to run it, so each copy becomes a run of its own.
        nonce = digest(ticket.suffix + message.hostname)
        ticket = ticket._replace(suffix=key_suffix(Cause.BROADCAST, nonce))
    time_limit = notes_on(message).time_limit

    def make_attempt(abandoned_tokens: list[str]) -> RunAttempt:
        number, retries = attempt_number(message), message.retries or 0
        return RunAttempt(
            store,
            ticket,
            task_id,
            Delivery.of(ticket, number, retries, acks_late=bool(task.acks_late)),
            arrival._replace(abandoned_tokens=abandoned_tokens),
            time.monotonic() + time_limit - _LIMIT_SLACK if time_limit else math.inf,
        )

    attempt = ask_store(task, message, make_attempt)
    if attempt and attempt.admission.decision is GateDecision.ADMIT:
        return _run(attempt, model, lambda: trace(task_id, args, kwargs, request))
    if attempt and attempt.admission.decision is GateDecision.DROP:
        template = "Dropped a second copy of {job} for {slot}"
        log(logging.INFO, "run_duplicate", template, **ticket.log_fields())
    return ignored_result()


def _keep_to_own_queue(app: Any, message: Any, host: str) -> None:
    """For the run's further messages. A pool's process was forked before its host had a queue."""
    queue = (message.delivery_info or {}).get("routing_key") or ""
    if is_host_queue(queue, host):
        make_host_queue_known(app, queue)


def _describe_arrival(
    task: Any, message: Any, ticket: Ticket
) -> tuple[Arrival, MessageModel | None]:
    route = message.delivery_info or {}
    is_broadcast = _is_broadcast(task.app, route.get("exchange"))
    stays_in_broker = is_broadcast or is_tasks_own(message)
    on_busy = None if stays_in_broker else ticket.rules.on_busy or on_busy_of(task.run)
    model = make_model(task, message, ticket) if on_busy else None
    arrival = Arrival(
        takes_turns=_takes_turns(ticket, on_busy),
        stays_in_broker=stays_in_broker,
        shape=model.shape if model else _NO_SHAPE,
        lane=name_lane(route.get("routing_key"), route.get("priority")),
        waits_its_turn=ticket.waits_its_turn,
        late=ticket.late,
        sent_at=ticket.sent_at,
        replaces=ticket.key if is_broadcast else None,
        is_crontab_line=bool(ticket.rules.version),
        due_at=ticket.due_at if ticket.is_claimed_by_a_beat else None,
    )
    return arrival, model


def _takes_turns(ticket: Ticket, on_busy: str | None) -> bool:
    if on_busy == "replace":
        return ticket.waits_its_turn and ticket.late  # Runs that are caught up replace none.
    return on_busy == "wait" or (on_busy is not None and ticket.waits_its_turn)


def _run(attempt: RunAttempt, model: MessageModel | None, trace: Callable[[], Any]) -> Any:
    error: BaseException | None = None
    try:
        if model:
            model.copy_before_task_runs()
        traced = trace()
        error = _find_failure(attempt, raised_exception(traced))
        if inspect.iscoroutine(returned_value(traced)):
            error = ConfigError("the task is async, and Celery does not await it: nothing ran")
        return traced
    except Reject as rejection:
        error = _find_failure(attempt, rejection)
        raise
    except BaseException as escaped:
        error, model = escaped, None
        attempt.note_death()
        raise
    finally:
        # A message that was refused must not be the model of another.
        model = None if isinstance(error, JobRefused) else model
        released = attempt.finish(error, model.shape if model else None)
        if model and released:
            model.send(released, attempt.store)


def _find_failure(attempt: RunAttempt, raised: BaseException | None) -> BaseException | None:
    """Celery's `Retry`, `Reject` and `Ignore` steer a task, and are noted and not failures."""
    if isinstance(raised, Retry):
        if not attempt.is_postponed:  # Its message was not seen, as it waits for a commit.
            wait = round(seconds_until(raised.when or 0) * SECOND)
            attempt.postpone(NextAttempt(RunState.RETRYING, wait))
        if raised.exc:
            attempt.note_retry_cause(describe_error(raised.exc))
    elif isinstance(raised, Reject) and raised.requeue:
        attempt.postpone(NextAttempt(RunState.RETRYING, 0, has_same_number=True))
    elif isinstance(raised, Ignore):
        attempt.note_ignored()
    else:
        return raised
    return None


def _is_broadcast(app: Any, exchange: str | None) -> bool:
    return bool(exchange) and any(
        isinstance(queue, Broadcast) and queue.exchange.name == exchange
        for queue in app.amqp.queues.values()
    )
