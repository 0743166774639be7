"""The `locked` decorator."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from celery import current_app

from celery_crond.locks.locker import Locker
from celery_crond.schedule.lock_options import DEFAULT_LEASE, By, OnBusy, lock_options
from celery_crond.util.fingerprint import qualified_name
from celery_crond.util.times import Duration
from celery_crond.worker.locking.exclusive import run_directly, run_exclusively
from celery_crond.worker.locking.names import LockNamer
from celery_crond.worker.stopping.watchdog import call_stoppably
from celery_crond.worker.wrapping import check_decorated, find_task, wrap

P = ParamSpec("P")
R = TypeVar("R")


def locked(
    name: str | None = None,
    by: By = None,
    on_busy: OnBusy = "skip",
    lease: Duration | None = DEFAULT_LEASE,
    auto_release: bool = False,
    locker: Locker | None = None,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Lets one call run at a time, for each set of arguments. Goes under `@app.task`."""
    options = lock_options(name, by, on_busy, lease, auto_release, locker)

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        check_decorated(function, "@locked")
        namer = LockNamer(function, options)

        def exclusive(*args: P.args, **kwargs: P.kwargs) -> R:
            def body() -> Any:
                return call_stoppably(lambda: function(*args, **kwargs))

            task, is_running = find_task(exclusive)
            request = task.request if is_running and not task.request.called_directly else None
            # A task that calls itself shares its request with that call.
            entered = vars(request).setdefault("_crond_entered", set()) if request else set()
            if request is None or namer in entered:
                owner = task.name if task else qualified_name(function)
                app = task.app if task else current_app._get_current_object()
                return cast(R, run_directly(namer.name(owner, (args, kwargs)), options, app, body))
            lock = namer.name(task.name, (args, kwargs), (request.args or (), request.kwargs or {}))
            entered.add(namer)
            try:
                return cast(R, run_exclusively(task, lock, options, body))
            finally:
                entered.discard(namer)

        wrap(exclusive, function)
        if locker is None:
            exclusive._crond_uses_store = True  # type: ignore[attr-defined]
        return exclusive

    return decorate
