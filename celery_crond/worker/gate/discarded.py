"""Records a run whose message Celery threw away before it reached the gate."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from celery.app.task import Context

from celery_crond.errors import ConfigError, StoreError
from celery_crond.locks.app_context import AppContext
from celery_crond.runs import announce
from celery_crond.runs.ending import Ending
from celery_crond.store import runs
from celery_crond.worker.gate.headers import attempt_number, custom_headers, read_ticket


def close_discarded(app: Any, request: Mapping[str, Any], ending: Ending, *, final: bool) -> None:
    """Unless `final`, another copy may still run. If the store is down, a beat closes it later."""
    if ticket := read_ticket(request):
        attempt = attempt_number(Context(request, headers=custom_headers(request)))
        with suppress(StoreError, ConfigError):
            store = AppContext.of(app).store_for(ticket.namespace)
            if runs.discard(store, ticket, attempt, ending, final=final):
                announce.ended(ticket, ending)
