"""Raises an exception inside running code when its time is up, as far as Python allows."""

import ctypes
import logging
import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType
from typing import Any, TypeVar

from celery_crond.util.logs import log
from celery_crond.util.platforms import IS_POSIX, after_fork
from celery_crond.util.text import describe_error
from celery_crond.util.unpatched import unpatched, uses_gevent
from celery_crond.worker.keeper.journal import journal

# Ignored by default, and unused by Celery.
_SIGNAL = signal.SIGURG if IS_POSIX else 0
_INTERVAL = 0.05
_REPEAT = 1.0
_IDLE_TURNS = 100

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
# A thread, and under gevent the greenlet in it.
Owner = tuple[int, Any]

_may_stop: dict[CodeType, bool] = {}


def shielded(function: F) -> F:
    """No stop is raised in this function or in what it calls; the stop comes afterwards."""
    _may_stop[function.__code__] = False
    return function


def unshielded(function: F) -> F:
    _may_stop[function.__code__] = True
    return function


def call_stoppably(body: Callable[[], T]) -> T:
    """A stop for a thread waits until that runs Python again. If its C call ends by raising, this
    gives the stop a place to land, ahead of the `__exit__` that it would otherwise cut short."""
    try:
        return body()
    finally:
        _land()


def _land() -> None:
    pass


class StopScope:
    """A stretch of code in the current thread or greenlet that is stopped at `stop_at`."""

    def __init__(self, stop: type[BaseException], stop_at: float, grace: float, token: str) -> None:
        self.stop_at = stop_at
        self.token = token
        self.is_stopped = False
        self.thread, self.greenlet = self.owner = watchdog.find_owner()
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


class Watchdog:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.get_ident = unpatched("_thread", "get_ident")
        self._scopes: dict[StopScope, None] = {}
        self._scopes_by_owner: dict[Owner, list[StopScope]] = {}
        self._last_error = ""
        self._lock = unpatched("_thread", "allocate_lock")()
        self._bell = unpatched("_thread", "allocate_lock")()
        self._is_started = self._is_awake = False
        # Clean-ups that a stop cut short, for this thread to do.
        self.left_undone: list[Callable[[], None]] = []
        self.async_stops = self._idle_turns = 0
        self._signalled_thread: int | None = None

    def find_owner(self) -> Owner:
        return self.get_ident(), sys.modules["gevent"].getcurrent() if uses_gevent() else None

    def watch(self, scope: StopScope) -> None:
        if self._signalled_thread is None:
            with suppress(ValueError):  # Not the main thread.
                signal.signal(_SIGNAL, _on_signal)
                self._signalled_thread = scope.thread
        self._scopes[scope] = None
        self._scopes_by_owner.setdefault(scope.owner, []).append(scope)
        self.wake()

    def raise_if_due(self) -> None:
        """Called before a shielded step: code that is nearly always in one must be stopped too."""
        for scope in list(self._scopes_by_owner.get(self.find_owner(), ())):
            with self._lock:
                stop = scope.due_at <= time.monotonic() and scope.fire()
            if stop:
                raise stop

    def forget(self, scope: StopScope) -> None:
        with self._lock:
            if scope in self._scopes:
                del self._scopes[scope]
                self._scopes_by_owner[scope.owner].remove(scope)
                if not self._scopes_by_owner[scope.owner]:
                    del self._scopes_by_owner[scope.owner]

    def wake(self) -> None:
        """The thread also looks after the keeper, for as long as this process holds anything."""
        with self._lock:
            self._idle_turns = 0
            if not self._is_started:
                self._bell.acquire()
                unpatched("_thread", "start_new_thread")(self._run, ())
            elif not self._is_awake:
                self._bell.release()
            self._is_started = self._is_awake = True

    def _run(self) -> None:
        sleep = unpatched("time", "sleep")
        while True:
            sleep(self._turn())
            with self._lock:
                self._idle_turns = (
                    0
                    if self._scopes or self.left_undone or not journal.is_empty
                    else self._idle_turns + 1
                )
                self._is_awake = is_awake = self._idle_turns < _IDLE_TURNS
            if not is_awake:
                self._bell.acquire()

    def _turn(self) -> float:
        while self.left_undone:
            with self._surviving_errors():
                self.left_undone.pop()()
        # The time is read first: if this thread is held up, the report is the newer of the two.
        now, stops, wake = time.monotonic(), {}, math.inf
        with self._surviving_errors():
            stops = {} if journal.is_empty else journal.poll()
        with self._surviving_errors(), self._lock:
            due = []
            for scope in list(self._scopes):
                scope.stop_at = stops.get(scope.token, scope.stop_at)
                if scope.due_at <= now:
                    due.append(scope)
                wake = min(wake, scope.due_at)
            self._interrupt(due)
        return min(max(wake - time.monotonic(), _INTERVAL / 10), _INTERVAL)

    @contextmanager
    def _surviving_errors(self) -> Iterator[None]:
        """If this thread ended, nothing in the process would ever be stopped again."""
        try:
            yield
        except Exception as error:
            if (cause := describe_error(error)) != self._last_error:
                self._last_error = cause
                with suppress(Exception):
                    template = "The watchdog met an error, and goes on: {error}"
                    log(logging.ERROR, "watchdog_error", template, error=cause)

    def _interrupt(self, due: list[StopScope]) -> None:
        if due and signal.getsignal(_SIGNAL) is not _on_signal:
            self._signalled_thread = None  # The program has taken the signal for itself.
        signalled = self._signalled_thread
        if signalled is not None and any(scope.thread == signalled for scope in due):
            signal.pthread_kill(signalled, _SIGNAL)  # Also ends a sleep or a blocking call.
        for scope in (scope for scope in due if scope.thread != signalled):
            if scope.hub is not None:
                scope.hub.loop.run_callback_threadsafe(self._throw, scope)
            elif _can_stop(sys._current_frames().get(scope.thread)):
                self.async_stops += 1
                thread, stop = ctypes.c_ulong(scope.thread), ctypes.py_object(scope.fire())
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, stop)

    def deliver(self, frame: FrameType | None) -> None:
        now = time.monotonic()
        for scope in list(self._scopes):
            if scope.thread != self._signalled_thread or scope.due_at > now:
                continue
            if scope.hub is not None and not scope.is_in_current_greenlet:
                scope.hub.loop.run_callback_threadsafe(self._throw, scope)
            elif _can_stop(frame):
                raise scope.fire()

    def _throw(self, scope: StopScope) -> None:
        is_due = scope in self._scopes and scope.due_at <= time.monotonic()
        if is_due and scope.greenlet is not None and _can_stop(scope.greenlet.gr_frame):
            scope.greenlet.throw(scope.fire())


@shielded
def _on_signal(number: int, frame: FrameType | None) -> None:
    watchdog.deliver(frame)


def _can_stop(frame: FrameType | None) -> bool:
    while frame is not None:
        if (verdict := _may_stop.get(frame.f_code)) is not None:
            return verdict
        if frame.f_code.co_name == "__del__":
            return False  # Python would drop the exception.
        frame = frame.f_back
    return True


watchdog = Watchdog()
after_fork(watchdog.reset)
