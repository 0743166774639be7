"""Takes a lock, holds it around a block of code, and releases it."""

import logging
import os
import random
import socket
import time
from functools import partial
from types import TracebackType
from typing import Any
from weakref import ref

from celery_crond.errors import ConfigError, LockBusy, LockLostError, StoppedError, StoreError
from celery_crond.locks.app_context import AppContext
from celery_crond.locks.file import FileLocker
from celery_crond.locks.holder import new_holder, read_holder
from celery_crond.locks.holders_run import stop_run_of
from celery_crond.locks.memory import MemoryLocker, locker_for_tests
from celery_crond.locks.redis import RedisLocker
from celery_crond.locks.verdict import Evidence, Judgement, Verdict, judge
from celery_crond.runs.current import active_ticket
from celery_crond.runs.ending import Stop
from celery_crond.runs.outcomes import Reason
from celery_crond.schedule.lock_options import LockOptions
from celery_crond.store import locks
from celery_crond.store.turns import Turn
from celery_crond.util.logs import log
from celery_crond.util.platforms import check_for_fork, require_posix
from celery_crond.worker.locking.current import Lock, locks_held, note_released, note_taken
from celery_crond.worker.locking.handles import LockerHandle, RedisLockHandle
from celery_crond.worker.locking.intended_app import intended_app
from celery_crond.worker.stopping.shield import shielded, unshielded
from celery_crond.worker.stopping.watchdog import watchdog

# How often a lock is tried at once, when it was freed just after each refusal.
_TRIES = 5
# In seconds, for a caller that blocks.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.5
_ROLL_CALL_PAUSE = 0.1


