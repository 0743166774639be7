"""A stretch of code that is stopped at a given time."""

import math
import sys
import time
from typing import Any

from celery_crond.errors import Stopped
from celery_crond.util.unpatched import unpatched, uses_gevent
from celery_crond.worker.keeper.protocol import STOP_GRACE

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
        # Whether someone has asked for its stop, before its own time came.
        self.is_requested = False
        self.thread, self.greenlet = self.owner = current_owner()
        self.hub = sys.modules["gevent"].get_hub() if self.greenlet is not None else None
        self._stop = stop
        self._grace = grace
        self._repeat_at = 0.0
        self._landed_stops = 0
        self._was_dropped = False

    @property
    def due_at(self) -> float:
        return self._repeat_at if self.is_stopped else self.stop_at

    @property
    def is_in_current_greenlet(self) -> bool:
        return self.greenlet is None or self.greenlet is sys.modules["gevent"].getcurrent()

    def request_stop(self, at: float) -> None:
        if not self.is_stopped:
            self._stop, self._grace, self.is_requested = Stopped, STOP_GRACE, True
            self.stop_at = at

    def fire(self) -> type[BaseException]:
        """The exception to raise now. It comes again if the code still runs after the grace."""
        self._repeat_at, self._was_dropped = math.inf, False
        if not self.is_stopped:
            self._stop, self.is_stopped = self._make_own_stop(), True
        return self._stop

    def _make_own_stop(self) -> type[BaseException]:
        """A subclass for this scope alone, by which nested scopes tell whose stop it is.

        Another thread can only be sent a class, and Python makes the instance when the stop lands.
        A call into C can put that off, so it is the instance that starts the grace.
        """

        def start_grace(_: BaseException, *args: object) -> None:
            self._repeat_at = time.monotonic() + (_REPEAT if self._landed_stops else self._grace)
            self._landed_stops += 1

        members = {"__module__": "celery_crond", "__init__": start_grace}
        return type(self._stop.__name__, (self._stop,), members)

    def is_own_stop(self, error: BaseException | None) -> bool:
        return self.is_stopped and isinstance(error, self._stop)

    def note_dropped_stop(self) -> None:
        """The code never saw its stop, so that is due again, with the whole grace."""
        self._landed_stops -= 1
        self._repeat_at, self._was_dropped = 0.0, True

    def ended_by_stop(self, error: BaseException | None) -> bool:
        """Whether code that has ended with this error, or with none, counts as stopped."""
        ended_by_itself = error is None or isinstance(error, Exception)
        return self.is_own_stop(error) or (self._was_dropped and ended_by_itself)
