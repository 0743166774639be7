"""Renews a worker's leases, and its marker in the host registry."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from celery_crond.errors import StoreFormatError
from celery_crond.store import locks
from celery_crond.store.locks import Lease, Renewal, WorkerIdentity
from celery_crond.store.store import Store
from celery_crond.util.times import SECOND
from celery_crond.worker.keeper.protocol import (
    JournalEntry,
    LockResource,
    Phase,
    Resource,
    StoreRef,
    stop_time,
)
from celery_crond.worker.keeper.watched_process import WatchedProcess

LONGEST_INTERVAL = 2.0
_RENEWALS_PER_LEASE = 10
_HEARTBEATS_PER_HOST_TTL = 5
_BATCH = 200


class Owned(NamedTuple):
    """A journal's entry whose resource is in this keeper's store."""

    process: WatchedProcess
    entry: JournalEntry
    store: StoreRef

    @property
    def is_unchanged(self) -> bool:
        """Whether the journal still says the same, after a call to the store."""
        return self.process.read().get(self.entry.token) == self.entry


class Renewals:
    def __init__(self, worker: WorkerIdentity) -> None:
        self._worker = worker
        # By namespace.
        self._heartbeat_at: dict[str, float] = {}
        # By the token of a lock.
        self._renewed_at: dict[str, float] = {}
        # Locks that were written again after the store forgot them. Their holders may have
        # released them just before that, and then this keeper must.
        self._retaken: dict[str, JournalEntry] = {}

    def renew(
        self, stores: Mapping[str, Store], owned: list[Owned], stop_times: dict[str, float]
    ) -> None:
        """`stores` are by namespace. It moves on the `stop_times` of the locks that it renews."""
        tokens = {item.entry.token for item in owned}
        self._renewed_at = {token: at for token, at in self._renewed_at.items() if token in tokens}
        now, due = time.monotonic(), defaultdict(list)
        for item in owned:
            if self._needs_renewal(item, now):
                due[stores[item.store.namespace]].append(item)
        for namespace, store in stores.items():
            interval = min(store.host_ttl / SECOND / _HEARTBEATS_PER_HOST_TTL, LONGEST_INTERVAL)
            if due[store] or now - self._heartbeat_at.get(namespace, -math.inf) >= interval:
                with suppress(StoreFormatError):  # One namespace's fault, which must stop no other.
                    # With no lock, one empty batch is the heartbeat.
                    for start in range(0, len(due[store]) or 1, _BATCH):
                        batch = due[store][start : start + _BATCH]
                        self._renew_batch(store, batch, stop_times, retake=False)
                self._heartbeat_at[namespace] = now

    def release_retaken(self, held_tokens: set[str], release: Callable[[Resource], None]) -> None:
        for token in self._retaken.keys() - held_tokens:
            release(self._retaken[token].resource)
            del self._retaken[token]

    def _needs_renewal(self, item: Owned, now: float) -> bool:
        token, phase, _, lock, _ = item.entry
        if not isinstance(lock, LockResource) or phase is not Phase.ACTIVE:
            return False
        interval = min((lock.lease or math.inf) / SECOND / _RENEWALS_PER_LEASE, LONGEST_INTERVAL)
        is_due = now - self._renewed_at.get(token, lock.taken_at) >= interval
        return is_due and not item.process.is_cleared

    def _renew_batch(
        self, store: Store, batch: list[Owned], stop_times: dict[str, float], *, retake: bool
    ) -> None:
        if retake:
            self._retaken |= {item.entry.token: item.entry for item in batch}
        leases = [_lease_of(item.entry) for item in batch]
        asked_at = time.monotonic()
        answers = locks.renew(store, self._worker, leases, retake=retake)
        now, forgotten = time.monotonic(), []
        for item, answer in zip(batch, answers, strict=True):
            token, lock = item.entry.token, item.entry.resource
            assert isinstance(lock, LockResource)
            stop_at = stop_times.get(token, stop_time(lock.taken_at, lock.lease))
            self._renewed_at[token] = asked_at
            if answer is Renewal.HELD and token in self._retaken and item.is_unchanged:
                del self._retaken[token]  # Its holder will release it.
            if answer is Renewal.LOST:
                stop_times[token] = min(stop_at, now)
            elif answer is not Renewal.FORGOTTEN:
                # Once its time was up, another may have held the lock: the holder stays stopped.
                stop_times[token] = stop_time(asked_at, lock.lease) if now < stop_at else stop_at
            elif item.is_unchanged:  # Else it was just released, not forgotten.
                forgotten.append(item)
        if forgotten:
            self._renew_batch(store, forgotten, stop_times, retake=True)


def _lease_of(entry: JournalEntry) -> Lease:
    lock, fence = entry.resource, entry.detail
    assert isinstance(lock, LockResource) and isinstance(fence, int)
    return Lease(lock.name, lock.value, fence, lock.lease)