class LockAcquisition:
    """A context manager for one use. Unless it `blocks`, a busy lock raises `LockBusy`."""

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
        turn: Turn | None = None,
    ) -> None:
        require_posix(f"the lock {name!r}")
        check_for_fork()
        self._name = name
        self._options = options
        locker: Any = locker_for_tests() or options.locker
        self._context = context = AppContext.of(intended_app(app) if locker is None else app)
        if locker is None:
            locker = context.locker
        self._locker = locker
        ticket = active_ticket.get()
        self._task_id = task_id
        self._new_holder = partial(
            new_holder,
            task_id=task_id,
            attempt=attempt,
            is_backfill=is_backfill,
            run=ticket and ticket.path,
        )
        self._blocks = blocks
        self.is_in_redis = isinstance(locker, RedisLocker)
        if options.on_busy == "replace" and not isinstance(locker, RedisLocker | MemoryLocker):
            raise ConfigError(f"the lock {name!r} has on_busy='replace', which needs it in Redis")
        self._can_judge = hasattr(locker, "holder")
        # The registry that can vouch for this lock's holders. A local lock needs none.
        self.registry = locker.store if isinstance(locker, RedisLocker) else None
        if self._can_judge and not isinstance(locker, RedisLocker | FileLocker | MemoryLocker):
            self.registry = context.registry
        # A lock in the run's own store notes the run's turn too, which saves two round trips.
        self.notes_turn = bool(turn and self.is_in_redis and turn.store.is_same_as(self.registry))
        self._turn = turn if self.notes_turn else None
        # Why the lock was refused, if it was.
        self.refusal: Judgement | None = None
        self.refusal_level = logging.WARNING
        # A store's error passes. That of another locker may never heal.
        self.has_locker_failed = False
        self.was_replaced = False
        self._stopped_holder = ""

    @shielded
    def __enter__(self) -> Lock:
        watchdog.raise_if_due()
        # Waiting for a lock that this very code holds would never end.
        is_own = any(lock.name == self._name for lock in locks_held())
        pause = _FIRST_PAUSE
        while not (fence := self._take_or_note_failure()):
            assert self.refusal is not None
            if pause == _FIRST_PAUSE:
                self._log_refusal(self.refusal)
            if not self._blocks or is_own:
                raise LockBusy(*self._describe(self.refusal))
            if self._options.on_busy == "replace":
                self.stop_holder()
            _sleep(pause * random.uniform(0.5, 1.5))
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        self.refusal, self._pid = None, os.getpid()
        lock = Lock(self._name, None if fence is True else fence, self._handle.token)
        on_collected = partial(_release_if_exit_was_cut_short, self._handle, watchdog.async_stops)
        note_taken(lock, keep_alive=ref(self, on_collected))
        return lock

    @shielded
    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        note_released(self._handle.token)
        if os.getpid() != self._pid:
            return  # A child that the body forked; the lock is its parent's.
        self._handle.release()
        scope = self._handle.scope
        if scope and scope.is_requested:
            self.was_replaced = scope.ended_by_stop(error)
            if self.was_replaced:
                message = (
                    f"the holder of the lock {self._name!r} was stopped, as another replaces it"
                )
                raise StoppedError(message).with_traceback(trace) from None
        elif scope and scope.is_stopped and (error is None or scope.ended_by_stop(error)):
            log(logging.ERROR, "lock_lost", "Lost the lock {lock}", lock=self._name)
            message = f"the lock {self._name!r} could not be kept, so its holder was stopped"
            raise LockLostError(message).with_traceback(trace) from None

    @property
    def has_piled_up(self) -> bool:
        """Whether taking the lock has shown that. Only one that `notes_turn` can tell."""
        return self._handle.has_piled_up

    def look(self) -> Judgement:
        """Judges the holder, if there is one, without trying to take the lock."""
        self.refusal = self._judge(self._locker.holder(self._name))
        if self.refusal.holder:
            self._log_refusal(self.refusal)
        return self.refusal

    def stop_holder(self) -> None:
        """Asks the holder that the last refusal names to stop. Raises StoreError."""
        holder = self.refusal.holder if self.refusal else None
        if holder is None or holder.token == self._stopped_holder or self.registry is None:
            return
        by = f"task {self._task_id}" if self._task_id else f"pid {os.getpid()}"
        stop = Stop(Reason.REPLACED, f"{by} on {socket.gethostname()}")
        if not stop_run_of(holder, self._context, stop):
            locks.stop_holder(self.registry, holder.worker, holder.token)
        self._stopped_holder = holder.token

    def _describe(self, refusal: Judgement) -> tuple[str, dict[str, object]]:
        message = f"the lock {self._name!r} is held by {refusal}"
        return message, {"lock": self._name, **refusal.summary()}

    def _log_refusal(self, refusal: Judgement) -> None:
        message, fields = self._describe(refusal)
        log(self.refusal_level, "lock_busy", "Refused: {why}", **fields, why=message)

    def _take_or_note_failure(self) -> int | bool:
        while True:
            try:
                return self._take()
            except locks.StoreOnHold:
                _sleep(_ROLL_CALL_PAUSE)
            except StoreError:
                self.has_locker_failed = not self.is_in_redis
                raise

    def _take(self) -> int | bool:
        name, locker, registry = self._name, self._locker, self.registry
        for _ in range(_TRIES):
            lifetime = registry.host_ttl if registry else self._context.settings.host_ttl
            holder = self._new_holder(self._context.probe, lifetime)
            self._handle: RedisLockHandle | LockerHandle = (
                RedisLockHandle(locker.store, name, holder, self._options.lease, self._turn)
                if isinstance(locker, RedisLocker)
                else LockerHandle(locker, name, holder, registry)
            )
            if fence := self._handle.take():
                return fence
            value = locker.holder(name) if self._can_judge else None
            self.refusal = self._judge(value)
            if value is None and self._can_judge:
                continue  # It was freed just now.
            if value is None or not self._options.auto_release or not self._release_if_dead(value):
                break
        return False

    def _judge(self, value: str | None) -> Judgement:
        if value is not None and isinstance(self._locker, FileLocker):
            return Judgement(Verdict.ALIVE, Evidence.KERNEL_LOCK_HELD, read_holder(value))
        return judge(value, self._context.probe, self.registry)

    def _release_if_dead(self, value: str) -> bool:
        """Returns whether the lock is worth another try."""
        assert self.refusal is not None
        if self.refusal.verdict is not Verdict.DEAD:
            return False
        if isinstance(self._locker, RedisLocker):
            is_released = locks.release(self._locker.store, self._name, value, evict=True)
        else:
            is_released = self._locker.release(self._name, value) is not False
        if is_released:
            template = "Released the lock {lock} of a dead holder ({reason})"
            fields = {"lock": self._name, **self.refusal.summary()}
            log(logging.WARNING, "lock_released", template, **fields)
        return True


def _release_if_exit_was_cut_short(
    handle: RedisLockHandle | LockerHandle, stops_at_entry: int, _: object
) -> None:
    """In a thread, a stop can land on the first instruction of `__exit__`."""
    if watchdog.async_stops > stops_at_entry:
        note_released(handle.token)
        watchdog.pending_cleanups.append(handle.release)


@unshielded
def _sleep(seconds: float) -> None:
    time.sleep(seconds)
