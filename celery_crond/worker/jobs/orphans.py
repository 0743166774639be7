"""As a container's first process, a worker inherits what its commands leave running.

No one else would collect those when they end. But collecting a child takes its exit code from
whoever started it, so this collects only the ones that the worker can't have started itself.
"""

import os
import threading
import time
from contextlib import suppress

import psutil

from celery_crond.worker.jobs.command import running_leaders

_INTERVAL = 0.5


def reap_orphans_if_first_process(*, runs_other_tasks: bool) -> None:
    """`runs_other_tasks` says that users' code runs in this process, and may start children."""
    if os.getpid() == 1:
        arguments = (runs_other_tasks,)
        threading.Thread(target=_keep_reaping, args=arguments, name="reaper", daemon=True).start()


def _keep_reaping(runs_other_tasks: bool) -> None:
    suspects = set[int]()
    while True:
        time.sleep(_INTERVAL)
        # Only at the second look, by when a command that has just been started is known.
        orphans = {pid for pid in _list_ended_children() if _is_orphan(pid, runs_other_tasks)}
        for pid in orphans & suspects:
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        suspects = orphans - suspects


def _list_ended_children() -> list[int]:
    ended = []
    with suppress(ChildProcessError):
        # This collects nothing, and saves the scan.
        if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            for child in psutil.Process().children():
                with suppress(psutil.Error):
                    if child.status() == psutil.STATUS_ZOMBIE:
                        ended.append(child.pid)
    return ended


def _is_orphan(pid: int, runs_other_tasks: bool) -> bool:
    """A child that a process starts itself is in that process's session, or leads one."""
    try:
        session = os.getsid(pid)
    except OSError:
        return False
    if session == pid:
        return not runs_other_tasks and pid not in running_leaders
    return session != os.getsid(0)
