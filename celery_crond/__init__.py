"""Cron for a Celery fleet: many beats, each run once, missed runs caught up."""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from . import signals
    from .beat.scheduler import Scheduler
    from .control import Control
    from .errors import (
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
        StoreError,
        StoreFormatError,
        TimedOut,
        UnknownJob,
    )
    from .locks.file import FileLocker
    from .locks.locker import Locker, RecoverableLocker
    from .locks.probe import ProcessProbe
    from .locks.redis import RedisLocker
    from .locks.verdict import Verdict
    from .run import Run, current_run
    from .schedule.cron import Cron
    from .schedule.spec import JobSpec
    from .schedule.triggers import Every, Trigger
    from .worker.enqueue import enqueue_shell
    from .worker.hold import current_lock, hold_lock
    from .worker.locked import locked
    from .worker.timeout import timeout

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
    "Control": "control",
    "Cron": "schedule.cron",
    "Every": "schedule.triggers",
    "FileLocker": "locks.file",
    "JobSpec": "schedule.spec",
    "Locker": "locks.locker",
    "ProcessProbe": "locks.probe",
    "RecoverableLocker": "locks.locker",
    "RedisLocker": "locks.redis",
    "Run": "run",
    "Scheduler": "beat.scheduler",
    "Trigger": "schedule.triggers",
    "Verdict": "locks.verdict",
    "current_lock": "worker.hold",
    "current_run": "run",
    "enqueue_shell": "worker.enqueue",
    "hold_lock": "worker.hold",
    "locked": "worker.locked",
    "timeout": "worker.timeout",
}

# Importing the package arms the gate, also in a worker that the `celery` command did not start.
# The keeper's process runs no task, and stays small by not loading Celery.
if f"{__name__}.worker.keeper" not in _sys.orig_argv:
    _import_module(".worker.hooks", __name__)

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name == "signals":
            return _import_module(".signals", __name__)
        return getattr(_import_module(f".{_HOMES.get(name, 'errors')}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
