"""Helpers for testing your own jobs. They need no Redis, no broker and no worker."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime, tzinfo
from typing import Any

from celery_crond.beat.message import NAME_HEADER, evaluate_arguments
from celery_crond.control.forecast import read_time
from celery_crond.control.inventory import Inventory
from celery_crond.errors import UnknownJob
from celery_crond.locks.memory import locks_in_memory
from celery_crond.runs.current import Run, run_of, running_as
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.actions import Call, Command
from celery_crond.schedule.entries import read_entry
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.sources.declared_sources import load_sources
from celery_crond.util.suggest import suggest
from celery_crond.util.times import SECOND, name_zone
from celery_crond.worker.jobs.command import run_command
from celery_crond.worker.jobs.perform import call_function, command_variables
from celery_crond.worker.jobs.task_body import lock_options_of
from celery_crond.worker.locking.run_locked import run_call_locked
from celery_crond.worker.stopping.shield import call_stoppably
from celery_crond.worker.stopping.timeout import TimeLimit

__all__ = ["run_job", "scheduled_run"]

_NAMESPACE = "test"


@contextmanager
def scheduled_run(
    name: str,
    at: datetime | str = "now",
    *,
    timezone: str | tzinfo | None = None,
    late: bool = False,
) -> Iterator[Run]:
    """Make the code in the block part of a scheduled run, with all locks held in memory.

    Args:
        name: The job's name. No schedule needs to have it.
        at: The slot, as a datetime or ISO 8601 text.
        timezone: The job's zone. The default is that of `at`, or else UTC.
        late: What the run's `late` is.

    Returns:
        A context manager that gives the `Run`, which `current_run()` returns inside it.

    Example:
        with scheduled_run("invoices", at="2027-03-01 05:00", timezone="Europe/Berlin"):
            invoice()
    """
    zone = name_zone(timezone or getattr(at, "tzinfo", None) or "UTC")
    ticket = Ticket(_NAMESPACE, name, _read_slot(at, zone), zone, late=late)
    with running_as(ticket), locks_in_memory():
        yield run_of(ticket)


def run_job(app: Any, name: str, at: datetime | str = "now") -> Any:
    """Run a job once in this process, with its entry's arguments, lock and timeout.

    The entry's `retries` are not made, and the job runs even if it is disabled or `at` is no slot.

    Args:
        app: The Celery app. The job is in its configuration, or in one of its `crond_sources`.
        name: The job's name.
        at: The slot, as a datetime or ISO 8601 text. With no offset, it is in the job's zone.

    Returns:
        What the task or the function returns. For a command, a dict with `exit_code` and `output`.

    Raises:
        UnknownJob: There is no such job, or the app lacks its task.
        Exception: Whatever the job raises, which is a `CommandFailed` for a command.

    Example:
        run_job(app, "invoices", at="2027-03-01 05:00")
    """
    settings = Settings(app)
    job = _find_job(settings, name)
    ticket = Ticket(_NAMESPACE, name, _read_slot(at, job.zone), job.zone)
    lock = job.action.lock if job.action else lock_options_of(job.rules)
    with running_as(ticket), locks_in_memory():
        if lock is None:
            return _perform(settings, job, ticket)
        return run_call_locked(
            lock.name or name, lock, app, lambda: _perform(settings, job, ticket)
        )


def _read_slot(at: object, zone: str) -> int:
    return read_time(at, "at", zone, int(time.time()) * SECOND)


def _find_job(settings: Settings, name: str) -> Job:
    inventory = Inventory(settings)
    configured = inventory.catalog.jobs
    if name in configured:
        return configured[name]
    for source in load_sources(settings):
        # In this thread, so that it sees the rows of the test's own transaction.
        reading = source.read(configured)
        if reading and (entry := reading.entries.get(name)):
            if isinstance(entry, Exception):
                raise entry
            return read_entry(name, entry, inventory.defaults)
    inventory.catalog.checked()  # Raises if entries are broken, as this one may be.
    raise UnknownJob(f"no job is named {name!r:.200}{suggest(name, configured)}")


def _perform(settings: Settings, job: Job, ticket: Ticket) -> Any:
    action = job.action
    if isinstance(action, Command):
        return run_command(action, command_variables(ticket, ticket.id), settings)
    timeout = action.timeout if action else job.rules.timeout
    with TimeLimit(timeout) if timeout else nullcontext():
        if isinstance(action, Call):
            return call_stoppably(lambda: call_function(action, run_of(ticket)))
        return call_stoppably(lambda: _apply(settings.app, job, ticket))


def _apply(app: Any, job: Job, ticket: Ticket) -> Any:
    if (task := app.tasks.get(job.task)) is None:
        raise UnknownJob(f"this app has no task {job.task!r}, which {job.name!r} runs")
    headers = {NAME_HEADER: job.name, **(job.options.get("headers") or {})}
    result = task.apply(*evaluate_arguments(job), task_id=ticket.id, headers=headers, throw=False)
    return result.get(disable_sync_subtasks=False)
