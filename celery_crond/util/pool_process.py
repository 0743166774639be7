"""What a process knows of the worker that it is part of."""

import mmap
import os

# A pool process's own pid, and its worker's.
_pids = (0, 0)
# One byte that a worker shares with the processes that it forks.
_shutdown_flag: mmap.mmap | None = None


def join_parent_worker() -> None:
    global _pids
    _pids = (os.getpid(), os.getppid())


def is_pool_process() -> bool:
    """Such a process runs one task at a time, and its worker replaces it if it is killed."""
    return _pids[0] == os.getpid()


def worker_pid() -> int:
    return _pids[1] if is_pool_process() else os.getpid()


def share_shutdown_flag() -> None:
    """A worker calls this before it starts its pool."""
    global _shutdown_flag
    _shutdown_flag = mmap.mmap(-1, 1)


def note_shutdown() -> None:
    if _shutdown_flag is not None:
        _shutdown_flag[0] = 1


def is_worker_shutting_down() -> bool:
    return _shutdown_flag is not None and _shutdown_flag[0] == 1
