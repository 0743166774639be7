"""Marks the code in which a stop must not land."""

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeVar

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_may_stop: dict[CodeType, bool] = {}


def shielded(function: F) -> F:
    """No stop is raised in this function or in what it calls; the stop comes afterwards."""
    _may_stop[function.__code__] = False
    return function


def unshielded(function: F) -> F:
    """A stop may land in this function, even when a shielded one has called it."""
    _may_stop[function.__code__] = True
    return function


def call_stoppably(body: Callable[[], T]) -> T:
    """Calls a body, and gives a pending stop a safe place to land after it.

    A stop for a thread waits until that runs Python again. If the body's C call ends by raising,
    that would be in the caller's `__exit__`, which the stop would cut short.
    """
    try:
        return body()
    finally:
        _land()


def _land() -> None:
    """Python raises a pending stop when it enters a function, so this one needs no body."""


def can_stop_at(frame: FrameType | None) -> bool:
    """The nearest caller that has a mark decides."""
    while frame is not None:
        if (may_stop := _may_stop.get(frame.f_code)) is not None:
            return may_stop
        if frame.f_code.co_name == "__del__":
            return False  # It would cut a clean-up short, and never reach the body.
        frame = frame.f_back
    return True
