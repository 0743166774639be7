"""Cron for a Celery fleet: many beats, each run once, missed runs caught up."""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from celery_crond import signals
    from celery_crond.beat.scheduler import Scheduler
    from celery_crond.control.control import Control
    from celery_crond.errors import (
        BrokerError,
        CommandExited,
        CommandFailed,
        CommandKilled,
        CommandNotStarted,
        CommandTimedOut,
        ConfigError,
        CrondError,
        JobRefused,
        LockBusy,
        LockLost,
        ScheduleError,
        Stopped,
        StoreError,
        StoreFormatError,
        TimedOut,
        UnknownJob,
    )
    from celery_crond.locks.file import FileLocker
    from celery_crond.locks.locker import Locker, RecoverableLocker
    from celery_crond.locks.probe import ProcessProbe
    from celery_crond.locks.redis import RedisLocker
    from celery_crond.locks.verdict import Verdict
    from celery_crond.runs.current import Run, current_run
    from celery_crond.schedule.cron import Cron
    from celery_crond.schedule.spec import JobSpec
    from celery_crond.schedule.triggers import Every, Trigger
    from celery_crond.worker.jobs.enqueue import enqueue_shell
    from celery_crond.worker.locking.current import current_lock
    from celery_crond.worker.locking.hold_lock import hold_lock
    from celery_crond.worker.locking.locked import locked
    from celery_crond.worker.stopping.timeout import timeout

__all__ = [
    "BrokerError",
    "CommandExited",
    "CommandFailed",
    "CommandKilled",
    "CommandNotStarted",
    "CommandTimedOut",
    "ConfigError",
    "Control",
    "Cron",
    "CrondError",
    "Every",
    "FileLocker",
    "JobRefused",
    "JobSpec",
    "LockBusy",
    "LockLost",
    "Locker",
    "ProcessProbe",
    "RecoverableLocker",
    "RedisLocker",
    "Run",
    "ScheduleError",
    "Scheduler",
    "Stopped",
    "StoreError",
    "StoreFormatError",
    "TimedOut",
    "Trigger",
    "UnknownJob",
    "Verdict",
    "current_lock",
    "current_run",
    "enqueue_shell",
    "hold_lock",
    "locked",
    "signals",
    "timeout",
]

# Every `celery` command imports this package, so names load on first use.
_HOMES = {
    "Control": "control.control",
    "Cron": "schedule.cron",
    "Every": "schedule.triggers",
    "FileLocker": "locks.file",
    "JobSpec": "schedule.spec",
    "Locker": "locks.locker",
    "ProcessProbe": "locks.probe",
    "RecoverableLocker": "locks.locker",
    "RedisLocker": "locks.redis",
    "Run": "runs.current",
    "Scheduler": "beat.scheduler",
    "Trigger": "schedule.triggers",
    "Verdict": "locks.verdict",
    "current_lock": "worker.locking.current",
    "current_run": "runs.current",
    "enqueue_shell": "worker.jobs.enqueue",
    "hold_lock": "worker.locking.hold_lock",
    "locked": "worker.locking.locked",
    "timeout": "worker.stopping.timeout",
}

# Importing the package arms the gate, also in a worker that the `celery` command did not start.
# The keeper's process runs no task, and stays small by not loading Celery.
if f"{__name__}.worker.keeper" not in _sys.orig_argv:
    _import_module(".worker.hooks", __name__).install()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name == "signals":
            return _import_module(".signals", __name__)
        return getattr(_import_module(f".{_HOMES.get(name, 'errors')}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
