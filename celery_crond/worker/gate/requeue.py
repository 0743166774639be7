"""Puts a message back on its queue for later, without using one of the task's retries."""

import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

from celery_crond.adapters.quorum_queues import delay_on_quorum_queues, has_quorum_queues
from celery_crond.broker.connection import transport_errors
from celery_crond.errors import StoreError, StoreFormatError
from celery_crond.util.logs import Outage
from celery_crond.util.text import describe_error
from celery_crond.worker.gate.headers import HOPS_HEADER, hops

_LONGEST_WAIT = 5.0

T = TypeVar("T")

_store_outage = Outage("store")


def backoff(request: Any) -> float:
    return min(0.1 * 1.5 ** min(hops(request), 20), _LONGEST_WAIT) * random.uniform(0.8, 1.2)


def requeue(task: Any, request: Any, wait: float, *, is_new_attempt: bool, **headers: Any) -> None:
    headers = {**(request.headers or {}), HOPS_HEADER: hops(request) + is_new_attempt, **headers}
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


def wait_for_store(step: Callable[[], T]) -> T:
    """Waits for the store, for as long as it takes."""
    while True:
        try:
            result = step()
        except StoreFormatError:
            raise
        except StoreError as error:
            time.sleep(_store_outage.failed(error))
        else:
            _store_outage.ended()
            return result
