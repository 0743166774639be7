"""Hooks a worker, with no set-up. Every `celery` command imports this, so the rest loads on use."""

import logging
import os
import re
import sys
from typing import Any

from celery import Task, current_task, shared_task, signals
from celery.app import utils
from celery.exceptions import WorkerLostError

from celery_crond.errors import CommandFailed, ConfigError, JobRefused
from celery_crond.runs.ticket import active_ticket
from celery_crond.settings import Settings
from celery_crond.util.logs import log
from celery_crond.util.pool_process import join_parent_worker
from celery_crond.worker.gate.headers import HOPS_HEADER, expose_headers, has_ticket, read_ticket

_TRACER = "_crond_tracer"
# The key in a run's request by which its worker tells the gate of Celery's hard time limit.
_TIME_LIMIT = "_crond_time_limit"
_POOLS_WITH_TIME_LIMITS = ("celery.concurrency.prefork", "celery.concurrency.gevent")

_worker_pid = 0


def _get_tracer(task: Any) -> Any:
    if _TRACER not in vars(task):
        # A worker that started before this module was imported has stored its tracers here.
        _set_tracer(task, vars(task).get("__trace__"))
    return vars(task)[_TRACER]


def _set_tracer(task: Any, trace: Any) -> None:
    may_requeue = hasattr(task.run, "_crond_wrappers")

    def gated(task_id: str, args: Any, kwargs: Any, request: Any = None) -> Any:
        if not has_ticket(request):
            if request and (may_requeue or HOPS_HEADER in request):
                expose_headers(request)
            return trace(task_id, args, kwargs, request)
        from celery_crond.worker.gate.admission import pass_through

        time_limit = request.pop(_TIME_LIMIT, None)
        expose_headers(request)
        return pass_through(task, trace, task_id, args, kwargs, request, time_limit)

    vars(task)[_TRACER] = trace and gated


# Every pool runs a message through its task's tracer. Around that, a duplicate fires no signal and
# stores no state, and no base class can get in the way.
Task.__trace__ = _GATE = property(_get_tracer, _set_tracer)

# `celery report` and `inspect conf` would show the password in the store's URL.
utils.HIDDEN_SETTINGS = re.compile(f"{utils.HIDDEN_SETTINGS.pattern}|CROND_REDIS_", re.IGNORECASE)

# The short repr keeps a command's output out of Celery's log.
_JOB_TASK = {"bind": True, "base": Task, "resultrepr_maxsize": 16}
_JOB_TASK["throws"] = (CommandFailed, JobRefused)


@shared_task(name="celery_crond.shell", **_JOB_TASK)  # type: ignore[untyped-decorator]
def shell(self: Any, *args: Any, **kwargs: Any) -> Any:
    from celery_crond.worker.jobs.perform import run_job

    return run_job(self, args, kwargs, "shell")


@shared_task(name="celery_crond.call", **_JOB_TASK)  # type: ignore[untyped-decorator]
def call(self: Any, *args: Any, **kwargs: Any) -> Any:
    from celery_crond.worker.jobs.perform import run_job

    return run_job(self, args, kwargs, "call")


def _on_worker_init(sender: Any, **_: Any) -> None:
    global _worker_pid
    _worker_pid = os.getpid()
    # For a pool whose processes are spawned, and so import only what the app names.
    sender.app.conf.include = tuple({*sender.app.conf.include, __name__})
    try:
        Settings(sender.app)
        _check_gate(sender.app)
    except ConfigError as error:
        sys.exit(f"celery-crond: {error}")  # Celery would swallow any other exception.


def _check_gate(app: Any) -> None:
    for name, task in app.tasks.items():
        if getattr(type(task), "__trace__", None) is not _GATE:
            raise ConfigError(
                f"the gate can't guard the task {name!r}, so its scheduled runs could double: "
                "its class, or another library, has replaced Task.__trace__"
            )


def _on_process_init(**_: Any) -> None:
    if os.getpid() != _worker_pid:  # The solo pool sends this signal too.
        join_parent_worker()


def _on_worker_ready(sender: Any, **_: Any) -> None:
    from celery_crond.worker.startup import prepare_worker

    prepare_worker(sender.app, sender.timer)


def _on_received(sender: Any, request: Any, **_: Any) -> None:
    """Only the worker's main process knows a limit from its command line or its remote control."""
    if has_ticket(request.request_dict) and _has_time_limits(sender.pool):
        limit = request.time_limits[0] or request.task.time_limit or sender.controller.time_limit
        request.request_dict[_TIME_LIMIT] = limit


def _has_time_limits(pool: Any) -> bool:
    return any(base.__module__ in _POOLS_WITH_TIME_LIMITS for base in type(pool).__mro__)


def _on_revoked(sender: Any, request: Any, terminated: bool, expired: bool, **_: Any) -> None:
    if not terminated and has_ticket(vars(request)):
        from celery_crond.worker.gate.admission import close_discarded

        outcome, reason = ("expired", "expired") if expired else ("skipped", "revoked")
        ending = {"outcome": outcome, "reason": reason}
        close_discarded(sender.app, vars(request), ending, final=True)


def _on_unknown(sender: Any, message: Any, name: str, id: str, **_: Any) -> None:
    if has_ticket(message.headers):
        from celery_crond.worker.gate.admission import close_discarded

        error = f"a worker has no task {name!r}"
        ending = {"outcome": "failed", "reason": "unknown_task", "error": error}
        close_discarded(sender.app, {**message.headers, "id": id}, ending, final=False)


def _on_failure(sender: Any, exception: BaseException, **_: Any) -> None:
    """The keeper records a pool process's death, but has no listeners to tell."""
    if isinstance(exception, WorkerLostError) and (ticket := read_ticket(vars(sender.request))):
        from celery_crond.runs import announce

        announce.ended(ticket, {"outcome": "lost", "reason": "worker_died"}, exception)


def _join_running_task(request: Any) -> None:
    """For a task that imports the package in its body: it is past the gate, but is still a run."""
    message = (
        "celery-crond was first imported by a running task, so this process had no gate until "
        "now; import it in the app's module"
    )
    log(logging.WARNING, "gate_late", message)
    active_ticket.set(read_ticket(vars(request)))

    def leave(task_id: str, **_: Any) -> None:
        if task_id == request.id:
            active_ticket.set(None)
            signals.task_postrun.disconnect(leave)

    signals.task_postrun.connect(leave, weak=False)


signals.worker_init.connect(_on_worker_init)
signals.worker_process_init.connect(_on_process_init)
signals.worker_ready.connect(_on_worker_ready)
signals.task_received.connect(_on_received)
signals.task_revoked.connect(_on_revoked)
signals.task_unknown.connect(_on_unknown)
signals.task_failure.connect(_on_failure)

if current_task and not (current_task.request.called_directly or current_task.request.is_eager):
    _join_running_task(current_task.request)
