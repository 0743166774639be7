"""A stretch of code that is stopped at a given time."""

import math
import sys
import time
from typing import Any

from celery_crond.util.unpatched import unpatched, uses_gevent

# The seconds between further stops, for a body that outlasts its grace.
_REPEAT = 1.0
# A thread, and under gevent the greenlet in it.
Owner = tuple[int, Any]


_get_thread_id = unpatched("_thread", "get_ident")


def current_owner() -> Owner:
    greenlet = sys.modules["gevent"].getcurrent() if uses_gevent() else None
    return _get_thread_id(), greenlet


class StopScope:
    """A stretch of code in the current thread or greenlet that is stopped at `stop_at`."""

    def __init__(self, stop: type[BaseException], stop_at: float, grace: float, token: str) -> None:
        self.stop_at = stop_at
        self.token = token
        self.is_stopped = False
        self.thread, self.greenlet = self.owner = current_owner()
        self.hub = sys.modules["gevent"].get_hub() if self.greenlet is not None else None
        self._stop = stop
        self._grace = grace
        self._repeat_at = 0.0

    @property
    def due_at(self) -> float:
        return self._repeat_at if self.is_stopped else self.stop_at

    @property
    def is_in_current_greenlet(self) -> bool:
        return self.greenlet is None or self.greenlet is sys.modules["gevent"].getcurrent()

    def fire(self) -> type[BaseException]:
        """The exception to raise now. It comes again if the code still runs after the grace."""
        self._repeat_at = math.inf
        if not self.is_stopped:
            # The grace counts from when the stop lands, which a call into C can put off.
            def landed(_: BaseException, *args: object) -> None:
                self._repeat_at, self._grace = time.monotonic() + self._grace, _REPEAT

            # A class of its own, by which nested scopes tell whose stop it is.
            members = {"__module__": "celery_crond", "__init__": landed}
            self._stop, self.is_stopped = type(self._stop.__name__, (self._stop,), members), True
        return self._stop

    def raised(self, error: BaseException | None) -> bool:
        return self.is_stopped and isinstance(error, self._stop)
