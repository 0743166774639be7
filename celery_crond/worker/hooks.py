"""Hooks a worker, with no set-up. Every `celery` command imports this, so the rest loads on use."""

import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from celery import Task, shared_task, signals
from celery.app import utils
from celery.app.task import Context
from celery.exceptions import WorkerLostError

from ..errors import CommandFailed, ConfigError, JobRefused
from ..pool import join_parent_worker
from ..settings import Settings

_TRACER = "_crond_tracer"
_worker_pid = 0


def _has_ticket(headers: Mapping[str, Any] | None) -> bool:
    return headers is not None and "crond_run" in headers


def _get_tracer(task: Any) -> Any:
    return vars(task).get(_TRACER)


def _set_tracer(task: Any, trace: Any) -> None:
    def gated(task_id: str, args: Any, kwargs: Any, request: Any = None) -> Any:
        if not (request and (_has_ticket(request) or _has_ticket(request.get("headers")))):
            return trace(task_id, args, kwargs, request)
        from .gate import pass_through

        return pass_through(task, trace, task_id, args, kwargs, request)

    vars(task)[_TRACER] = trace and gated


# Every pool runs a message through its task's tracer. Around that, a duplicate fires no signal and
# stores no state, and no base class can get in the way.
Task.__trace__ = property(_get_tracer, _set_tracer)

# `celery report` and `inspect conf` would show the password in the store's URL.
utils.HIDDEN_SETTINGS = re.compile(f"{utils.HIDDEN_SETTINGS.pattern}|CROND_REDIS_", re.IGNORECASE)

# The short repr keeps a command's output out of Celery's log.
_JOB_TASK = {"bind": True, "base": Task, "resultrepr_maxsize": 16}
_JOB_TASK["throws"] = (CommandFailed, JobRefused)


@shared_task(name="celery_crond.shell", **_JOB_TASK)  # type: ignore[untyped-decorator]
def shell(self: Any, *args: Any, **kwargs: Any) -> Any:
    from .jobs import run_job

    return run_job(self, args, kwargs, "shell")


@shared_task(name="celery_crond.call", **_JOB_TASK)  # type: ignore[untyped-decorator]
def call(self: Any, *args: Any, **kwargs: Any) -> Any:
    from .jobs import run_job

    return run_job(self, args, kwargs, "call")


def _on_worker_init(sender: Any, **_: Any) -> None:
    global _worker_pid
    _worker_pid = os.getpid()
    # For a pool whose processes are spawned, and so import only what the app names.
    sender.app.conf.include = tuple({*sender.app.conf.include, __name__})
    try:
        Settings(sender.app)
    except ConfigError as error:
        sys.exit(f"celery-crond: {error}")  # Celery would swallow any other exception.


def _on_process_init(**_: Any) -> None:
    if os.getpid() != _worker_pid:  # The solo pool sends this signal too.
        join_parent_worker()


def _on_worker_ready(sender: Any, **_: Any) -> None:
    app, settings = sender.app, Settings(sender.app)
    entries = (app.conf.beat_schedule or {}).values()
    has_jobs = any(isinstance(e, Mapping) and (e.get("shell") or e.get("call")) for e in entries)
    has_locks = any(hasattr(task.run, "_crond_uses_store") for task in app.tasks.values())
    if has_locks or has_jobs or settings.crontabs or settings.system_crontabs:
        from .startup import prepare_worker

        prepare_worker(app, sender.timer)


def _on_revoked(sender: Any, request: Any, terminated: bool, expired: bool, **_: Any) -> None:
    if not terminated and _has_ticket(request.headers):
        from .gate import close_discarded

        outcome, reason = ("expired", "expired") if expired else ("skipped", "revoked")
        ending = {"outcome": outcome, "reason": reason}
        close_discarded(sender.app, request.headers, request, ending, final=True)


def _on_unknown(sender: Any, message: Any, name: str, id: str, **_: Any) -> None:
    if _has_ticket(message.headers):
        from .gate import close_discarded

        error = f"a worker has no task {name!r}"
        ending = {"outcome": "failed", "reason": "unknown_task", "error": error}
        context = Context(message.headers, id=id)
        close_discarded(sender.app, message.headers, context, ending, final=False)


def _on_failure(sender: Any, exception: BaseException, **_: Any) -> None:
    """The keeper records a pool process's death, but has no listeners to tell."""
    request = sender.request
    if isinstance(exception, WorkerLostError) and _has_ticket(request.headers):
        from .. import announce
        from .gate import read_ticket

        if ticket := read_ticket(request.headers, request.id, request.parent_id):
            announce.ended(ticket, {"outcome": "lost", "reason": "worker_died"}, exception)


signals.worker_init.connect(_on_worker_init)
signals.worker_process_init.connect(_on_process_init)
signals.worker_ready.connect(_on_worker_ready)
signals.task_revoked.connect(_on_revoked)
signals.task_unknown.connect(_on_unknown)
signals.task_failure.connect(_on_failure)
