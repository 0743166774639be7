"""The locks that the running code holds."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from celery_crond.util.platforms import after_fork


@dataclass(frozen=True, slots=True)
class Lock:
    """A lock that this code holds.

    Attributes:
        name: The lock's full name.
        fence: Its fencing token, which is greater than that of every earlier holder. A resource
            that refuses a smaller one than it has seen is safe even if two holders overlap. It is
            None with a locker of your own that gives none.
    """

    name: str
    fence: int | None
    token: str = field(repr=False)


# The locks that this thread or greenlet has taken. A copied context can outlive them.
_entered: ContextVar[tuple[Lock, ...]] = ContextVar("crond_locks", default=())
# The locks that are not released yet, by token.
_unreleased: dict[str, object] = {}


def current_lock() -> Lock | None:
    """Return the innermost lock that the calling code holds, or None.

    Example:
        @app.task
        @locked()
        def rebuild():
            lock = current_lock()
            assert lock is not None
            ledger.write(rows, fencing_token=lock.fence)
    """
    held = locks_held()
    return held[-1] if held else None


def locks_held() -> list[Lock]:
    return [lock for lock in _entered.get() if lock.token in _unreleased]


def note_taken(lock: Lock, keep_alive: object) -> None:
    """A reference to `keep_alive` lasts until the lock is released."""
    _unreleased[lock.token] = keep_alive
    _entered.set((*locks_held(), lock))


def note_released(token: str) -> None:
    _unreleased.pop(token, None)


after_fork(_unreleased.clear)
