"""What a worker does once it is ready."""

import logging
from collections.abc import Mapping
from typing import Any

from celery import signals
from celery.concurrency import get_implementation
from celery.worker.control import inspect_command

from celery_crond.errors import ConfigError, KeeperError, StoreError
from celery_crond.locks.app_context import AppContext
from celery_crond.preflight.survey import GATE_COMMAND
from celery_crond.schedule.job import SHELL_TASK
from celery_crond.schedule.timing import TimingKind
from celery_crond.store.connection import open_connections
from celery_crond.store.reading import read_overview
from celery_crond.util.logs import log
from celery_crond.util.platforms import IS_POSIX
from celery_crond.util.tokens import new_token
from celery_crond.worker.jobs.declared import crontabs_of, list_catalogs
from celery_crond.worker.jobs.orphans import reap_orphans_if_first_process
from celery_crond.worker.jobs.reboot import start_reboot_jobs
from celery_crond.worker.keeper.journal import TrackedResource, journal, log_keeper_failure
from celery_crond.worker.keeper.protocol import MarkerResource, Phase, StoreRef
from celery_crond.worker.marks import uses_store
from celery_crond.worker.presence import Presence

_KEEPER_CHECK_INTERVAL = 0.5
_BUILT_IN_TASKS = ("celery.", "celery_crond.")


def prepare_worker(consumer: Any) -> None:
    app, timer = consumer.app, consumer.timer
    context = AppContext.of(app)
    # Tells a survey that this worker can be asked about its gate.
    setattr(app.tasks[SHELL_TASK], GATE_COMMAND, True)
    _check_store(context)
    _start_presence(consumer, context)
    if not IS_POSIX:
        return
    # A pool process can't replace a keeper while its task holds the GIL.
    timer.call_repeatedly(_KEEPER_CHECK_INTERVAL, _look_after_keepers)
    reap_orphans_if_first_process(runs_other_tasks=_runs_other_tasks(consumer))
    has_jobs = _has_shell_or_call_jobs(app, context)
    if has_jobs:
        _load_jobs(app)
    has_locks = any(uses_store(task.run) for task in app.tasks.values())
    if has_jobs or (has_locks and not context.has_file_locker):
        _start_keeper(context)


def _start_presence(consumer: Any, context: AppContext) -> None:
    crontabs = crontabs_of(consumer.app) if context.settings.has_crontabs else None
    if crontabs:
        crontabs.start("worker")
    if context.registry:
        presence = Presence(consumer, context.registry, crontabs)
        presence.start()
        signals.worker_shutdown.connect(
            lambda **_: presence.stop(), sender=consumer.controller, weak=False
        )


def _runs_other_tasks(consumer: Any) -> bool:
    """Whether this process runs any code but that of shell jobs."""
    if isinstance(consumer.pool, get_implementation("prefork")):
        return False
    has_tasks = any(not name.startswith(_BUILT_IN_TASKS) for name in consumer.app.tasks)
    return has_tasks or bool(consumer.app.conf.beat_schedule)


def _check_store(context: AppContext) -> None:
    """The gate needs the store."""
    try:
        _ = context.connection
    except ConfigError as error:
        # With a locker of its own, it may well be meant to have no store.
        level = logging.WARNING if context.settings.locker is None else logging.INFO
        template = "This worker has no store, so scheduled runs would go unchecked here: {error}"
        log(level, "gate_unconfigured", template, error=str(error))


@inspect_command(name=GATE_COMMAND, visible=False)  # type: ignore[untyped-decorator]
def _describe_gate(state: Any, namespace: str) -> dict[str, object]:
    """For beats and `crond check`: which store this worker's gate reaches."""
    try:
        return {"epoch": read_overview(AppContext.of(state.app).store_for(namespace)).epoch}
    except ConfigError as error:
        return {"error": str(error)}
    except StoreError as error:
        return {"error": str(error), "runs_wait": True}


def _has_shell_or_call_jobs(app: Any, context: AppContext) -> bool:
    entries = (app.conf.beat_schedule or {}).values()
    has_entries = any(isinstance(e, Mapping) and (e.get("shell") or e.get("call")) for e in entries)
    return bool(has_entries or context.settings.has_crontabs)


def _load_jobs(app: Any) -> None:
    entries, lines = list_catalogs(app)
    for problem in (*entries.problems, *lines.problems):
        log(logging.ERROR, "job_error", "This worker can't run {error}", error=problem)
    enabled = (job for job in (entries.jobs | lines.jobs).values() if job.timing.is_enabled)
    if at_boot := [job for job in enabled if job.timing.kind == TimingKind.REBOOT]:
        start_reboot_jobs(app, at_boot)


def _start_keeper(context: AppContext) -> None:
    try:
        journal.attach(context.connection_if_any, wait=False)
    except KeeperError as error:
        log_keeper_failure(error)
    if context.registry:
        marker = MarkerResource(StoreRef.of(context.registry))
        journal.put(TrackedResource(new_token(), marker), Phase.PERMANENT)


def _look_after_keepers() -> None:
    for connection in list(open_connections):
        journal.adopt(connection)
    journal.poll()
