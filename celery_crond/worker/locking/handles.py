"""One attempt on a lock, from take to release, for each kind of locker."""

import logging
import time

from celery_crond.errors import LockLost, StoreError
from celery_crond.locks.holder import Holder
from celery_crond.locks.host import this_worker
from celery_crond.locks.locker import Locker
from celery_crond.store import locks
from celery_crond.store.connection import TIMEOUT
from celery_crond.store.store import Store
from celery_crond.store.turns import Turn
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error
from celery_crond.worker.keeper.journal import TrackedResource, journal
from celery_crond.worker.keeper.protocol import (
    LockResource,
    MarkerResource,
    Phase,
    StoreRef,
    kill_grace,
    stop_time,
)
from celery_crond.worker.stopping.scope import StopScope
from celery_crond.worker.stopping.watchdog import watchdog


class RedisLockHandle:
    """A lock in Redis, which the keeper renews, and frees if this process can't."""

    def __init__(
        self, store: Store, name: str, holder: Holder, lease: int | None, turn: Turn | None
    ) -> None:
        self._store = store
        self._name = name
        self._lease = lease
        self._turn = turn
        self.has_piled_up = False
        self.token = holder.token
        self._value = holder.to_value()
        self._may_arrive_twice = False
        self.scope: StopScope | None = None

    def take(self) -> int | bool:
        store, name, lease = self._store, self._name, self._lease
        journal.attach(store.connection, wait=True)
        taken_at = time.monotonic()
        resource = LockResource(StoreRef.of(store), name, self._value, lease, taken_at)
        self._resource = TrackedResource(self.token, resource)
        journal.put(self._resource, Phase.TAKING)
        try:
            grant = locks.take(store, name, self._value, lease, this_worker(), self._turn)
        except locks.StoreOnHold:
            self._give_up(taken_at)
            raise
        except BaseException:
            self._hand_over_to_keeper()  # It may have been taken all the same.
            raise
        if grant is None:
            self._give_up(taken_at)
            return False
        self._may_arrive_twice = _was_repeated(taken_at)
        stop_at = stop_time(taken_at, lease)
        if time.monotonic() >= stop_at:
            self._hand_over_to_keeper()
            raise StoreError("Redis: the lock was granted too late to be used")
        self.has_piled_up = grant.has_piled_up
        journal.put(self._resource, Phase.ACTIVE, grant.fence)
        self.scope = StopScope(LockLost, stop_at, kill_grace(lease), self.token)
        watchdog.watch(self.scope)
        return grant.fence

    def release(self) -> None:
        if self.scope:
            watchdog.forget(self.scope)
        journal.put(self._resource, Phase.RELEASING)
        turn = self._turn.at_end() if self._turn and not self.has_piled_up else None
        try:
            locks.release(
                self._store, self._name, self._value, evict=self._may_arrive_twice, turn=turn
            )
        except BaseException as error:
            self._hand_over_to_keeper()
            if not isinstance(error, StoreError):
                raise
            template = "The lock {lock} will be released when the store is back: {error}"
            log(
                logging.WARNING,
                "lock_release_deferred",
                template,
                lock=self._name,
                error=str(error),
            )
        else:
            journal.remove(self._resource)

    def _give_up(self, asked_at: float) -> None:
        if _was_repeated(asked_at):
            self._hand_over_to_keeper()
        else:
            journal.remove(self._resource)

    def _hand_over_to_keeper(self) -> None:
        journal.put(self._resource, Phase.HANDED_OVER)
        watchdog.wake()


def _was_repeated(asked_at: float) -> bool:
    """A call that timed out was made again. If the first arrives late, it must take nothing."""
    return time.monotonic() - asked_at >= TIMEOUT


class LockerHandle:
    """A lock of any other locker. The keeper only keeps the host's marker in the registry."""

    scope = None
    has_piled_up = False

    def __init__(self, locker: Locker, name: str, holder: Holder, registry: Store | None) -> None:
        self._locker = locker
        self._name = name
        self._registry = registry
        self.token = holder.token
        self._value = holder.to_value()
        self._marker = registry and TrackedResource(
            self.token, MarkerResource(StoreRef.of(registry))
        )

    def take(self) -> int | bool:
        if self._registry:
            journal.attach(self._registry.connection, wait=True)
            # First, so that no one finds the lock and no marker.
            locks.renew(self._registry, this_worker())
        fence = self._locker.take(self._name, self._value)
        if fence and self._marker:
            journal.put(self._marker, Phase.ACTIVE)
            watchdog.wake()
        return fence

    def release(self) -> None:
        try:
            self._locker.release(self._name, self._value)
        except Exception as error:
            template = "The lock {lock} could not be released: {error}"
            cause = describe_error(error)
            log(logging.ERROR, "lock_release_failed", template, lock=self._name, error=cause)
        finally:
            if self._marker:
                journal.remove(self._marker)
