"""A keeper's home: the private folder of its worker's journals. A running keeper has it locked."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor

from celery_crond.store.locks import WorkerIdentity
from celery_crond.util.unpatched import unpatched

# No disk is behind it, and tasks have no reason to clean it up. Not every system has it.
SHARED_MEMORY = "/dev/shm"
_ABANDONED_AFTER = 60.0
_WAKEUP_PIPE = "wakeup"


def possible_homes(worker: WorkerIdentity, connection_id: str) -> list[Path]:
    """The best first. Processes that end up in different homes have a keeper each."""
    roots = (SHARED_MEMORY, os.environ.get("TMPDIR") or "/tmp")
    return [Path(root, f"{_prefix()}{worker.id}-{connection_id}").absolute() for root in roots]


def make_home(home: Path) -> None:
    home.mkdir(mode=0o700, exist_ok=True)
    found = home.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o77:
        raise PermissionError("it is not this user's own, private folder")


@contextmanager
def lock_if_vacant(home: Path) -> Iterator[int | None]:
    """Gives a descriptor that has the home locked, or None if a keeper lives there."""
    descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor if lock_descriptor(descriptor, blocking=False) else None
    finally:
        unpatched("os", "close")(descriptor)


def open_wakeup_pipes(home: Path) -> list[int]:
    """A pipe by which a process tells the keeper of a new journal. Returns what to wait on."""
    with suppress(OSError):  # It is there already, or the keeper does without.
        os.mkfifo(home / _WAKEUP_PIPE, 0o600)
    with suppress(OSError):
        pipe = os.open(home / _WAKEUP_PIPE, os.O_RDWR | os.O_NONBLOCK)
        return [pipe] if stat.S_ISFIFO(os.fstat(pipe).st_mode) else []
    return []


def wake_keeper(home: Path) -> None:
    write_to_pipe(home / _WAKEUP_PIPE, b"!")


def write_to_pipe(path: Path, data: bytes) -> None:
    """Does nothing if no keeper is reading it."""
    with suppress(OSError):
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, data)
        finally:
            unpatched("os", "close")(pipe)


def remove_abandoned_homes(root: Path) -> None:
    """A keeper that is killed together with its worker leaves its home behind."""
    for home in root.glob(f"{_prefix()}*"):
        with suppress(OSError):
            if time.time() - home.lstat().st_mtime > _ABANDONED_AFTER:
                with lock_if_vacant(home) as lock:
                    if lock is not None:
                        shutil.rmtree(home)


def _prefix() -> str:
    return f"celery-crond-keeper-{os.geteuid()}-"
