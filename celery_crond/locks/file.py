"""Locks that the kernel keeps, for one machine with no Redis."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from celery_crond.errors import StoreError
from celery_crond.util.fingerprint import digest
from celery_crond.util.platforms import after_fork, require_posix

_GUARD_WAIT = 5.0

# The open files of the locks that this process holds, by path and value.
_held: dict[tuple[Path, str], int] = {}
_guards: set[int] = set()


class FileLocker:
    """Keeps locks in files, for one machine with no Redis.

    The kernel frees a lock as soon as its process ends, so there is no lease. Its methods raise
    `StoreError` if the directory can't be used.

    Args:
        directory: Made if it is missing. Keep it on a local disk, where nothing deletes files: a
            lock whose file is deleted can be taken again.

    Example:
        with hold_lock("import", locker=FileLocker("~/locks")):
            ...
    """

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).expanduser().absolute()

    def take(self, name: str, value: str) -> int | bool:
        """Take the lock without waiting. Return its fencing token, or False if it is held."""
        path = self._path(name)
        with self._guard() as counter:
            descriptor = _open(path)
            try:
                if not lock_descriptor(descriptor, blocking=False):
                    return False
                _overwrite(descriptor, value)
                # The clock keeps the numbers growing if the directory is emptied.
                fence = max(int(os.pread(counter, 32, 0) or 0) + 1, time.time_ns() // 1000)
                _overwrite(counter, str(fence))
                _held[path, value] = os.dup(descriptor)
                return fence
            finally:
                os.close(descriptor)

    def release(self, name: str, value: str) -> bool:
        """Free the lock if this process took it with this value, and return whether it did."""
        path = self._path(name)
        if (descriptor := _held.pop((path, value), None)) is None:
            return False
        try:
            with self._guard():
                path.unlink(missing_ok=True)
        finally:
            unlock_descriptor(descriptor)
            os.close(descriptor)
        return True

    def holder(self, name: str) -> str | None:
        """Return the lock's value, which names its holder, or None if it is free."""
        with self._guard(), suppress(FileNotFoundError), self._path(name).open() as file:
            return None if lock_descriptor(file.fileno(), blocking=False) else file.read()
        return None

    def is_locked(self, name: str) -> bool:
        """Return whether anyone holds the lock at this instant."""
        return self.holder(name) is not None

    def _path(self, name: str) -> Path:
        readable = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).lstrip(".-")[:60] or "lock"
        return self.directory / f"{readable}-{digest(name, 12)}.lock"

    @contextmanager
    def _guard(self) -> Iterator[int]:
        """Makes each step atomic: a look at a lock takes it briefly, and must refuse no one."""
        require_posix("FileLocker")
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            guard = _open(self.directory / "fence")
            _guards.add(guard)
            try:
                deadline = time.monotonic() + _GUARD_WAIT
                while not lock_descriptor(guard, blocking=False):
                    if time.monotonic() > deadline:
                        raise TimeoutError("a process is stopped in the middle of a step")
                    time.sleep(0.001)
                yield guard
            finally:
                _guards.discard(guard)
                os.close(guard)
        except OSError as error:
            raise StoreError(f"the locks in {self.directory} can't be used: {error}") from None


@contextmanager
def held_descriptors() -> Iterator[list[int]]:
    """A child process that is given these keeps this process's file locks until it ends too."""
    copies: list[int] = []
    try:
        for descriptor in list(_held.values()):
            with suppress(OSError):  # Another thread has just released it.
                copies.append(os.dup(descriptor))
        yield copies
    finally:
        for copy in copies:
            os.close(copy)


def _open(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)


def _overwrite(descriptor: int, text: str) -> None:
    os.ftruncate(descriptor, os.pwrite(descriptor, text.encode(), 0))


def _close_inherited() -> None:
    """A forked child would keep a lock alive after its holder's death."""
    for descriptor in (*_held.values(), *_guards):
        os.close(descriptor)
    _held.clear()
    _guards.clear()


after_fork(_close_inherited)
