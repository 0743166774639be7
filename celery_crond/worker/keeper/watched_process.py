"""A process that a keeper looks after: what its journal says, and what has to be killed."""

import json
import math
import os
import signal
import threading
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store.credentials import Credentials
from celery_crond.worker.keeper.processes import ProcessTree, find_leader, find_process, is_alive
from celery_crond.worker.keeper.protocol import (
    CREDENTIALS,
    STATUS,
    STOP_GRACE,
    CommandResource,
    JournalEntry,
    KeeperStatus,
    LockResource,
    Phase,
    RunResource,
    TimerResource,
    kill_grace,
    read_journal_entry,
    remove_files,
    stop_time,
)
from celery_crond.worker.keeper.record_file import RecordFile

# A command has the same grace, after which its own process kills it and keeps its output.
_TIME_TO_KILL_A_COMMAND = 1.0


class WatchedProcess:
    def __init__(self, journal_path: Path, *, needs_credentials: bool) -> None:
        pid, started, _ = journal_path.stem.split("-")
        self.pid = int(pid)
        self.entries: list[JournalEntry] = []
        self.is_dead = False
        # Dead, and so is every command that it ran: its locks can be freed.
        self.is_cleared = False
        # Cleared, and the store knows: there is nothing left to do for it.
        self.is_settled = False
        # Once it is dead, how the runs ended that it left without a result.
        self.ending: Ending | None = None
        self._process = find_process(self.pid, started)
        self._commands: dict[str, ProcessTree] = {}
        self._by_token: dict[str, JournalEntry] = {}
        self._reading = threading.Lock()
        self._is_locked = False
        self._status_file = RecordFile(journal_path.with_suffix(STATUS))
        self._journal = RecordFile(journal_path)
        self._credentials_pipe = None
        with suppress(FileNotFoundError):
            pipe = journal_path.with_suffix(CREDENTIALS)
            self._credentials_pipe = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        # A keeper that takes over goes on from the last one's status.
        statuses = self._status_file.read_new().records
        self.status = KeeperStatus(*statuses[0]) if statuses else KeeperStatus({}, [], {})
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
        """The process's entries at this instant, by token."""
        with self._reading:
            is_rewritten, records = self._journal.read_new()
            if records:
                entries = {} if is_rewritten else dict(self._by_token)
                for data in chain.from_iterable(records):
                    if entry := read_journal_entry(data):
                        entries[entry.token] = entry
                    else:
                        entries.pop(data[0], None)
                self._by_token = entries
            return self._by_token

    def publish(self, status: KeeperStatus) -> None:
        is_new, self.status = status != self.status, status
        if is_new and not self.is_cleared:
            with suppress(OSError):  # Its process has set the room aside.
                self._status_file.rewrite(json.dumps(status))

    def read_credentials(self) -> dict[str, Credentials]:
        """The newest that the process has sent since the last call, by provider."""
        if self._credentials_pipe is not None and not self.is_cleared:
            with suppress(BlockingIOError, IndexError, ValueError):
                sent = os.read(self._credentials_pipe, 64 * 1024).splitlines()
                return dict(json.loads(sent[-1]))
        return {}

    def enforce(self, connection_id: str, *, is_orphan: bool) -> float:
        """Kills what must not go on. Returns when that will next be so.

        `is_orphan` says that the worker is gone, so that its locks won't be renewed any more.
        """
        now = time.monotonic()
        kill_times = self._find_kill_times(connection_id, now, is_orphan)
        overdue = [e for e in self.entries if kill_times.get(e.token, math.inf) <= now]
        if self.is_dead and self.ending is None:
            self.ending = self._explain_death([] if is_orphan else overdue, now)
        has_surviving_commands = self._kill_commands({entry.token for entry in overdue})
        self.is_cleared = self.is_dead and not has_surviving_commands
        if not self.is_dead and any(entry.is_killable for entry in overdue):
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        if has_surviving_commands:
            return now
        return min((at for at in kill_times.values() if at > now), default=math.inf)

    def remove(self) -> None:
        remove_files(self._journal.path)
        self._journal.close()
        self._status_file.close()
        if self._credentials_pipe is not None:
            os.close(self._credentials_pipe)

    def _find_kill_times(self, connection_id: str, now: float, is_orphan: bool) -> dict[str, float]:
        """For each timer, each lock that this keeper renews, and each stop that is requested."""
        kill_times, stop_times = {}, self.status.stop_times
        for token, phase, _, resource, _ in self.entries:
            if isinstance(resource, TimerResource):
                kill_times[token] = resource.kill_at
            elif (
                isinstance(resource, LockResource)
                and phase is Phase.ACTIVE
                and resource.store.connection_id == connection_id
            ):
                stop_at = stop_times.get(token, stop_time(resource.taken_at, resource.lease))
                kill_times[token] = now if is_orphan else stop_at + kill_grace(resource.lease)
        for token, requested_at in self.status.requested_stops.items():
            if token in self._by_token and self._by_token[token].phase is Phase.ACTIVE:
                kill_at = requested_at + STOP_GRACE + _TIME_TO_KILL_A_COMMAND
                kill_times[token] = min(kill_times.get(token, math.inf), kill_at)
        return kill_times

    def _kill_commands(self, overdue_tokens: set[str]) -> bool:
        """Those of a dead process, or under an overdue lock. Returns whether any still lived."""
        has_survivors = False
        for token, _, pid, command, _ in self.entries:
            if not isinstance(command, CommandResource):
                continue
            if not self.is_dead and overdue_tokens.isdisjoint(command.lock_tokens):
                continue
            if token not in self._commands:
                leader = pid if isinstance(pid, int) else find_leader(command.run_id)
                if leader is None:
                    continue
                self._commands[token] = ProcessTree(leader)
            has_survivors |= self._commands[token].send(signal.SIGKILL)
        return has_survivors

    def _explain_death(self, overdue: list[JournalEntry], now: float) -> Ending:
        if any(isinstance(entry.resource, TimerResource) for entry in overdue):
            return Ending(Outcome.TIMED_OUT, Reason.KILLED)
        active = (entry.resource for entry in self.entries if entry.phase is Phase.ACTIVE)
        if any(isinstance(run, RunResource) and run.time_limit_at <= now for run in active):
            return Ending(Outcome.TIMED_OUT, Reason.TIME_LIMIT, died=True)
        return Ending(Outcome.LOST, Reason.LOCK_LOST if overdue else Reason.WORKER_DIED, died=True)
