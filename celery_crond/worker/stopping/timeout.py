"""The `timeout` decorator."""

import time
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import ParamSpec, TypeVar

from celery_crond.adapters.apps import resolve_current_app
from celery_crond.errors import ConfigError, KeeperError, TimedOut, TimedOutError
from celery_crond.locks.app_context import AppContext
from celery_crond.util.platforms import check_for_fork, require_posix
from celery_crond.util.pool_process import is_pool_process
from celery_crond.util.times import SECOND, Duration, format_duration, parse_duration
from celery_crond.util.tokens import new_token
from celery_crond.worker.keeper.journal import TrackedResource, journal
from celery_crond.worker.keeper.protocol import Phase, TimerResource
from celery_crond.worker.stopping.scope import StopScope
from celery_crond.worker.stopping.shield import call_stoppably, shielded
from celery_crond.worker.stopping.watchdog import watchdog
from celery_crond.worker.wrapping import check_decorated, wrap

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_GRACE = 5


def timeout(
    duration: Duration | None, grace: Duration = DEFAULT_GRACE
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Stop a function that runs for too long. It goes under `@app.task`.

    `TimedOut` is raised inside the function, where `except Exception` does not catch it. On the
    threads pool it arrives only when a blocking call has returned.

    Args:
        duration: Seconds, a timedelta, or text such as "10m". None or 0 is no limit.
        grace: How long the function then has to end. After that, a prefork pool's process is
            killed. On other pools `TimedOut` is raised again each second.

    Raises:
        ConfigError: At import, if an option is wrong or the function is async or a generator.
        TimedOut: From the decorated function. By then it is a `CrondError` too, and shows as
            `TimedOutError`, so Celery records a failure and `autoretry_for` applies.

    Example:
        @app.task
        @timeout("10m")
        def rebuild_index(): ...
    """
    if callable(duration):
        raise ConfigError("write @timeout(duration), with a duration")
    limit = 0 if duration is None else parse_duration(duration, "timeout")
    patience = parse_duration(grace, "grace")

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        check_decorated(function, "@timeout")

        def limited(*args: P.args, **kwargs: P.kwargs) -> R:
            with TimeLimit(limit, patience):
                return call_stoppably(lambda: function(*args, **kwargs))

        wrap(limited, function)
        return limited if limit else function

    return decorate


class TimeLimit:
    def __init__(self, limit: int, grace: int = DEFAULT_GRACE * SECOND) -> None:
        require_posix("a timeout")
        check_for_fork()
        self._limit = limit
        self._grace = grace / SECOND
        self._timer: TrackedResource | None = None

    @shielded
    def __enter__(self) -> None:
        watchdog.raise_if_due()
        token, stop_at = new_token(), time.monotonic() + self._limit / SECOND
        if is_pool_process():
            with suppress(KeeperError):  # The worker said so when it started.
                journal.attach(AppContext.of(resolve_current_app()).connection_if_any, wait=False)
            self._timer = TrackedResource(token, TimerResource(kill_at=stop_at + self._grace))
            journal.put(self._timer, Phase.ACTIVE)
        self._scope = StopScope(TimedOut, stop_at, max(self._grace, 0.1), token)
        watchdog.watch(self._scope)

    @shielded
    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        watchdog.forget(self._scope)
        if self._timer:
            journal.remove(self._timer)
        if self._scope.ended_by_stop(error):
            message = f"stopped after {format_duration(self._limit)}"
            raise TimedOutError(message).with_traceback(trace) from None
