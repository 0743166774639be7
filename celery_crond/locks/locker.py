"""What a lock's storage must do."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class Locker(Protocol):
    """Stores one value under a name. The value names the holder, and is new for each attempt."""

    def take(self, name: str, value: str) -> int | bool:
        """Without waiting: a fencing number or True if the lock was free, else False."""

    def release(self, name: str, value: str) -> object:
        """Frees the lock if it still has this value, in one atomic step."""


@runtime_checkable
class RecoverableLocker(Locker, Protocol):
    """A locker whose holders can be judged, and so released when they are dead."""

    def holder(self, name: str) -> str | None:
        """The value that the lock has, or None if it is free."""
