"""LockAcquisition a lock around a block of code."""

import logging
import os
import random
import time
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import TracebackType
from typing import Any
from weakref import ref

from celery import current_app

from celery_crond.errors import ConfigError, LockBusy, LockLostError
from celery_crond.locks.app_context import AppContext
from celery_crond.locks.file import FileLocker
from celery_crond.locks.holder import new_holder, read_holder
from celery_crond.locks.redis import RedisLocker
from celery_crond.locks.verdict import Judgement, Verdict, judge
from celery_crond.schedule.lock_options import DEFAULT_LEASE, LockOptions, OnBusy, lock_options
from celery_crond.store import locks
from celery_crond.util.logs import log
from celery_crond.util.platforms import after_fork, check_for_fork, require_posix
from celery_crond.util.times import Duration
from celery_crond.worker.locking.intended_app import intended_app
from celery_crond.worker.locking.lease import PlainLease, RedisLease
from celery_crond.worker.stopping.watchdog import shielded, unshielded, watchdog

_TRIES = 5


@dataclass(frozen=True, slots=True)
class Lock:
    """A lock that is held. `fence` is greater than that of every earlier holder."""

    name: str
    fence: int | None
    token: str = field(repr=False)


_entered: ContextVar[tuple[Lock, ...]] = ContextVar("crond_locks", default=())
_open: dict[str, object] = {}


def locks_held() -> list[Lock]:
    return [lock for lock in _entered.get() if lock.token in _open]


def current_lock() -> Lock | None:
    """The innermost lock that this code holds, or None."""
    held = locks_held()
    return held[-1] if held else None


def hold_lock(
    name: str,
    *,
    on_busy: OnBusy = "raise",
    lease: Duration | None = DEFAULT_LEASE,
    auto_release: bool = False,
    locker: Any = None,
    app: Any = None,
) -> AbstractContextManager[Lock, None]:
    """A block can't be skipped, so a busy lock raises `LockBusy` unless `on_busy` is "wait"."""
    if not isinstance(name, str):
        raise ConfigError("hold_lock needs the lock's name")
    options = lock_options(name, None, on_busy, lease, auto_release, locker)
    app = app or current_app._get_current_object()
    task = app.current_task
    return LockAcquisition(name, options, app, task and task.request.id, blocks=on_busy == "wait")


class LockAcquisition:
    def __init__(
        self,
        name: str,
        options: LockOptions,
        app: Any,
        task_id: str | None,
        *,
        blocks: bool,
        attempt: int = 0,
        is_backfill: bool = False,
    ) -> None:
        require_posix(f"the lock {name!r}")
        check_for_fork()
        self._name = name
        self._options = options
        self._context = context = AppContext.of(
            intended_app(app) if options.locker is None else app
        )
        self._locker = locker = context.locker if options.locker is None else options.locker
        self._marks = (task_id, attempt, is_backfill)
        self._blocks = blocks
        self.is_in_redis = isinstance(locker, RedisLocker)
        self._can_judge = hasattr(locker, "holder")
        # The registry that can vouch for this lock's holders. A file lock needs none.
        self.registry = locker.store if isinstance(locker, RedisLocker) else None
        if self._can_judge and not isinstance(locker, RedisLocker | FileLocker):
            self.registry = context.registry
        # Why the lock was refused, if it was.
        self.refusal: Judgement | None = None

    @shielded
    def __enter__(self) -> Lock:
        watchdog.raise_if_due()
        pause, is_own = 0.005, any(lock.name == self._name for lock in locks_held())
        while not (fence := self._take()):
            assert self.refusal is not None
            fields = {"lock": self._name, **self.refusal.fields()}
            message = f"the lock {self._name!r} is held by {self.refusal}"
            if pause == 0.005:
                log(logging.WARNING, "lock_busy", "Refused: {why}", **fields, why=message)
            if not self._blocks or is_own:
                raise LockBusy(message, fields)
            _sleep(pause * random.uniform(0.5, 1.5))
            pause = min(pause * 1.5, 0.5)
        self.refusal, self._pid = None, os.getpid()
        lock = Lock(self._name, None if fence is True else fence, self._lease.token)
        _open[lock.token] = ref(self, partial(_abandoned, self._lease, watchdog.async_stops))
        _entered.set((*locks_held(), lock))
        return lock

    @shielded
    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        _open.pop(self._lease.token, None)
        if os.getpid() != self._pid:
            return  # A child that the body forked; the lock is its parent's.
        self._lease.release()
        scope = self._lease.scope
        if scope and scope.is_stopped and (error is None or scope.raised(error)):
            log(logging.ERROR, "lock_lost", "Lost the lock {lock}", lock=self._name)
            message = f"the lock {self._name!r} could not be kept, so its holder was stopped"
            raise LockLostError(message).with_traceback(trace) from None

    def _take(self) -> int | bool:
        name, locker, registry = self._name, self._locker, self.registry
        for _ in range(_TRIES):
            lifetime = registry.host_ttl if registry else self._context.settings.host_ttl
            holder = new_holder(self._context.probe, lifetime, *self._marks)
            self._lease: RedisLease | PlainLease = (
                RedisLease(locker.store, name, holder, self._options.lease)
                if isinstance(locker, RedisLocker)
                else PlainLease(locker, name, holder, registry)
            )
            if fence := self._lease.take():
                return fence
            value = locker.holder(name) if self._can_judge else None  # type: ignore[union-attr]
            self.refusal = self._judge(value)
            if value is None and self._can_judge:
                continue  # It was freed just now.
            if value is None or not self._options.auto_release or not self._recover(value):
                break
        return False

    def _judge(self, value: str | None) -> Judgement:
        if value is not None and isinstance(self._locker, FileLocker):
            return Judgement(Verdict.ALIVE, "kernel_lock_held", read_holder(value))
        return judge(value, self._context.probe, self.registry)

    def _recover(self, value: str) -> bool:
        assert self.refusal is not None
        if self.refusal.verdict is not Verdict.DEAD:
            return False
        if isinstance(self._locker, RedisLocker):
            is_ours = locks.release(self._locker.store, self._name, value, evict=True)
        else:
            is_ours = self._locker.release(self._name, value) is not False
        if is_ours:
            template = "Released the lock {lock} of a dead holder ({reason})"
            log(
                logging.WARNING, "lock_released", template, lock=self._name, **self.refusal.fields()
            )
        return True


def _abandoned(lease: RedisLease | PlainLease, stops_at_entry: int, _: object) -> None:
    """In a thread, a stop can land on the first instruction of `__exit__`."""
    if watchdog.async_stops > stops_at_entry:
        del _open[lease.token]
        watchdog.left_undone.append(lease.release)


@unshielded
def _sleep(seconds: float) -> None:
    time.sleep(seconds)


after_fork(_open.clear)
