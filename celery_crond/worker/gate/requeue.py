"""Puts a message back on its queue for later, without using one of the task's retries."""

import random
import time
from typing import Any, NoReturn

from celery.exceptions import Ignore

from celery_crond.adapters.quorum_queues import delay_on_quorum_queues, has_quorum_queues
from celery_crond.broker.connection import transport_errors
from celery_crond.runs.outcomes import Reason
from celery_crond.runs.states import RunState
from celery_crond.util.logs import Outage
from celery_crond.util.text import describe_error
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.gate.headers import HOPS_HEADER, hops

_LONGEST_WAIT = 5.0


def backoff(request: Any) -> float:
    """The seconds to wait, which grow with each requeue of the message."""
    return min(0.1 * 1.5 ** min(hops(request), 20), _LONGEST_WAIT) * random.uniform(0.8, 1.2)


def put_back(
    task: Any, attempt: RunAttempt | None, wait: float, reason: Reason | None = None, **headers: Any
) -> NoReturn:
    """Ends the running task without its body, and has it tried again after `wait` seconds."""
    requeue(task, task.request, wait, is_new_attempt=True, **headers)
    if attempt:
        attempt.postpone(RunState.WAITING, wait, reason=reason)
    raise Ignore


def requeue(task: Any, request: Any, wait: float, *, is_new_attempt: bool, **headers: Any) -> None:
    """Without `is_new_attempt`, the gate takes the new message for a copy of this one."""
    new_hops = hops(request) + 1 if is_new_attempt else hops(request)
    headers = {**(request.headers or {}), HOPS_HEADER: new_hops, **headers}
    options = {"serializer": task.serializer, "compression": getattr(task, "compression", None)}
    options |= {name: request.get(name) for name in ("argsrepr", "kwargsrepr")}
    options |= task.signature_from_request(request, countdown=wait, headers=headers).options
    options.pop("redelivered", None)
    if has_quorum_queues(task.app):
        options = delay_on_quorum_queues(task.app, options)
    outage = Outage("broker")
    # Not `apply_async`: some projects defer that to a commit. This copy is the only one there is.
    while True:
        try:
            task.app.send_task(task.name, request.args, request.kwargs, retry=False, **options)
        except transport_errors(task.app) as error:
            time.sleep(outage.failed(describe_error(error)))
        else:
            return outage.ended()
