"""Finds the SIGTERM handler of the `celery beat` command, which has no hook for a gentle stop."""

import signal
from collections.abc import Callable
from types import FrameType


def find_beats_sigterm_handler() -> Callable[[int, FrameType | None], object] | None:
    """None if the handler is another's, as in a worker with an embedded beat."""
    handler = signal.getsignal(signal.SIGTERM)
    if callable(handler) and getattr(handler, "__module__", None) == "celery.apps.beat":
        return handler
    return None
