"""Looks at processes on this host."""

import os
from typing import Protocol, runtime_checkable

import psutil


@runtime_checkable
class ProcessProbe(Protocol):
    """Tells whether a lock's holder on this host still lives.

    The default uses psutil. Give your own as the setting `crond_process_probe` where that can't
    see the processes. If a probe raises, the verdict is `UNKNOWN`.
    """

    def is_usable(self) -> bool:
        """Return whether this probe can see the processes of this host."""

    def start_time(self, pid: int) -> float | None:
        """Return a number that stays the same for a process's life, or None if the pid is free."""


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
