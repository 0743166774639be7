"""What a keeper knows that the store may forget, and how it answers a roll call."""

import time
from collections import deque
from collections.abc import Callable, Collection
from typing import NamedTuple

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store import locks, recovery, runs
from celery_crond.store.locks import WorkerIdentity
from celery_crond.store.recovery import KnownAttempt
from celery_crond.store.store import Store
from celery_crond.util.batches import batches
from celery_crond.util.times import SECOND

MOST_REMEMBERED = 20_000
# The seconds by which this host's clock and the store's may have drifted apart.
_CLOCK_SLACK = 1.0
_BATCH = 100
# More would hold up the renewal of leases.
_BATCHES_AT_A_TIME = 10


class AtWork(NamedTuple):
    """What the worker's processes have at one instant."""

    # Of every lock and attempt in their journals.
    tokens: Collection[str]
    running: list[KnownAttempt]


class _Answer(NamedTuple):
    roll_call: int
    untold: deque[KnownAttempt]


class CheckIns:
    """A keeper's contact with one store."""

    def __init__(self, store: Store, worker: WorkerIdentity) -> None:
        self._store = store
        self._worker = worker
        # Each with the monotonic time by which it had ended.
        self._ended: deque[tuple[float, KnownAttempt]] = deque(maxlen=MOST_REMEMBERED)
        self._seen: int | None = None
        self._answered: int | None = None
        self._answer: _Answer | None = None
        self._checked_in_at = -float("inf")
        # The tokens of the last reply, which are those that must stop.
        self.stops: list[str] = []
        self.has_had_runs = False

    def remember(self, attempt: KnownAttempt) -> None:
        self._ended.append((time.monotonic(), attempt))

    def keep_in_touch(self, interval: float, read_at_work: Callable[[], AtWork]) -> None:
        """Does what is due. Raises StoreError, and goes on at the next call."""
        if self._answer is None and time.monotonic() - self._checked_in_at >= interval:
            self._check_in()
        if self._answer is not None:
            self._go_on_answering(self._answer, read_at_work)

    def _check_in(self) -> None:
        asked_at = time.monotonic()
        reply = recovery.check_in(
            self._store,
            self._worker,
            seen=self._seen,
            answered=self._answered,
            fetched=self.stops,
            has_had_runs=self.has_had_runs,
        )
        self.stops = reply.stops
        if reply.roll_call is None:
            self._seen, self._checked_in_at = reply.now, asked_at
            return
        since = asked_at - (reply.now - reply.known_until) / SECOND - _CLOCK_SLACK
        untold = deque(attempt for ended_by, attempt in self._ended if ended_by >= since)
        self._answer = _Answer(reply.roll_call, untold)

    def _go_on_answering(self, answer: _Answer, read_at_work: Callable[[], AtWork]) -> None:
        for _ in range(_BATCHES_AT_A_TIME):
            batch = [answer.untold[at] for at in range(min(len(answer.untold), _BATCH))]
            self._recall(answer.roll_call, batch)
            for _ in batch:
                answer.untold.popleft()
        if answer.untold:
            return
        running = read_at_work().running
        for batch in batches(running, _BATCH):
            self._recall(answer.roll_call, batch)
        self._clear_what_came_back(answer.roll_call, read_at_work)
        self._answered, self._answer = answer.roll_call, None

    def _recall(self, roll_call: int, attempts: list[KnownAttempt]) -> None:
        if attempts:
            known_at = min(self._seen or roll_call, roll_call - 1)
            recovery.recall(self._store, self._worker, known_at, attempts)

    def _clear_what_came_back(self, roll_call: int, read_at_work: Callable[[], AtWork]) -> None:
        """Frees the locks, and closes the runs, that only the store takes for this worker's."""
        store, worker = self._store, self._worker
        stored_locks = recovery.find_locks(store, worker, before=roll_call)
        stored_runs = recovery.find_running(store, worker, before=roll_call)
        # Read last: a process journals what it has before the store hears of it.
        tokens = read_at_work().tokens
        for delivery in stored_runs:
            if delivery.token not in tokens:
                ending = Ending(Outcome.LOST, Reason.STORE_RESET, died=True)
                runs.finish(store, delivery, ending, worker, worker.pid)
        for lock in stored_locks:
            if lock.token not in tokens:
                locks.release(store, lock.name, lock.value, evict=True)
