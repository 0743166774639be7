"""What a lock's storage must do."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class Locker(Protocol):
    """A place of your own to keep locks. Give one as `locker=`, or as the setting `crond_locker`.

    It stores one value under a name. The value is text that names the holder, and it is new for
    each attempt. Expiry is the locker's own business: `lease` applies to Redis alone.

    Example:
        class InMemory(dict):
            def take(self, name, value):
                return self.setdefault(name, value) == value

            def release(self, name, value):
                if self.get(name) == value:
                    del self[name]
    """

    def take(self, name: str, value: str) -> int | bool:
        """Take the lock without waiting. Return a fencing token or True, or False if it is held."""

    def release(self, name: str, value: str) -> object:
        """Free the lock if it still has this value, in one atomic step."""


@runtime_checkable
class RecoverableLocker(Locker, Protocol):
    """A `Locker` that can also say who holds a lock.

    Its holders get a `Verdict`, so `auto_release` can free the lock of one that is dead.
    """

    def holder(self, name: str) -> str | None:
        """Return the value that the lock has, or None if it is free."""
