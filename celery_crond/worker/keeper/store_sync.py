"""What a keeper does in the store: renew, release, record and check in."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from celery_crond.errors import StoreError, StoreFormatError
from celery_crond.runs.ending import Ending, NextAttempt
from celery_crond.store import locks, runs
from celery_crond.store.connection import StoreConnection
from celery_crond.store.recovery import KnownAttempt
from celery_crond.store.store import Store
from celery_crond.worker.keeper.launch import KeeperConfig
from celery_crond.worker.keeper.protocol import (
    JournalEntry,
    KeeperStatus,
    LockResource,
    Phase,
    Resource,
    RunResource,
    StoredResource,
    StoreRef,
)
from celery_crond.worker.keeper.renewals import LONGEST_INTERVAL, Owned, Renewals
from celery_crond.worker.keeper.roll_call import AtWork, CheckIns
from celery_crond.worker.keeper.watched_process import WatchedProcess

# Short, so that one call that hangs does not use up a short lease.
_TIMEOUT = 1.0
# How often a busy worker asks whether anything must stop.
_STOP_INTERVAL = 0.5


class _Status(NamedTuple):
    """The `KeeperStatus` of all processes together."""

    stop_times: dict[str, float]
    done: set[str]
    requested_stops: dict[str, float]


class StoreSync:
    def __init__(self, config: KeeperConfig) -> None:
        self._config = config
        self._connection = StoreConnection(config.address, _TIMEOUT) if config.address else None
        # By namespace.
        self._stores: dict[str, Store] = {}
        self._check_ins: dict[str, CheckIns] = {}
        self._renewals = Renewals(config.worker)
        # Until it has some, and whenever the store fails: they may have expired.
        self.needs_credentials = self._has_providers

    def sync(self, processes: Sequence[WatchedProcess]) -> None:
        """Does what is due. What fails is tried again on the next call."""
        # Read before the entries, which are final only for a process that was cleared by then.
        cleared = {process for process in processes if process.is_cleared}
        owned = self._find_owned((process, process.entries) for process in processes)
        tokens = {item.entry.token for item in owned}
        status = _merge_statuses(processes, tokens)
        for item in owned:
            self._open_store(item.store)
            if isinstance(item.entry.resource, RunResource):
                self._check_ins[item.store.namespace].has_had_runs = True
            if item.entry.phase is Phase.RECORDED and item.entry.token not in status.done:
                self._remember(item, None)
                status.done.add(item.entry.token)

        self._receive_credentials(processes)
        try:
            try:
                self._renewals.renew(self._stores, owned, status.stop_times)
            finally:
                self._publish(processes, status)
            self._settle_what_is_left(owned, cleared, status.done)
            self._renewals.release_retaken(tokens, self._release)
            self._check_in(processes, owned, status.requested_stops)
        except StoreError:
            self.needs_credentials = self._has_providers
        self._publish(processes, status)

        unfinished = {item.process for item in owned if item.entry.token not in status.done}
        for process in cleared:
            process.is_settled = process not in unfinished

    def leave(self) -> None:
        with suppress(StoreError):
            for store in self._stores.values():
                locks.remove_marker(store, self._config.worker)

    @property
    def _has_providers(self) -> bool:
        return bool(self._connection and self._connection.providers)

    def _receive_credentials(self, processes: Sequence[WatchedProcess]) -> None:
        for process in processes:
            if self._connection and (credentials := process.read_credentials()):
                self._connection.accept_credentials(credentials)
                self.needs_credentials = False

    def _find_owned(
        self, journals: Iterable[tuple[WatchedProcess, Iterable[JournalEntry]]]
    ) -> list[Owned]:
        return [
            Owned(process, entry, entry.resource.store)
            for process, entries in journals
            for entry in entries
            if isinstance(entry.resource, StoredResource)
            and entry.resource.store.connection_id == self._config.connection_id
        ]

    def _publish(self, processes: Sequence[WatchedProcess], status: _Status) -> None:
        for process in processes:
            tokens = [entry.token for entry in process.entries]
            process.publish(
                KeeperStatus(
                    stop_times=_pick(status.stop_times, tokens),
                    done=[token for token in tokens if token in status.done],
                    requested_stops=_pick(status.requested_stops, tokens),
                    needs_credentials=self.needs_credentials,
                )
            )

    def _open_store(self, ref: StoreRef) -> Store:
        """From now on, the worker has a heartbeat there."""
        assert self._connection is not None
        if ref.namespace not in self._stores:
            store = Store(self._connection, ref.namespace, ref.host_ttl)
            self._stores[ref.namespace] = store
            self._check_ins[ref.namespace] = CheckIns(store, self._config.worker)
        return self._stores[ref.namespace]

    def _check_in(
        self, processes: Sequence[WatchedProcess], owned: list[Owned], stops: dict[str, float]
    ) -> None:
        busy = {item.store.namespace for item in owned if item.entry.phase is Phase.ACTIVE}
        for namespace, check_ins in self._check_ins.items():
            interval = _STOP_INTERVAL if namespace in busy else LONGEST_INTERVAL
            with suppress(StoreFormatError):
                check_ins.keep_in_touch(interval, partial(self._read_at_work, processes, namespace))
            for token in check_ins.stops:
                stops.setdefault(token, time.monotonic())

    def _read_at_work(self, processes: Sequence[WatchedProcess], namespace: str) -> AtWork:
        owned = self._find_owned((process, process.read().values()) for process in processes)
        running = [
            KnownAttempt(entry.resource.delivery, process.pid, None)
            for process, entry, store in owned
            if isinstance(entry.resource, RunResource)
            and (entry.phase, store.namespace) == (Phase.ACTIVE, namespace)
        ]
        return AtWork({item.entry.token for item in owned}, running)

    def _remember(self, item: Owned, death: Ending | None) -> None:
        run, result = item.entry.resource, item.entry.detail or death
        assert isinstance(run, RunResource) and isinstance(result, Ending | NextAttempt)
        attempt = KnownAttempt(run.delivery, item.process.pid, result)
        self._check_ins[item.store.namespace].remember(attempt)

    def _settle_what_is_left(
        self, owned: list[Owned], cleared: set[WatchedProcess], done: set[str]
    ) -> None:
        """That is all of a dead process's, and what a live one has handed over."""
        # Runs before locks: whoever gets the lock next finds the last run closed.
        runs_first = sorted(
            owned, key=lambda item: not isinstance(item.entry.resource, RunResource)
        )
        for item in runs_first:
            process, entry, _ = item
            is_handed_over = entry.phase is Phase.HANDED_OVER and not process.is_dead
            if (process in cleared or is_handed_over) and entry.token not in done:
                with suppress(StoreFormatError):
                    self._record(item)
                    self._release(entry.resource)
                done.add(entry.token)

    def _record(self, item: Owned) -> None:
        """If it is a run: by its own result, or else by its process's death."""
        process, entry, ref = item
        if isinstance(entry.resource, RunResource):
            result = entry.detail or process.ending
            assert isinstance(result, Ending | NextAttempt)
            delivery, worker = entry.resource.delivery, self._config.worker
            runs.finish(self._open_store(ref), delivery, result, worker, process.pid)
            is_withdrawal = isinstance(result, NextAttempt) and result.is_withdrawal
            if entry.phase is not Phase.TAKING and not is_withdrawal:
                self._remember(item, process.ending)

    def _release(self, resource: Resource) -> None:
        """If it is a lock."""
        if isinstance(resource, LockResource):
            store = self._open_store(resource.store)
            locks.release(store, resource.name, resource.value, evict=True)


def _merge_statuses(processes: Sequence[WatchedProcess], tokens: set[str]) -> _Status:
    merged = _Status({}, set(), {})
    for process in processes:
        merged.stop_times.update(process.status.stop_times)
        merged.done.update(tokens.intersection(process.status.done))
        merged.requested_stops.update(process.status.requested_stops)
    return merged


def _pick(times: dict[str, float], tokens: Iterable[str]) -> dict[str, float]:
    return {token: times[token] for token in tokens if token in times}
