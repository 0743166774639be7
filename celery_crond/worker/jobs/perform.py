"""What a worker does with the message of a shell or a call job."""

import inspect
import logging
import pkgutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

from celery_crond.errors import ConfigError, JobRefused, KeeperError, StoreError
from celery_crond.locks.app_context import AppContext
from celery_crond.runs.current import Run, active_ticket, run_of
from celery_crond.runs.outcomes import Reason
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.actions import Call, Command, read_command, wants_run
from celery_crond.schedule.job import JobKind
from celery_crond.store.runs import NonceStatus, spend_nonce
from celery_crond.store.waiting import breaker, wait_for_store
from celery_crond.util.fingerprint import exact_digest
from celery_crond.util.logs import log
from celery_crond.util.platforms import require_posix
from celery_crond.util.signing import MESSAGE, verify
from celery_crond.util.times import SECOND, to_iso
from celery_crond.util.tokens import new_token
from celery_crond.worker.gate.attempt import active_attempt
from celery_crond.worker.gate.requeue import backoff, put_back
from celery_crond.worker.jobs.command import CommandResult, draining, run_command
from celery_crond.worker.jobs.versions import find_own_job
from celery_crond.worker.keeper.journal import journal
from celery_crond.worker.locking.run_locked import run_task_locked
from celery_crond.worker.stopping.shield import call_stoppably
from celery_crond.worker.stopping.timeout import TimeLimit


def run_job(task: Any, args: Sequence[Any], kwargs: Mapping[str, Any], kind: JobKind) -> Any:
    ticket = active_ticket.get()
    try:
        if kind == "shell" and not args and list(kwargs) == ["command"]:
            return _run_signed(task, ticket, kwargs["command"])
        if args or kwargs or ticket is None:
            raise JobRefused("a message may only name a declared job, or carry a signed command")
        job = find_own_job(task, ticket, kind)
    except JobRefused as refusal:
        fields = {"job": ticket and ticket.job, "run_id": task.request.id, "error": str(refusal)}
        log(logging.ERROR, "job_refused", "Refused the message {run_id}: {error}", **fields)
        raise
    assert job.action is not None
    attempt = active_attempt.get()
    family_lock = attempt.admission.family_lock if attempt else None
    return _perform(task, family_lock or ticket.job, job.action, ticket, lambda: None)


def execute_command(
    app: Any, command: Command, ticket: Ticket | None, run_id: str
) -> CommandResult:
    require_posix("a shell job")
    context = AppContext.of(app)
    with suppress(KeeperError):  # The command's own watcher still ends it with its worker.
        journal.attach(context.connection_if_any, wait=False)
    return run_command(command, command_variables(ticket, run_id), context.settings)


def command_variables(ticket: Ticket | None, run_id: str) -> dict[str, str]:
    slot = (ticket.slot, ticket.zone) if ticket else (int(time.time()) * SECOND, "UTC")
    job = ticket.job if ticket else ""
    return {"CROND_RUN_ID": run_id, "CROND_JOB": job, "CROND_SCHEDULED_AT": to_iso(*slot)}


def _run_signed(task: Any, ticket: Ticket | None, envelope: object) -> Any:
    context = AppContext.of(task.app)
    content = verify(context.settings.signing_key, MESSAGE, envelope)
    if content.get("run") != (ticket and ticket.path):
        raise JobRefused("the command was signed for another run")
    command, token = read_command(content["entry"]), new_token()
    store = context.store_for(ticket.namespace if ticket else content["namespace"])

    try:
        breaker.check(store)
        breaker.call(store.connection.ping)
    except StoreError:
        if task.request.is_eager:
            raise
        put_back(task, active_attempt.get(), backoff(task.request))

    # Only once the lock is settled: a message that has to wait comes round again.
    def spend_signature() -> None:
        status = wait_for_store(
            lambda: spend_nonce(store, content["nonce"], token, content["expires"])
        )
        if status is not NonceStatus.FRESH:
            cause = "has expired" if status is NonceStatus.EXPIRED else "was used before (a replay)"
            raise JobRefused(f"the command's signature {cause}")

    identity = [command.argv, command.env, command.cwd, command.stdin, command.user]
    name = ticket.job if ticket else f"shell:{exact_digest(identity)}"
    result = _perform(task, name, command, ticket, spend_signature)
    if "skipped" in result:
        spend_signature()
    return result


def _perform(
    task: Any,
    lock_name: str,
    action: Command | Call,
    ticket: Ticket | None,
    before_body: Callable[[], None],
) -> Any:
    if draining.is_set():
        put_back(task, active_attempt.get(), backoff(task.request), Reason.SHUTDOWN)

    def body() -> Any:
        before_body()
        if isinstance(action, Command):
            return execute_command(task.app, action, ticket, task.request.id)
        assert ticket is not None
        with TimeLimit(action.timeout) if action.timeout else nullcontext():
            call_stoppably(lambda: call_function(action, run_of(ticket)))
        return None  # What the function returns may be nothing that a result backend can store.

    if action.lock is None:
        return body()
    return run_task_locked(task, action.lock.name or lock_name, action.lock, body)


def call_function(action: Call, run: Run) -> object:
    target = action.target
    function = pkgutil.resolve_name(target) if isinstance(target, str) else target
    first = [run] if wants_run(function, action) else []
    result = function(*first, *action.args, **action.kwargs)
    if inspect.iscoroutine(result) or inspect.isgenerator(result):
        result.close()
        raise ConfigError("call needs a plain function: an async one or a generator runs later")
    return result
