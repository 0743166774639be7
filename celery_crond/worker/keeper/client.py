"""A process's side of the keeper: the journal of what it holds."""

import fcntl
import json
import os
import time
from contextlib import suppress
from typing import Any

from ...errors import CrondError
from ...locks.host import this_worker
from ...pool import is_pool_process
from ...store.store import Link, Store
from ..native import original
from . import files
from .launch import Orders, ensure_standby, find_home, make_home

_START_PATIENCE = 30.0
_CHECK_INTERVAL = 0.1


class KeeperError(CrondError):
    """The keeper can't be started."""


class Hold:
    __slots__ = ("line", "phase", "spec", "token")

    def __init__(self, token: str, kind: str, store: Store | None = None, **spec: Any) -> None:
        self.token = token
        if store is not None:
            spec |= {"link": store.link.id, "namespace": store.namespace, "ttl": store.host_ttl}
        self.spec = json.dumps({"kind": kind, "killable": is_pool_process(), **spec})
        self.phase = self.line = ""


class _Channel:
    """This process's journal in one keeper's home."""

    def __init__(self, link: Link | None) -> None:
        worker, link_id = this_worker(), link.id if link else "local"
        address = link.address if link else None
        self.orders = Orders(find_home(worker, link_id), worker, link_id, address)
        self.descriptor = -1
        self.is_ready = False

    def open(self) -> None:
        home = self.orders.home
        make_home(home)
        name = f"{os.getpid()}-{os.urandom(4).hex()}"
        descriptor = os.open(home / name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        # The kernel drops this lock when the process ends, and no fork inherits it.
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        os.rename(home / name, home / f"{name}{files.JOURNAL_SUFFIX}")
        self.close()
        self.descriptor = descriptor

    def close(self) -> None:
        if self.descriptor >= 0:
            original("os", "close")(self.descriptor)


class Journal:
    def __init__(self) -> None:
        self._channels: dict[str | None, _Channel] = {}
        self._holds: dict[str, Hold] = {}
        self._lock = original("_thread", "allocate_lock")()
        self._checked_at = 0.0

    @property
    def is_empty(self) -> bool:
        return all(hold.phase == files.STANDING for hold in list(self._holds.values()))

    def attach(self, link: Link | None, *, wait: bool) -> None:
        """Makes sure that this worker has a keeper for the store."""
        key = link.id if link else None
        if (channel := self._channels.get(key)) is None:
            try:
                with self._lock:
                    if (channel := self._channels.get(key)) is None:
                        channel = _Channel(link)
                        channel.open()
                        ensure_standby(channel.orders)
                        self._channels[key] = channel
                        self._write()
            except Exception as error:
                raise KeeperError(f"the keeper process can't be started: {error}") from None
        elif time.monotonic() - self._checked_at > _CHECK_INTERVAL:
            self.revive_keepers()
        deadline = time.monotonic() + _START_PATIENCE
        while wait and not channel.is_ready:
            channel.is_ready = files.read_report(channel.orders.home) is not None
            if time.monotonic() > deadline:
                raise KeeperError("the keeper process did not start; see the worker's stderr")
            time.sleep(0.01)
            self.revive_keepers()

    def put(self, hold: Hold, phase: str, detail: str = "null") -> None:
        """`detail` is JSON."""
        hold.phase, hold.line = phase, f'["{hold.token}","{phase}",{detail},{hold.spec}]'
        with self._lock:
            self._holds[hold.token] = hold
            self._write()

    def drop(self, hold: Hold) -> None:
        with self._lock:
            if self._holds.pop(hold.token, None):
                self._write()

    def revive_keepers(self) -> None:
        self._checked_at = time.monotonic()
        for channel in list(self._channels.values()):
            with suppress(OSError):
                with self._lock:
                    if os.fstat(channel.descriptor).st_nlink == 0:  # Someone cleaned up /tmp.
                        channel.open()
                        self._write()
                ensure_standby(channel.orders)

    def read_stops(self) -> dict[str, float]:
        """When each lock's holder must stop. Also forgets what the keepers have seen through."""
        stops: dict[str, float] = {}
        for channel in list(self._channels.values()):
            if report := files.read_report(channel.orders.home):
                stops |= report.stops
                for hold in filter(None, map(self._holds.get, report.done)):
                    self.drop(hold)
        return stops

    def start_afresh(self) -> None:
        """In a forked child, which holds nothing of what its parent does."""
        for channel in self._channels.values():
            channel.close()
        self._channels, self._holds = {}, {}
        self._lock = original("_thread", "allocate_lock")()

    def _write(self) -> None:
        text = f"[{','.join([hold.line for hold in self._holds.values()])}]"
        for channel in self._channels.values():
            try:
                files.write_journal(channel.descriptor, text)
            except OSError:
                # A full disk. The lease goes unrenewed, which stops its holder in time.
                continue


journal = Journal()
os.register_at_fork(after_in_child=journal.start_afresh)
