"""The request that a worker's main process makes of a message, before a pool runs it.

Only that process knows how the message was encoded, and a time limit that came from its command
line or its remote control. Celery does not tell the pool, so these are added to the dict that the
pool gets. Nor does any signal come before that process kills a revoked task.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from kombu import serialization

_POOLS_WITH_TIME_LIMITS = ("celery.concurrency.prefork", "celery.concurrency.gevent")
# Among the message's properties: Celery would take any other key for a header, and send it on.
_NOTES = "crond_notes"


class RequestNotes(NamedTuple):
    serializer: str | None = None
    compression: str | None = None
    time_limit: float | None = None


def request_dict_of(request: Any) -> dict[str, Any]:
    """The dict that the task's tracer will get. What is added to it gets there too."""
    found: dict[str, Any] = request.request_dict
    return found


def add_notes(consumer: Any, request: Any) -> None:
    request_dict = request_dict_of(request)
    notes = RequestNotes(
        serializer=serialization.registry.type_to_name.get(request.content_type),
        compression=request_dict.get("compression"),
        time_limit=hard_time_limit(consumer, request),
    )
    request_dict["properties"] = {**(request_dict.get("properties") or {}), _NOTES: [*notes]}


def notes_on(task_request: Any) -> RequestNotes:
    return RequestNotes(*(task_request.properties or {}).get(_NOTES, ()))


def call_before_termination(listener: Callable[[Any], None]) -> None:
    """From now on it is called with each request that `revoke(terminate=True)` is about to kill."""
    from celery.worker.request import Request  # Only a worker needs it.

    terminate = Request.terminate

    @wraps(terminate)
    def tell_and_terminate(request: Any, *args: Any, **options: Any) -> Any:
        listener(request)
        return terminate(request, *args, **options)

    Request.terminate = tell_and_terminate


def hard_time_limit(consumer: Any, request: Any) -> float | None:
    """The seconds after which the pool ends the task. Some pools ignore time limits."""
    if not any(base.__module__ in _POOLS_WITH_TIME_LIMITS for base in type(consumer.pool).__mro__):
        return None
    limit: float | None = (
        request.time_limits[0] or request.task.time_limit or consumer.controller.time_limit
    )
    return limit
