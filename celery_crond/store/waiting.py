"""How a worker gets through an outage of the store."""

import time
from collections.abc import Callable
from typing import TypeVar

from celery_crond.errors import StoreError, StoreFormatError
from celery_crond.store.store import Store
from celery_crond.util.logs import Outage
from celery_crond.util.pool_process import is_worker_shutting_down

T = TypeVar("T")
# A store that hangs may take up this share of a process's time.
_SHARE_OF_TIME_FOR_TRIES = 0.2


class CircuitBreaker:
    """Once the store has failed, most calls fail at once, so that they hold up no other task."""

    def __init__(self) -> None:
        self._outage = Outage("store")
        self._began_at = self._try_again_at = 0.0

    @property
    def seconds_down(self) -> float:
        return time.monotonic() - self._began_at if self._outage.ongoing else 0.0

    def check(self, store: Store) -> None:
        """Raises StoreError unless the store is worth a call. Nothing has been written then."""
        if not self._outage.ongoing:
            return
        if time.monotonic() < self._try_again_at:
            raise StoreError("Redis: it did not answer a moment ago")
        self._watch(store.connection.ping)

    def call(self, step: Callable[[], T]) -> T:
        result = self._watch(step)
        self._outage.ended()
        return result

    def _watch(self, step: Callable[[], T]) -> T:
        started = time.monotonic()
        try:
            return step()
        except StoreFormatError:
            raise
        except StoreError as error:
            now = time.monotonic()
            if not self._outage.ongoing:
                self._began_at = now
            pause = max(self._outage.failed(error), (now - started) / _SHARE_OF_TIME_FOR_TRIES)
            self._try_again_at = now + pause
            raise


breaker = CircuitBreaker()


def wait_for_store(step: Callable[[], T]) -> T:
    """Repeats the step until the store answers. Raises StoreError if the worker stops first."""
    while True:
        try:
            return breaker.call(step)
        except StoreError as error:
            if isinstance(error, StoreFormatError) or is_worker_shutting_down():
                raise
            time.sleep(0.5)
