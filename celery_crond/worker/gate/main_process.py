"""Tells the store what a worker's main process does to a run, outside the gate."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from celery.app.task import Context

from celery_crond.errors import ConfigError, StoreError
from celery_crond.locks.app_context import AppContext
from celery_crond.runs import announce
from celery_crond.runs.ending import Ending, Stop
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import Ticket
from celery_crond.store import runs
from celery_crond.store.admin import stop_runs
from celery_crond.store.runs import Death
from celery_crond.store.store import Store
from celery_crond.worker.gate.headers import attempt_number, custom_headers, read_ticket

# In seconds. It is short, as the worker takes no messages meanwhile.
_KEEPER_PATIENCE = 1.0


def close_discarded(app: Any, request: Mapping[str, Any], ending: Ending, *, final: bool) -> None:
    """Unless `final`, another copy may still run. If the store is down, a beat closes it later."""
    if ticket := read_ticket(request):
        attempt = _attempt_number(request)
        with suppress(StoreError, ConfigError):
            if runs.discard(_store_of(app, ticket), ticket, attempt, ending, final=final):
                announce.ended(ticket, ending)


def note_termination(app: Any, request: Mapping[str, Any]) -> None:
    """Comes before Celery kills a revoked task, so that its run is not taken for lost."""
    if ticket := read_ticket(request):
        stop = Stop(Reason.REVOKED, f"a revoke on {request.get('hostname')}")
        with suppress(StoreError, ConfigError):
            stop_runs(_store_of(app, ticket), ticket.job, [ticket.key], stop)


def announce_death(app: Any, request: Mapping[str, Any], exception: BaseException) -> None:
    """The keeper records a pool process's death, but has no listeners to tell."""
    if (ticket := read_ticket(request)) is None:
        return
    loss = Ending(Outcome.LOST, Reason.WORKER_DIED)
    try:
        ending = _await_keeper(_store_of(app, ticket), ticket, _attempt_number(request)).ending
    except (StoreError, ConfigError):
        ending = loss
    if ending:
        announce.ended(ticket, ending, exception)
    else:
        announce.retrying(ticket, loss)


def _await_keeper(store: Store, ticket: Ticket, attempt: int) -> Death:
    """Only the keeper knows whether it killed the process itself, and why."""
    deadline = time.monotonic() + _KEEPER_PATIENCE
    while True:
        death = runs.read_death(store, ticket, attempt)
        if death.is_recorded or time.monotonic() >= deadline:
            return death
        time.sleep(0.05)


def _attempt_number(request: Mapping[str, Any]) -> int:
    return attempt_number(Context(request, headers=custom_headers(request)))


def _store_of(app: Any, ticket: Ticket) -> Store:
    return AppContext.of(app).store_for(ticket.namespace)
