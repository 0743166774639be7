"""The processes that a keeper looks after, and the force that it uses on them."""

import fcntl
import math
import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..sessions import Session, find_leader
from . import files
from .files import Entry


class Ward:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.pid = int(path.name.partition("-")[0])
        self.entries: list[Entry] = []
        self.is_dead = False
        # Dead, and so is every command that it ran: its locks can be freed.
        self.is_cleared = False
        self.is_settled = False
        self.ending: dict[str, Any] = {}
        self._descriptor = os.open(path, os.O_RDWR)
        self._sessions: dict[str, Session] = {}

    def refresh(self) -> None:
        # Death is tested first, so that what is read after it is final.
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.is_dead = True
        self.entries = self.read()

    def read(self) -> list[Entry]:
        entries = files.read_journal(self._descriptor)
        return self.entries if entries is None else entries

    def of_kind(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.spec["kind"] == kind]

    def enforce(self, stops: Mapping[str, float], link_id: str, *, is_orphan: bool) -> float:
        """Kills what must not go on. Returns when that will next be so."""
        now = time.monotonic()
        deadlines = {entry.token: entry.spec["kill_at"] for entry in self.of_kind("timer")}
        for token, phase, _, spec in self.of_kind("lock"):
            if phase == files.HELD and spec["link"] == link_id:
                stop = stops.get(token, files.stop_time(spec["taken"], spec["lease"]))
                deadlines[token] = now if is_orphan else stop + files.stop_grace(spec["lease"])
        overdue = {token for token, deadline in deadlines.items() if deadline <= now}
        if self.is_dead and not self.ending:
            self.ending = self._explain_death(set() if is_orphan else overdue, now)
        survivors = [
            self._kill_command(entry)
            for entry in self.of_kind("command")
            if self.is_dead or overdue.intersection(entry.spec["locks"])
        ]
        self.is_cleared = self.is_dead and not any(survivors)
        if not self.is_dead and any(
            e.token in overdue and e.spec["killable"] for e in self.entries
        ):
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        if any(survivors):
            return now
        return min((at for at in deadlines.values() if at > now), default=math.inf)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        os.close(self._descriptor)

    def _kill_command(self, entry: Entry) -> bool:
        if entry.token not in self._sessions:
            leader = entry.detail or find_leader(*entry.spec["marker"])
            if leader is None:
                return False
            self._sessions[entry.token] = Session(leader)
        return self._sessions[entry.token].send(signal.SIGKILL)

    def _explain_death(self, overdue: set[str], now: float) -> dict[str, Any]:
        if any(entry.token in overdue for entry in self.of_kind("timer")):
            return {"outcome": "timed_out", "reason": "killed"}
        if any(entry.spec["limit_at"] <= now for entry in self.of_kind("run")):
            return {"outcome": "timed_out", "reason": "time_limit", "died": True}
        return {
            "outcome": "lost",
            "reason": "lock_lost" if overdue else "worker_died",
            "died": True,
        }
