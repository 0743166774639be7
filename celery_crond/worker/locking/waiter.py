"""A task that waits for a lock: its place in the lock's line, and where it is kept meanwhile.

A scheduled run is parked in the store. Any other task goes back to the broker, as the store must
never hold the only copy of a user's message.
"""

from contextlib import suppress
from typing import Any, NoReturn

from celery.exceptions import Ignore

from celery_crond.errors import StoreError
from celery_crond.runs.ending import NextAttempt
from celery_crond.runs.states import RunState
from celery_crond.store import locks
from celery_crond.store.locks import Place
from celery_crond.store.store import Store
from celery_crond.util.times import SECOND
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.gate.requeue import backoff, put_back

_SINCE_HEADER = "crond_waiting_since"
# For a parked run whose lock the store can't watch.
_SHORTEST_PARKING = SECOND // 2


class Waiter:
    """Without a `registry` there is no line, and waiters are served in any order."""

    def __init__(
        self, task: Any, attempt: RunAttempt | None, lock: str, registry: Store | None
    ) -> None:
        self._task = task
        self._attempt = attempt
        self._lock = lock
        self._registry = registry
        self._place: Place | None = None
        self._since: int | None = (task.request.headers or {}).get(_SINCE_HEADER)
        self._name = f"task {task.request.id}"
        self._may_park = False
        if attempt and not attempt.arrival.stays_in_broker:
            self._name = f"job {attempt.ticket.line_name}"
            self._since = attempt.admission.waiting_since or self._since
            # With no beat, no one would send it when someone else frees the lock.
            self._may_park = attempt.admission.has_beat

    @property
    def has_waited(self) -> bool:
        return self._since is not None

    def is_first(self) -> bool:
        """Joins the line, if there is one. Raises StoreError."""
        if self._registry:
            self._place = locks.join_line_if_any(
                self._registry, self._lock, self._name, self._since
            )
        return self._place is None or not self._place.ahead

    def leave(self) -> None:
        if self._registry and self._place:
            self._place = None
            with suppress(StoreError):  # The place lapses by itself.
                locks.leave_line(self._registry, self._lock, self._name)

    def wait(self, *, until_free: bool) -> NoReturn:
        """Ends the task for now. Unless `until_free`, it also comes back while the lock is held."""
        if self._registry and self._place is None:
            self._place = locks.wait_in_line(self._registry, self._lock, self._name, self._since)
        task, attempt, place = self._task, self._attempt, self._place
        wait = place.wait if place else round(backoff(task.request) * SECOND)
        since = place.since if place else self._since or 0
        if not (attempt and self._may_park):
            put_back(task, attempt, wait / SECOND, headers={_SINCE_HEADER: since})
        is_watched = until_free and attempt.store.is_same_as(self._registry)
        attempt.postpone(
            NextAttempt(
                RunState.PARKED,
                max(wait, _SHORTEST_PARKING),
                lock=self._lock if is_watched else None,
                waiting_since=since or None,
            )
        )
        raise Ignore
