"""Tells whether a process lives, and finds and signals all the processes of a command."""

import os
import signal
import time
from collections import defaultdict
from contextlib import suppress

import psutil

from celery_crond.locks.probe import PsutilProbe
from celery_crond.util.platforms import after_fork
from celery_crond.util.unpatched import unpatched

# For this long, the parent that one scan found for a session's leader serves the next scans too.
_PARENTS_KEPT = 1.0


class ProcessTree:
    """All the processes of a command.

    A command leads a session, which also has what moved to a group of its own. A session that one
    of its processes starts belongs to the command too.
    """

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._sessions = {leader}

    def members(self) -> list[int]:
        table = _scanner.scan()
        found: list[int] = []
        # A session that has no process left is forgotten, as its number may be used again.
        sessions = [session for session in self._sessions if session in table.members]
        for session in sessions:
            for pid in table.members.get(session, ()):
                found.append(pid)
                sessions += [s for s in table.started_sessions.get(pid, ()) if s not in sessions]
        self._sessions = set(sessions)
        return [pid for pid in found if is_alive(_open_process(pid))]

    def send(self, *numbers: signal.Signals) -> bool:
        """Returns whether any process was left that this user may signal."""
        reached = False
        members = self.members()
        for number in numbers if members else ():
            # The group first: that also reaches a process that was forked since the list was made.
            with suppress(OSError):
                os.killpg(self._leader, number)
            for pid in members:
                with suppress(OSError):
                    if number == signal.SIGKILL or os.getpgid(pid) != self._leader:
                        os.kill(pid, number)
                    reached = True
        return reached


class _Table:
    """The host's processes at one moment."""

    def __init__(self, known_parents: dict[int, int]) -> None:
        self.taken_at = time.monotonic()
        # The pids in each session.
        self.members: dict[int, list[int]] = defaultdict(list)
        for pid in psutil.pids():
            with suppress(OSError):
                self.members[os.getsid(pid)].append(pid)
        # A parent is slow to look up, and only that of a session's leader is needed.
        self.parents: dict[int, int] = {}
        self.started_sessions: dict[int, list[int]] = defaultdict(list)
        for leader in self.members:
            with suppress(OSError, IndexError, psutil.Error):
                parent = known_parents.get(leader) or _find_parent(leader)
                self.parents[leader] = parent
                self.started_sessions[parent].append(leader)


class _Scanner:
    """Threads that stop their commands at the same time share their scans."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = unpatched("_thread", "allocate_lock")()
        self._table: _Table | None = None

    def scan(self) -> _Table:
        asked_at = time.monotonic()
        with self._lock:
            last = self._table
            if last is None or last.taken_at < asked_at:
                is_recent = last is not None and asked_at - last.taken_at < _PARENTS_KEPT
                last = self._table = _Table(last.parents if last and is_recent else {})
            return last


_scanner = _Scanner()
after_fork(_scanner.reset)


def find_leader(run_id: str) -> int | None:
    """For a command whose worker died before it could note the pid."""
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if (
                process.environ().get("CROND_RUN_ID") == run_id
                and os.getsid(process.pid) == process.pid
            ):
                return process.pid
    return None


def find_process(pid: int, start_time: str) -> psutil.Process | None:
    """None if it has ended, also if another process has its pid by now."""
    with suppress(psutil.Error):
        if str(PsutilProbe().start_time(pid)) == start_time:
            return _open_process(pid)
    return None


def is_alive(process: psutil.Process | None) -> bool:
    try:
        return process is not None and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def _find_parent(pid: int) -> int:
    if not psutil.LINUX:
        return psutil.Process(pid).ppid()
    # psutil reads this file three times, which a pool of many processes would feel.
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return int(file.read(1024).rpartition(b")")[2].split()[1])


def _open_process(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None
