"""Looks at processes on this host."""

import os
from typing import Protocol, runtime_checkable

import psutil


@runtime_checkable
class ProcessProbe(Protocol):
    def is_usable(self) -> bool:
        """Whether this probe can see the processes of this host."""

    def start_time(self, pid: int) -> float | None:
        """A number that is the same throughout a process's life; None if no process has the pid."""


class PsutilProbe:
    def is_usable(self) -> bool:
        # /proc may be missing, or belong to another pid namespace.
        try:
            return not psutil.LINUX or os.readlink("/proc/self") == str(os.getpid())
        except OSError:
            return False

    def start_time(self, pid: int) -> float | None:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return None
        except PermissionError:
            psutil.Process(pid)  # Raises if another user's process is hidden, which is not dead.
        try:
            return _started(pid)
        except psutil.NoSuchProcess:
            return None


def _started(pid: int) -> float | None:
    # On Linux `create_time` moves when the clock is set; its distance from the boot does not.
    while True:
        booted = psutil.boot_time() if psutil.LINUX else 0
        process = psutil.Process(pid)
        created = process.create_time()
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        if not psutil.LINUX or booted == psutil.boot_time():
            return round(created - booted, 2)
