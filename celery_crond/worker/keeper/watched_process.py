"""The processes that a keeper looks after, and the force that it uses on them."""

import json
import math
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from celery_crond.worker.keeper import protocol as files
from celery_crond.worker.keeper.processes import ProcessTree, find_leader, find_process, is_alive
from celery_crond.worker.keeper.protocol import JournalEntry, KeeperStatus
from celery_crond.worker.keeper.record_file import RecordFile


class WatchedProcess:
    def __init__(self, path: Path, *, needs_credentials: bool) -> None:
        pid, started, _ = path.stem.split("-")
        self.pid = int(pid)
        self.entries: list[JournalEntry] = []
        self.is_dead = False
        # Dead, and so is every command that it ran: its locks can be freed.
        self.is_cleared = False
        self.is_settled = False
        self.ending: dict[str, Any] = {}
        self._process = find_process(self.pid, started)
        self._sessions: dict[str, ProcessTree] = {}
        self._by_token: dict[str, JournalEntry] = {}
        self._reading = threading.Lock()
        self._is_locked = False
        self._status_file = RecordFile(path.with_suffix(files.STATUS))
        self._journal = RecordFile(path)
        self._credentials_pipe = None
        with suppress(FileNotFoundError):
            pipe = path.with_suffix(files.CREDENTIALS)
            self._credentials_pipe = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        # A keeper that takes over goes on from the last one's status.
        statuses = self._status_file.read_new().records
        self.status = KeeperStatus(*statuses[0]) if statuses else KeeperStatus({}, [])
        self.publish(self.status._replace(needs_credentials=needs_credentials))

    def refresh(self) -> None:
        # The lock tells the process that a keeper is at work for it.
        self._is_locked = self._is_locked or self._journal.try_lock()
        # Death and deletion are tested first, so that what is read after them is final.
        self.is_dead = not is_alive(self._process)
        is_deleted = not self._journal.is_in_place()
        self.entries = list(self.read().values())
        if is_deleted and not self.entries:
            self.is_dead = True  # As far as this journal goes: the process will make a new one.

    def read(self) -> dict[str, JournalEntry]:
        """What the process holds at this instant, by token."""
        with self._reading:
            is_rewritten, records = self._journal.read_new()
            if records:
                found = {} if is_rewritten else dict(self._by_token)
                for record in records:
                    found |= {entry[0]: JournalEntry(*entry) for entry in record}
                self._by_token = {t: e for t, e in found.items() if e.phase != files.DROPPED}
            return self._by_token

    def publish(self, status: KeeperStatus) -> None:
        is_new, self.status = status != self.status, status
        if is_new and not self.is_cleared:
            with suppress(OSError):  # Its process has set the room aside.
                self._status_file.rewrite(json.dumps(status))

    def read_credentials(self) -> dict[str, Any]:
        """The newest that the process has sent since the last call, by provider."""
        if self._credentials_pipe is not None and not self.is_cleared:
            with suppress(BlockingIOError, IndexError, ValueError):
                sent = os.read(self._credentials_pipe, 64 * 1024).splitlines()
                return dict(json.loads(sent[-1]))
        return {}

    def of_kind(self, kind: str) -> list[JournalEntry]:
        return [entry for entry in self.entries if entry.spec["kind"] == kind]

    def enforce(self, connection_id: str, *, is_orphan: bool) -> float:
        """Kills what must not go on. Returns when that will next be so."""
        now, stops = time.monotonic(), self.status.stops
        deadlines = {entry.token: entry.spec["kill_at"] for entry in self.of_kind("timer")}
        for token, phase, _, spec in self.of_kind("lock"):
            if phase == files.HELD and spec["link"] == connection_id:
                stop = stops.get(token, files.stop_time(spec["taken"], spec["lease"]))
                deadlines[token] = now if is_orphan else stop + files.kill_grace(spec["lease"])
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
        files.remove_files(self._journal.path)
        self._journal.close()
        self._status_file.close()
        if self._credentials_pipe is not None:
            os.close(self._credentials_pipe)

    def _kill_command(self, entry: JournalEntry) -> bool:
        if entry.token not in self._sessions:
            leader = entry.detail or find_leader(*entry.spec["marker"])
            if leader is None:
                return False
            self._sessions[entry.token] = ProcessTree(leader)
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
