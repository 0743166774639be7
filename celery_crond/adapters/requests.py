"""The request that a worker's main process makes of a message, before a pool runs it.

Only that process knows a time limit that came from its command line or its remote control. Celery
does not tell the pool, so the limit is added to the dict that the pool gets.
"""

from typing import Any

_POOLS_WITH_TIME_LIMITS = ("celery.concurrency.prefork", "celery.concurrency.gevent")


def request_dict_of(request: Any) -> dict[str, Any]:
    """The dict that the task's tracer will get. What is added to it gets there too."""
    found: dict[str, Any] = request.request_dict
    return found


def hard_time_limit(consumer: Any, request: Any) -> float | None:
    """The seconds after which the pool ends the task. Some pools ignore time limits."""
    if not any(base.__module__ in _POOLS_WITH_TIME_LIMITS for base in type(consumer.pool).__mro__):
        return None
    limit: float | None = (
        request.time_limits[0] or request.task.time_limit or consumer.controller.time_limit
    )
    return limit
