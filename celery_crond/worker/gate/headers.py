"""Reads a run's ticket from its message, and carries it on to the message's next attempt.

Some tracing libraries add a header that is itself named `headers`. Celery then takes that for all
of the message's own headers: the task sees no others, and a retry or a requeue drops them.
"""

import logging
from collections.abc import Mapping
from typing import Any

from celery.app.task import Context

from celery_crond.runs.ticket import HOPS_HEADER, Ticket
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error

_PREFIX = "crond_"


def has_ticket(request: Mapping[str, Any] | None) -> bool:
    """`request` is a message's headers, or the dict that Celery makes of them."""
    while isinstance(request, Mapping):
        if "crond_run" in request or "crond_namespace" in request:
            return True
        request = request.get("headers")
    return False


def custom_headers(request: Mapping[str, Any]) -> dict[str, Any]:
    """All headers but Celery's own, from every level."""
    outer = Context({name: value for name, value in request.items() if name != "headers"}).headers
    nested = request.get("headers")
    inner = custom_headers(nested) if isinstance(nested, Mapping) else {}
    # A tracing library reads its own from the inside. Of ours, the outer were sent last.
    ours = {name: value for name, value in (outer or {}).items() if name.startswith(_PREFIX)}
    return {**(outer or {}), **inner, **ours}


def expose_headers(request: dict[str, Any]) -> None:
    """Makes `task.request.headers` whole, which is also what a retry or a requeue sends on."""
    if request.get("headers") is not None:
        request["headers"] = custom_headers(request)


def read_ticket(request: Mapping[str, Any]) -> Ticket | None:
    """None for a message that is no scheduled run, or whose ticket is damaged. That is logged."""
    if not has_ticket(request):
        return None
    headers, task_id = custom_headers(request), request.get("id")
    try:
        ticket = Ticket.from_headers(headers)
    except (ValueError, LookupError, TypeError, AttributeError, OSError) as error:
        template = (
            "The ticket of {job} is damaged, so {run_id} is unchecked and unrecorded: {error}"
        )
        fields = {"job": headers.get("crond_job"), "run_id": task_id}
        log(logging.ERROR, "ticket_damaged", template, **fields, error=describe_error(error))
        return None
    # Some projects pass a task's headers on to the tasks that it sends.
    is_child = request.get("parent_id") not in (None, task_id) and task_id != ticket.id
    return None if is_child else ticket


def package_headers(request: Any) -> dict[str, Any]:
    headers = request.headers or {}
    return {name: value for name, value in headers.items() if name.startswith(_PREFIX)}


def attempt_number(request: Any) -> int:
    """Grows with each further message of a run."""
    return int(request.retries or 0) + hops(request)


def hops(request: Any) -> int:
    return int((request.headers or {}).get(HOPS_HEADER, 0))
