"""Finds and signals all the processes of a command."""

import os
import signal
from contextlib import suppress

import psutil


class Session:
    """A command leads a session, which holds also what moved to a group of its own."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._known: set[psutil.Process] = set()

    def members(self) -> list[psutil.Process]:
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == self._leader:
                    self._known.add(psutil.Process(pid))
        for process in list(self._known):
            with suppress(psutil.Error):
                if process.pid == self._leader:
                    self._known.update(process.children(recursive=True))
        return [process for process in self._known if _is_alive(process)]

    def send(self, number: signal.Signals) -> bool:
        """Returns whether any process was left that this user may signal."""
        reached = False
        members = self.members()
        # The group first: that also reaches a process that was forked since the list was made.
        with suppress(OSError):
            if members:
                os.killpg(self._leader, number)
        for process in members:
            with suppress(OSError, psutil.Error):
                if number == signal.SIGKILL or os.getpgid(process.pid) != self._leader:
                    process.send_signal(number)
                reached = True
        return reached


def find_leader(variable: str, value: str) -> int | None:
    """For a command whose worker died before it could note the pid."""
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if process.environ().get(variable) == value and os.getsid(process.pid) == process.pid:
                return process.pid
    return None


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
