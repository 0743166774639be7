"""What the decorators note on a function.

`functools.wraps` copies these attributes outwards, through whatever wraps the function next, so
they can be read from a task's `run`. The hooks import this module, so it must stay light.
"""

_WRAPPERS = "_crond_wrappers"
_ON_BUSY = "_crond_on_busy"
_USES_STORE = "_crond_uses_store"


def mark_as_wrapper(wrapper: object) -> None:
    """Call it once the wrapper has been given the attributes of its function."""
    setattr(wrapper, _WRAPPERS, (*wrappers_of(wrapper), wrapper))


def wrappers_of(function: object) -> tuple[object, ...]:
    """The functions that `@locked` and `@timeout` have put around this one."""
    return getattr(function, _WRAPPERS, ())


def mark_as_using_store(wrapper: object) -> None:
    setattr(wrapper, _USES_STORE, True)


def uses_store(function: object) -> bool:
    """Whether it has a lock with no locker of its own."""
    return hasattr(function, _USES_STORE)


def mark_as_locked(wrapper: object, on_busy: str) -> None:
    setattr(wrapper, _ON_BUSY, on_busy)


def on_busy_of(function: object) -> str | None:
    """That of its outermost lock, if it has one."""
    return getattr(function, _ON_BUSY, None)
