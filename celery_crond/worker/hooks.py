"""Hooks a worker, with no set-up. Every `celery` command imports this, so the rest loads on use."""

import logging
import os
import sys
from typing import TYPE_CHECKING, Any

from celery import Task, current_task, shared_task, signals
from celery.exceptions import WorkerLostError

from celery_crond.adapters.apps import hide_settings, resolve_current_app
from celery_crond.adapters.requests import add_notes, call_before_termination, request_dict_of
from celery_crond.adapters.tracer import (
    Tracer,
    has_wrapped_body,
    has_wrapped_tracer,
    wrap_all_tracers,
    wrap_body,
)
from celery_crond.errors import CommandFailed, ConfigError, JobRefused
from celery_crond.runs.current import active_ticket
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import HOPS_HEADER
from celery_crond.settings import Settings
from celery_crond.util.logs import log
from celery_crond.util.pool_process import join_parent_worker, note_shutdown, share_shutdown_flag
from celery_crond.worker.gate.headers import expose_headers, has_ticket, read_ticket
from celery_crond.worker.marks import wrappers_of

if TYPE_CHECKING:
    from celery_crond.sources.crontab_watch import CrontabWatcher

_worker_pid = 0


def install() -> None:
    """All that importing the package does to Celery. A process that is no worker notices little."""
    wrap_all_tracers(_put_gate_around)
    # The store's URL and options can hold a password, and the other two are secret URLs.
    hide_settings("CROND_REDIS_|CROND_NOTIFY|^PING$")
    for name, function in (("celery_crond.shell", shell), ("celery_crond.call", call)):
        shared_task(
            name=name,
            bind=True,
            base=Task,
            throws=(CommandFailed, JobRefused),
            resultrepr_maxsize=16,  # Keeps a command's output out of Celery's log.
        )(function)
    signals.worker_init.connect(_on_worker_init)
    signals.worker_process_init.connect(_on_process_init)
    signals.worker_ready.connect(_on_worker_ready)
    signals.worker_shutting_down.connect(_on_shutting_down)
    signals.task_received.connect(_on_received)
    signals.task_revoked.connect(_on_revoked)
    signals.task_unknown.connect(_on_unknown)
    signals.task_failure.connect(_on_failure)
    if current_task and not (current_task.request.called_directly or current_task.request.is_eager):
        _join_running_task(current_task.request)


def shell(self: Any, *args: Any, **kwargs: Any) -> Any:
    from celery_crond.worker.jobs.perform import run_job

    return run_job(self, args, kwargs, "shell")


def call(self: Any, *args: Any, **kwargs: Any) -> Any:
    from celery_crond.worker.jobs.perform import run_job

    return run_job(self, args, kwargs, "call")


def _put_gate_around(task: Any, trace: Tracer) -> Tracer:
    may_requeue, is_body_wrapped = bool(wrappers_of(task.run)), has_wrapped_body(task)

    def gated(task_id: str, args: Any, kwargs: Any, request: Any = None) -> Any:
        if not has_ticket(request):
            if request and (may_requeue or HOPS_HEADER in request):
                expose_headers(request)
            return trace(task_id, args, kwargs, request)
        from celery_crond.worker.gate.admission import run_behind_gate
        from celery_crond.worker.jobs.task_body import run_task_body

        if not is_body_wrapped:  # Only now, so that a task that is never scheduled stays as it is.
            new_tracer = wrap_body(task, run_task_body, request.get("hostname"))
            return new_tracer(task_id, args, kwargs, request)
        expose_headers(request)
        return run_behind_gate(task, trace, task_id, args, kwargs, request)

    return gated


def _on_worker_init(sender: Any, **_: Any) -> None:
    global _worker_pid
    _worker_pid = os.getpid()
    share_shutdown_flag()
    call_before_termination(_before_termination)
    # For a pool whose processes are spawned, and so import only what the app names.
    sender.app.conf.include = tuple({*sender.app.conf.include, __name__})
    try:
        _find_crontabs(sender.app)  # Checks the settings, and reads the files before a pool forks.
        _check_gate(sender.app)
    except ConfigError as error:
        sys.exit(f"celery-crond: {error}")  # Celery would swallow any other exception.


def _check_gate(app: Any) -> None:
    for name, task in app.tasks.items():
        if not has_wrapped_tracer(task):
            raise ConfigError(
                f"the gate can't guard the task {name!r}, so its scheduled runs could double: "
                "its class, or another library, has replaced Task.__trace__"
            )


def _on_process_init(**_: Any) -> None:
    if os.getpid() != _worker_pid:  # The solo pool sends this signal too.
        join_parent_worker()
        if crontabs := _find_crontabs(resolve_current_app()):
            crontabs.start(role=None)  # The main process logs for all.


def _find_crontabs(app: Any) -> "CrontabWatcher | None":
    if not Settings(app).has_crontabs:
        return None
    from celery_crond.worker.jobs.declared import crontabs_of

    return crontabs_of(app)


def _on_worker_ready(sender: Any, **_: Any) -> None:
    from celery_crond.worker.startup import prepare_worker

    prepare_worker(sender)


def _on_shutting_down(**_: Any) -> None:
    note_shutdown()


def _on_received(sender: Any, request: Any, **_: Any) -> None:
    if has_ticket(request_dict_of(request)) or wrappers_of(request.task.run):
        add_notes(sender, request)


def _before_termination(request: Any) -> None:
    if has_ticket(request_dict_of(request)):
        from celery_crond.worker.gate.main_process import note_termination

        note_termination(request.app, request_dict_of(request))


def _on_revoked(sender: Any, request: Any, terminated: bool, expired: bool, **_: Any) -> None:
    if not terminated and has_ticket(vars(request)):
        from celery_crond.worker.gate.main_process import close_discarded

        if expired:
            ending = Ending(Outcome.EXPIRED, Reason.EXPIRED)
        else:
            ending = Ending(Outcome.SKIPPED, Reason.REVOKED)
        close_discarded(sender.app, vars(request), ending, final=True)


def _on_unknown(sender: Any, message: Any, name: str, id: str, **_: Any) -> None:
    if has_ticket(message.headers):
        from celery_crond.worker.gate.main_process import close_discarded

        ending = Ending(Outcome.FAILED, Reason.UNKNOWN_TASK, f"a worker has no task {name!r}")
        close_discarded(sender.app, {**message.headers, "id": id}, ending, final=False)


def _on_failure(sender: Any, exception: BaseException, **_: Any) -> None:
    if isinstance(exception, WorkerLostError) and has_ticket(vars(sender.request)):
        from celery_crond.worker.gate.main_process import announce_death

        announce_death(sender.app, vars(sender.request), exception)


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
