"""Starts a keeper. One is active, and a second waits to take over if that one is killed."""

import fcntl
import os
import pickle
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...settings import Address
from ...store.locks import Worker
from ..native import original

STANDBY_DESCRIPTOR = 3

_children: list[int] = []


class Orders(NamedTuple):
    """Goes through a pipe, as the address may hold a password."""

    home: Path
    worker: Worker
    link_id: str
    address: Address | None


def find_home(worker: Worker, link_id: str) -> Path:
    try:
        root = tempfile.gettempdir()
    except FileNotFoundError:
        root = "/dev/shm"  # All that a container with a read-only file system has.
    return Path(root, f"celery-crond-{os.geteuid()}-{worker.id}", link_id)


def make_home(home: Path) -> None:
    for folder in (home.parent, home):
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o77:
            raise PermissionError(f"{folder} is not this user's own, private folder")


def ensure_standby(orders: Orders) -> None:
    """Whoever gets the standby's lock starts one, and hands the lock to it."""
    for pid in list(_children):
        with suppress(ChildProcessError):
            if original("os", "waitpid")(pid, os.WNOHANG)[0] == 0:
                continue
        with suppress(ValueError):
            _children.remove(pid)
    close = original("os", "close")
    lock = os.open(orders.home / "standby", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    else:
        _spawn(orders, lock)
    finally:
        close(lock)


def _spawn(orders: Orders, lock: int) -> None:
    text = pickle.dumps(orders)
    reader, writer = os.pipe()
    # Out of the way of the numbers that they get in the child.
    sources = [fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 10) for descriptor in (reader, lock)]
    try:
        pid = original("os", "posix_spawn")(
            sys.executable,
            [sys.executable, "-P", "-m", __package__],
            {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            file_actions=[
                (os.POSIX_SPAWN_DUP2, sources[0], 0),
                (os.POSIX_SPAWN_DUP2, sources[1], STANDBY_DESCRIPTOR),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            ],
            setpgroup=0,  # Some builds of Python have no `setsid` here.
        )
        _children.append(pid)
        os.write(writer, text)
    finally:
        for descriptor in (reader, writer, *sources):
            original("os", "close")(descriptor)
