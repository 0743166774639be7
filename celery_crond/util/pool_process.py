"""Whether this process is one of a prefork pool's."""

import os

# A pool process's own pid, and its worker's.
_pids = (0, 0)


def join_parent_worker() -> None:
    global _pids
    _pids = (os.getpid(), os.getppid())


def is_pool_process() -> bool:
    """Such a process runs one task at a time, and its worker replaces it if it is killed."""
    return _pids[0] == os.getpid()


def worker_pid() -> int:
    return _pids[1] if is_pool_process() else os.getpid()
