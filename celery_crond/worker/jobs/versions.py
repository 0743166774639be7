"""Finds a worker's own definition of a run's job, while a deploy or an edit is under way."""

import logging
import time
from typing import Any, NoReturn

from celery_crond.errors import JobRefused, StoreError
from celery_crond.locks.host import this_worker
from celery_crond.runs.outcomes import Reason
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import Job, JobKind
from celery_crond.store.crontabs import find_version
from celery_crond.util.logs import log
from celery_crond.worker.gate.attempt import active_attempt
from celery_crond.worker.gate.requeue import backoff, put_back
from celery_crond.worker.jobs.declared import crontabs_of, find_declared, list_catalogs

# A job that this worker does not know is requeued for this many seconds, in case of a deploy.
UNKNOWN_JOB_PATIENCE = 600.0
# The same for a crontab line of which it has another version. It then runs that.
OTHER_VERSION_PATIENCE = 15.0
UNKNOWN_SINCE_HEADER = "crond_unknown_since"
_HAND_ON_WAIT = 0.2


def find_own_job(task: Any, ticket: Ticket, kind: JobKind) -> Job:
    """Ends the task instead if its message is better left to another worker, or for later."""
    job = _find_line(task, ticket) if ticket.rules.version else find_declared(task.app, ticket.job)
    if job is None or job.kind != kind:
        _await_deploy(task, ticket)
    return job


def _find_line(task: Any, ticket: Ticket) -> Job | None:
    crontabs, version, attempt = crontabs_of(task.app), ticket.rules.version, active_attempt.get()
    crontabs.start(role=None)  # A worker has done so already, but a beat that is eager has not.
    lines = crontabs.loaded.catalog.jobs
    own = lines.get(ticket.job)
    if (own and own.rules.version == version) or attempt is None:
        return own
    try:
        relatives, is_elsewhere = find_version(attempt.store, ticket.job, version, this_worker().id)
    except StoreError:
        put_back(task, attempt, backoff(task.request))
    own = own or next((lines[name] for name in relatives if name in lines), None)
    if own is None or own.rules.version == version:
        return own
    # No other host can take a run that is for this one.
    can_go_elsewhere = is_elsewhere and not ticket.host
    is_about_to_reload = crontabs.has_unread_change() or crontabs.loaded.catalog.jobs is not lines
    if (can_go_elsewhere or is_about_to_reload) and _waited(task) < OTHER_VERSION_PATIENCE:
        _requeue(task, _HAND_ON_WAIT, Reason.OTHER_VERSION)
    template = "{job} for {slot} runs as this worker's crontab has it, at {line}"
    where = own.crontab_line and own.crontab_line.where
    log(logging.WARNING, "other_version", template, **ticket.log_fields(), line=where)
    return own


def _await_deploy(task: Any, ticket: Ticket) -> NoReturn:
    problems = [problem for catalog in list_catalogs(task.app) for problem in catalog.problems]
    problems += crontabs_of(task.app).loaded.refusals
    cause = f"this worker's configuration does not declare the job {ticket.job!r}"
    cause = "; ".join([cause, *problems[:3]])
    if _waited(task) > UNKNOWN_JOB_PATIENCE or task.request.is_eager:
        raise JobRefused(cause)
    if UNKNOWN_SINCE_HEADER not in task.request.headers:
        template = "Requeued, as {error}"
        log(logging.WARNING, "job_unknown", template, **ticket.log_fields(), error=cause)
    _requeue(task, backoff(task.request), Reason.JOB_UNKNOWN)


def _requeue(task: Any, wait: float, reason: Reason) -> NoReturn:
    since = time.time() - _waited(task)
    put_back(task, active_attempt.get(), wait, reason, {UNKNOWN_SINCE_HEADER: since})


def _waited(task: Any) -> float:
    """The seconds since a worker first passed the message on."""
    now = time.time()
    return now - float((task.request.headers or {}).get(UNKNOWN_SINCE_HEADER, now))
