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
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error
from celery_crond.worker.keeper import protocol as files
from celery_crond.worker.keeper.journal import Hold, journal
from celery_crond.worker.stopping.watchdog import StopScope, watchdog


class RedisLease:
    """A lock in Redis, which the keeper renews, and frees if this process can't."""

    def __init__(self, store: Store, name: str, holder: Holder, lease: int | None) -> None:
        self._store = store
        self._name = name
        self._lease = lease
        self.token = holder.token
        self._value = holder.to_value()
        self._may_have_twin = False
        self.scope: StopScope | None = None

    def take(self) -> int | bool:
        store, name, lease = self._store, self._name, self._lease
        journal.attach(store.connection, wait=True)
        taken = time.monotonic()
        self._hold = hold = Hold(
            self.token, "lock", store, name=name, value=self._value, lease=lease, taken=taken
        )
        journal.put(hold, files.TAKING)
        try:
            fence = locks.take(store, name, self._value, lease, this_worker())
        except BaseException:
            self._leave_to_keeper()  # It may have been taken all the same.
            raise
        # A call that timed out was made again. If the first arrives late, it must take nothing.
        self._may_have_twin = time.monotonic() - taken >= TIMEOUT
        if fence is None:
            if self._may_have_twin:
                self._leave_to_keeper()
            else:
                journal.drop(hold)
            return False
        stop_at = files.stop_time(taken, lease)
        if time.monotonic() >= stop_at:
            self._leave_to_keeper()
            raise StoreError("Redis: the lock was granted too late to be used")
        journal.put(hold, files.HELD, str(fence))
        self.scope = StopScope(LockLost, stop_at, files.kill_grace(lease), self.token)
        watchdog.watch(self.scope)
        return fence

    def release(self) -> None:
        if self.scope:
            watchdog.forget(self.scope)
        journal.put(self._hold, files.RELEASING)
        try:
            locks.release(self._store, self._name, self._value, evict=self._may_have_twin)
        except BaseException as error:
            self._leave_to_keeper()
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
            journal.drop(self._hold)

    def _leave_to_keeper(self) -> None:
        journal.put(self._hold, files.LEFT)
        watchdog.wake()


class PlainLease:
    """A lock of any other locker. The keeper only keeps the host's marker in the registry."""

    scope = None

    def __init__(self, locker: Locker, name: str, holder: Holder, registry: Store | None) -> None:
        self._locker = locker
        self._name = name
        self._registry = registry
        self.token = holder.token
        self._value = holder.to_value()
        self._hold = Hold(self.token, "marker", registry)

    def take(self) -> int | bool:
        if self._registry:
            journal.attach(self._registry.connection, wait=True)
            # First, so that no one finds the lock and no marker.
            locks.renew(self._registry, this_worker(), ())
        fence = self._locker.take(self._name, self._value)
        if fence and self._registry:
            journal.put(self._hold, files.HELD)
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
            journal.drop(self._hold)
