"""What a keeper does in the store: renew, release and record."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...errors import StoreError, StoreFormatError
from ...store import locks, runs
from ...store.store import Link, Store
from ...times import SECOND
from . import files
from .files import Entry, Report
from .launch import Orders
from .wards import Ward

# Short, so that one call that hangs does not use up a short lease.
_TIMEOUT = 1.0
_LONGEST_INTERVAL = 2.0
_BATCH = 200


class Errands:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._link = Link(orders.address, _TIMEOUT) if orders.address else None
        self._stores: dict[str, Store] = {}
        self._marked_at: dict[str, float] = {}
        self._renewed_at: dict[str, float] = {}
        self._retaken: dict[str, Entry] = {}
        # A keeper that takes over goes on from the last one's report.
        self.report = files.read_report(orders.home) or Report({}, [])
        files.write_report(orders.home, self.report)

    def do(self, wards: Sequence[Ward]) -> None:
        """Does what is due. What fails is tried again on the next call."""
        own = [
            (w, e) for w in wards for e in w.entries if e.spec.get("link") == self._orders.link_id
        ]
        tokens = {entry.token for _, entry in own}
        stops = {token: at for token, at in self.report.stops.items() if token in tokens}
        done = [token for token in self.report.done if token in tokens]
        self._renewed_at = {t: at for t, at in self._renewed_at.items() if t in tokens}
        with suppress(StoreError):
            try:
                self._renew(own, stops)
            finally:
                self._publish(Report(stops, done.copy()))
            # Outcomes before locks: whoever gets the lock next finds the last run closed.
            for ward, entry in sorted(own, key=lambda pair: pair[1].spec["kind"] != "run"):
                is_ours = ward.is_cleared or (entry.phase == files.LEFT and not ward.is_dead)
                if is_ours and entry.token not in done:
                    with suppress(StoreFormatError):
                        self._see_through(entry, ward.ending)
                    done.append(entry.token)
            for token in self._retaken.keys() - tokens:
                self._see_through(self._retaken[token], {})
                del self._retaken[token]
        self._publish(Report(stops, done))
        unfinished = {ward for ward, entry in own if entry.token not in done}
        for ward in wards:
            ward.is_settled = ward.is_cleared and ward not in unfinished

    def leave(self) -> None:
        with suppress(StoreError):
            for store in self._stores.values():
                locks.renew(store, self._orders.worker, (), leaving=True)

    def _publish(self, report: Report) -> None:
        if report != self.report:
            self.report = report
            with suppress(OSError):
                files.write_report(self._orders.home, report)

    def _store(self, spec: dict[str, Any]) -> Store:
        assert self._link is not None
        if (namespace := spec["namespace"]) not in self._stores:
            self._stores[namespace] = Store(self._link, namespace, spec["ttl"])
        return self._stores[namespace]

    def _renew(self, own: list[tuple[Ward, Entry]], stops: dict[str, float]) -> None:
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
        self, store: Store, held: list[tuple[Ward, Entry]], stops: dict[str, float], *, retake: bool
    ) -> None:
        leases = [
            {"name": e.spec["name"], "value": e.spec["value"], "fence": str(e.detail)}
            | {"lease": e.spec["lease"] or False, "retake": retake}
            for _, e in held
        ]
        if retake:
            self._retaken |= {entry.token: entry for _, entry in held}
        asked_at = time.monotonic()
        answers = locks.renew(store, self._orders.worker, leases)
        now, forgotten = time.monotonic(), []
        for (ward, entry), answer in zip(held, answers, strict=True):
            token, lease = entry.token, entry.spec["lease"]
            stop = stops.get(token, files.stop_time(entry.spec["taken"], lease))
            self._renewed_at[token] = asked_at
            if answer == "lost":
                stops[token] = min(stop, now)
            elif answer != "forgotten":
                # Once its time was up, another may have held the lock: the holder stays stopped.
                stops[token] = files.stop_time(asked_at, lease) if now < stop else stop
            elif entry in ward.read():  # Else it has just been released, not forgotten.
                forgotten.append((ward, entry))
        if forgotten:
            self._renew_some(store, forgotten, stops, retake=True)

    def _see_through(self, entry: Entry, ending: dict[str, Any]) -> None:
        store, spec = self._store(entry.spec), entry.spec
        if spec["kind"] == "lock":
            locks.release(store, spec["name"], spec["value"], evict=True)
        elif spec["kind"] == "run":
            result = entry.detail or {"ending": ending}
            runs.finish(store, spec["job"], spec["key"], entry.token, result)
