"""Raises an exception inside running code when its time is up, as far as Python allows."""

import ctypes
import functools
import logging
import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from celery_crond.util.logs import log
from celery_crond.util.platforms import IS_POSIX, after_fork
from celery_crond.util.text import describe_error
from celery_crond.util.unpatched import unpatched
from celery_crond.worker.keeper.journal import StopOrders, journal
from celery_crond.worker.stopping.scope import Owner, StopScope, current_owner
from celery_crond.worker.stopping.shield import can_stop_at, shielded

# Ignored by default, and unused by Celery.
_SIGNAL = signal.SIGURG if IS_POSIX else 0
_INTERVAL = 0.05
# After this many checks with nothing to watch, the thread sleeps until it is woken.
_IDLE_CHECKS = 100


class Watchdog:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # A dict for its order: an outer scope comes before those inside it.
        self._scopes: dict[StopScope, None] = {}
        self._scopes_by_owner: dict[Owner, list[StopScope]] = {}
        self._last_error = ""
        self._lock = unpatched("_thread", "allocate_lock")()
        self._wakeup = unpatched("_thread", "allocate_lock")()
        self._is_started = self._is_awake = False
        # Clean-ups that a stop cut short, for this thread to do.
        self.pending_cleanups: list[Callable[[], None]] = []
        # How many stops were sent to threads other than the main one.
        self.async_stops = 0
        self._idle_checks = 0
        self._signalled_thread: int | None = None

    def watch(self, scope: StopScope) -> None:
        if self._signalled_thread is None:
            with suppress(ValueError):  # Not the main thread.
                signal.signal(_SIGNAL, _on_signal)
                self._signalled_thread = scope.thread
        _catch_dropped_stops()
        self._scopes[scope] = None
        self._scopes_by_owner.setdefault(scope.owner, []).append(scope)
        self.wake()

    def raise_if_due(self) -> None:
        """Called before a shielded step: code that is nearly always in one must be stopped too."""
        for scope in list(self._scopes_by_owner.get(current_owner(), ())):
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
        """The thread also looks after the keeper, for as long as this process has a resource."""
        with self._lock:
            self._idle_checks = 0
            if not self._is_started:
                self._wakeup.acquire()
                unpatched("_thread", "start_new_thread")(self._run, ())
            elif not self._is_awake:
                self._wakeup.release()
            self._is_started = self._is_awake = True

    def _run(self) -> None:
        sleep = unpatched("time", "sleep")
        while True:
            sleep(self._check())
            with self._lock:
                is_needed = self._scopes or self.pending_cleanups or not journal.is_empty
                self._idle_checks = 0 if is_needed else self._idle_checks + 1
                self._is_awake = is_awake = self._idle_checks < _IDLE_CHECKS
            if not is_awake:
                self._wakeup.acquire()

    def _check(self) -> float:
        """Raises the stops that are due. Returns the seconds until the next check."""
        while self.pending_cleanups:
            with self._surviving_errors():
                self.pending_cleanups.pop()()
        # The time is read first: if this thread is delayed, the status is the newer of the two.
        now, orders, wake = time.monotonic(), StopOrders({}, {}), math.inf
        with self._surviving_errors():
            orders = orders if journal.is_empty else journal.poll()
        with self._surviving_errors(), self._lock:
            due = []
            for scope in list(self._scopes):
                scope.stop_at = orders.stop_times.get(scope.token, scope.stop_at)
                if scope.token in orders.requested:
                    scope.request_stop(orders.requested[scope.token])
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
            elif can_stop_at(sys._current_frames().get(scope.thread)):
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
            elif can_stop_at(frame):
                raise scope.fire()

    def repeat_if_stop(self, error: BaseException | None) -> bool:
        """If this dropped error is a stop, makes it due again. Returns whether it is one."""
        for scope in list(self._scopes):
            if scope.is_own_stop(error):
                scope.note_dropped_stop()
                return True
        return False

    def _throw(self, scope: StopScope) -> None:
        is_due = scope in self._scopes and scope.due_at <= time.monotonic()
        if is_due and scope.greenlet is not None and can_stop_at(scope.greenlet.gr_frame):
            scope.greenlet.throw(scope.fire())


@shielded
def _on_signal(number: int, frame: FrameType | None) -> None:
    watchdog.deliver(frame)


@functools.cache
def _catch_dropped_stops() -> None:
    """A stop can land in a finalizer, and Python hands it to this hook in place of the body."""
    report = sys.unraisablehook

    @shielded
    def on_unraisable(dropped: "sys.UnraisableHookArgs") -> None:
        if not watchdog.repeat_if_stop(dropped.exc_value):
            report(dropped)

    sys.unraisablehook = on_unraisable


watchdog = Watchdog()
after_fork(watchdog.reset)
