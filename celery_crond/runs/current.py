"""A run as its task sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime

from celery_crond.runs.ticket import Ticket
from celery_crond.util.times import find_zone, to_datetime


@dataclass(frozen=True, slots=True)
class Run:
    """One job at one slot. `current_run()` returns it, and the signals carry it.

    Attributes:
        job_name: The job's name in the schedule.
        scheduled_at: The slot, in the job's zone. Use it, not the clock, to decide which day to
            bill: it is the same when the run is late, caught up or retried.
        id: The Celery task id. It is a UUID derived from the namespace, the job and the slot, so
            it serves as an idempotency key. A triggered or backfilled run has an id of its own.
        late: Whether the run was sent over 5 s after it was due, or after a later slot was due.
    """

    job_name: str
    scheduled_at: datetime
    id: str
    late: bool


active_ticket: ContextVar[Ticket | None] = ContextVar("crond_ticket", default=None)


def current_run() -> Run | None:
    """Return the scheduled run that the calling code is part of, or None outside one.

    It is also set in a retry of the run, but not in other tasks that the run sends.

    Example:
        @app.task
        def invoice():
            run = current_run()
            bill(run.scheduled_at.date() if run else date.today())
    """
    ticket = active_ticket.get()
    return run_of(ticket) if ticket else None


def run_of(ticket: Ticket) -> Run:
    scheduled_at = to_datetime(ticket.slot, find_zone(ticket.zone))
    return Run(ticket.job, scheduled_at, ticket.id, ticket.late)


@contextmanager
def running_as(ticket: Ticket | None) -> Iterator[None]:
    """Sets what `current_run()` gives inside the block."""
    outer = active_ticket.set(ticket)
    try:
        yield
    finally:
        active_ticket.reset(outer)
