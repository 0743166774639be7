"""The two small processes that stand beside a command, and that must outlive its worker.

They are `sh` and `cat`, which cost least. An image that lacks those gets the same in Python.
"""

import os
import shutil
import subprocess
import threading
from collections.abc import Collection

from celery_crond.worker.keeper.launch import find_python

_SHELL = "/bin/sh"
_WATCHER = 'trap "" HUP INT QUIT TERM; read group || exit; read over || kill -s KILL -- "-$group"'
_PYTHON_WATCHER = """
import os, signal, sys
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN)
group, over = sys.stdin.readline(), sys.stdin.readline()
if group and not over:
    os.killpg(int(group), signal.SIGKILL)
"""
_PYTHON_CAT = """
import sys
while chunk := sys.stdin.buffer.read1():
    sys.stdout.buffer.write(chunk)
    sys.stdout.buffer.flush()
"""


def start_watcher(file_locks: Collection[int]) -> subprocess.Popen[bytes]:
    """It reads the command's group, and kills that if its input ends without a second line.

    So it acts even when the worker and its keeper are killed together.
    """
    has_shell = os.path.exists(_SHELL)
    return subprocess.Popen(
        [_SHELL, "-c", _WATCHER] if has_shell else _in_python(_PYTHON_WATCHER),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        env={} if has_shell else None,
        pass_fds=file_locks,
        start_new_session=True,
    )


def start_drain(reader: int, file: int | None) -> None:
    """Copies on from the pipe, as what a command left running would die of SIGPIPE otherwise."""
    os.set_blocking(reader, True)
    sink = subprocess.DEVNULL if file is None else file
    program = ["cat"] if shutil.which("cat") else _in_python(_PYTHON_CAT)
    drain = subprocess.Popen(
        program, stdin=reader, stdout=sink, stderr=sink, start_new_session=True
    )
    # So that it leaves no zombie.
    threading.Thread(target=drain.wait, name="drain", daemon=True).start()


def _in_python(code: str) -> list[str]:
    return [find_python(), "-I", "-S", "-c", code]
