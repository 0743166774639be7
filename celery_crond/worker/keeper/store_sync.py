"""What a keeper does in the store: renew, release and record."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from celery_crond.errors import StoreError, StoreFormatError
from celery_crond.store import locks, runs
from celery_crond.store.connection import StoreConnection
from celery_crond.store.store import Store
from celery_crond.util.times import SECOND
from celery_crond.worker.keeper import protocol as files
from celery_crond.worker.keeper.launch import KeeperConfig
from celery_crond.worker.keeper.protocol import JournalEntry, KeeperStatus
from celery_crond.worker.keeper.watched_process import WatchedProcess

# Short, so that one call that hangs does not use up a short lease.
_TIMEOUT = 1.0
_LONGEST_INTERVAL = 2.0
_BATCH = 200


class StoreSync:
    def __init__(self, config: KeeperConfig) -> None:
        self._config = config
        self._connection = StoreConnection(config.address, _TIMEOUT) if config.address else None
        self._stores: dict[str, Store] = {}
        self._marked_at: dict[str, float] = {}
        self._renewed_at: dict[str, float] = {}
        self._retaken: dict[str, JournalEntry] = {}
        # Until it has some, and whenever the store fails: they may have expired.
        self.needs_credentials = bool(self._connection and self._connection.providers)

    def do(self, wards: Sequence[WatchedProcess]) -> None:
        """Does what is due. What fails is tried again on the next call."""
        # Read before the entries, which are final only for a ward that was cleared by then.
        cleared = {ward for ward in wards if ward.is_cleared}
        own = [
            (w, e)
            for w in wards
            for e in w.entries
            if e.spec.get("link") == self._config.connection_id
        ]
        tokens = {entry.token for _, entry in own}
        stops = {t: at for ward in wards for t, at in ward.status.stops.items() if t in tokens}
        done = {token for ward in wards for token in ward.status.done if token in tokens}
        self._renewed_at = {t: at for t, at in self._renewed_at.items() if t in tokens}
        self._receive_credentials(wards)
        try:
            try:
                self._renew(own, stops)
            finally:
                self._publish(wards, stops, done)
            # Outcomes before locks: whoever gets the lock next finds the last run closed.
            for ward, entry in sorted(own, key=lambda pair: pair[1].spec["kind"] != "run"):
                is_ours = ward in cleared or (entry.phase == files.LEFT and not ward.is_dead)
                if is_ours and entry.token not in done:
                    with suppress(StoreFormatError):
                        self._see_through(entry, ward.ending)
                    done.add(entry.token)
            for token in self._retaken.keys() - tokens:
                self._see_through(self._retaken[token], {})
                del self._retaken[token]
        except StoreError:
            self.needs_credentials = bool(self._connection and self._connection.providers)
        self._publish(wards, stops, done)
        unfinished = {ward for ward, entry in own if entry.token not in done}
        for ward in cleared:
            ward.is_settled = ward not in unfinished

    def leave(self) -> None:
        with suppress(StoreError):
            for store in self._stores.values():
                locks.renew(store, self._config.worker, (), leaving=True)

    def _receive_credentials(self, wards: Sequence[WatchedProcess]) -> None:
        for ward in wards:
            if self._connection and (credentials := ward.read_credentials()):
                self._connection.accept_credentials(credentials)
                self.needs_credentials = False

    def _publish(
        self, wards: Sequence[WatchedProcess], stops: dict[str, float], done: set[str]
    ) -> None:
        for ward in wards:
            tokens = [entry.token for entry in ward.entries]
            own_stops = {token: stops[token] for token in tokens if token in stops}
            own_done = [token for token in tokens if token in done]
            ward.publish(KeeperStatus(own_stops, own_done, self.needs_credentials))

    def _store(self, spec: dict[str, Any]) -> Store:
        assert self._connection is not None
        if (namespace := spec["namespace"]) not in self._stores:
            self._stores[namespace] = Store(self._connection, namespace, spec["ttl"])
        return self._stores[namespace]

    def _renew(
        self, own: list[tuple[WatchedProcess, JournalEntry]], stops: dict[str, float]
    ) -> None:
        now, due = time.monotonic(), defaultdict(list)
        for ward, entry in own:
            store, spec = self._store(entry.spec), entry.spec
            if spec["kind"] == "lock" and entry.phase == files.HELD and not ward.is_cleared:
                interval = min((spec["lease"] or float("inf")) / SECOND / 10, _LONGEST_INTERVAL)
                if now - self._renewed_at.get(entry.token, spec["taken"]) >= interval:
                    due[store].append((ward, entry))
        for namespace, store in self._stores.items():
            interval = min(store.host_ttl / SECOND / 5, _LONGEST_INTERVAL)
            if due[store] or now - self._marked_at.get(namespace, -interval) >= interval:
                with suppress(StoreFormatError):  # One namespace's fault, which must stop no other.
                    for at in range(0, len(due[store]) or 1, _BATCH):
                        self._renew_some(store, due[store][at : at + _BATCH], stops, retake=False)
                self._marked_at[namespace] = now

    def _renew_some(
        self,
        store: Store,
        held: list[tuple[WatchedProcess, JournalEntry]],
        stops: dict[str, float],
        *,
        retake: bool,
    ) -> None:
        leases = [
            {"name": e.spec["name"], "value": e.spec["value"], "fence": str(e.detail)}
            | {"lease": e.spec["lease"] or False, "retake": retake}
            for _, e in held
        ]
        if retake:
            self._retaken |= {entry.token: entry for _, entry in held}
        asked_at = time.monotonic()
        answers = locks.renew(store, self._config.worker, leases)
        now, forgotten = time.monotonic(), []
        for (ward, entry), answer in zip(held, answers, strict=True):
            token, lease = entry.token, entry.spec["lease"]
            stop = stops.get(token, files.stop_time(entry.spec["taken"], lease))
            self._renewed_at[token] = asked_at
            if answer == "held" and token in self._retaken and ward.read().get(token) == entry:
                del self._retaken[token]  # Its holder will release it.
            if answer == "lost":
                stops[token] = min(stop, now)
            elif answer != "forgotten":
                # Once its time was up, another may have held the lock: the holder stays stopped.
                stops[token] = files.stop_time(asked_at, lease) if now < stop else stop
            elif ward.read().get(token) == entry:  # Else it was just released, not forgotten.
                forgotten.append((ward, entry))
        if forgotten:
            self._renew_some(store, forgotten, stops, retake=True)

    def _see_through(self, entry: JournalEntry, ending: dict[str, Any]) -> None:
        store, spec = self._store(entry.spec), entry.spec
        if spec["kind"] == "lock":
            locks.release(store, spec["name"], spec["value"], evict=True)
        elif spec["kind"] == "run":
            result = entry.detail or {"ending": ending}
            runs.finish(store, spec["job"], spec["key"], entry.token, result)
