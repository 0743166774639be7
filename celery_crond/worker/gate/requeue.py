"""Puts a message back on its queue for later, without using one of the task's retries."""

import random
import time
from collections.abc import Mapping
from typing import Any, NoReturn

from celery.exceptions import Ignore

from celery_crond.adapters.quorum_queues import (
    delay_on_quorum_queues,
    has_quorum_queues,
    without_delay,
)
from celery_crond.adapters.requests import notes_on
from celery_crond.broker.connection import transport_errors
from celery_crond.errors import BrokerError
from celery_crond.runs.ending import NextAttempt
from celery_crond.runs.outcomes import Reason
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import HOPS_HEADER
from celery_crond.util.logs import Outage
from celery_crond.util.text import describe_error
from celery_crond.util.times import SECOND
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.gate.headers import hops

_LONGEST_WAIT = 5.0


def backoff(request: Any) -> float:
    """The seconds to wait, which grow with each requeue of the message."""
    return min(0.1 * 1.5 ** min(hops(request), 20), _LONGEST_WAIT) * random.uniform(0.8, 1.2)


def put_back(
    task: Any,
    attempt: RunAttempt | None,
    wait: float,
    reason: Reason | None = None,
    headers: Mapping[str, Any] | None = None,
) -> NoReturn:
    """Ends the running task without its body, and has it tried again after `wait` seconds."""
    request, outage = task.request, Outage("broker")
    headers = {**(request.headers or {}), HOPS_HEADER: hops(request) + 1, **(headers or {})}
    # This copy may be the only one there is, so it waits for the broker.
    while True:
        try:
            send_copy(task, request, countdown=wait, headers=headers)
            break
        except BrokerError as error:
            time.sleep(outage.failed(error))
    outage.ended()
    if attempt:
        attempt.postpone(NextAttempt(RunState.REQUEUED, round(wait * SECOND), reason))
    raise Ignore


def send_copy(task: Any, request: Any, **changed_options: Any) -> None:
    """Sends the request's message again, by its own route and serializer. Raises BrokerError."""
    options = {name: request.get(name) for name in ("argsrepr", "kwargsrepr", "ignore_result")}
    options["serializer"] = notes_on(request).serializer or task.serializer
    options["compression"] = notes_on(request).compression
    options["retry"] = False
    options |= task.signature_from_request(request).options | changed_options
    options.pop("redelivered", None)
    if "countdown" in options and has_quorum_queues(task.app):
        options = delay_on_quorum_queues(task.app, options)
    elif options.get("routing_key"):
        options["routing_key"] = without_delay(options["routing_key"])
    try:
        # Not `apply_async`: some projects defer that to a commit.
        task.app.send_task(task.name, request.args, request.kwargs, **options)
    except transport_errors(task.app) as error:
        raise BrokerError(describe_error(error)) from None
