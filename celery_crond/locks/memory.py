"""Locks that are held in memory, in place of all others, while a user's test asks for that."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class MemoryLocker:
    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._fences = itertools.count(1)
        self._guard = threading.Lock()

    def take(self, name: str, value: str) -> int | bool:
        with self._guard:
            return self._values.setdefault(name, value) == value and next(self._fences)

    def release(self, name: str, value: str) -> None:
        with self._guard:
            if self._values.get(name) == value:
                del self._values[name]

    def holder(self, name: str) -> str | None:
        return self._values.get(name)


_locker = MemoryLocker()
# One item for each block that is open. It holds for the whole process, as a test may use threads.
_blocks: list[None] = []


def locker_for_tests() -> MemoryLocker | None:
    return _locker if _blocks else None


@contextmanager
def locks_in_memory() -> Iterator[None]:
    _blocks.append(None)
    try:
        yield
    finally:
        _blocks.pop()
