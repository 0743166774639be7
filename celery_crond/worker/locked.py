"""The `locked` decorator."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from celery import current_app

from ..fingerprint import qualified_name
from ..lock_options import DEFAULT_LEASE, By, OnBusy, lock_options
from ..locks.locker import Locker
from ..times import Duration
from .exclusive import run_directly, run_exclusively
from .lock_names import LockNamer
from .wrapping import check_decorated, find_task, wrap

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
            task, is_running = find_task(exclusive)
            request = task.request if is_running and not task.request.called_directly else None
            message = request and (request.args or (), request.kwargs or {})
            owner = task.name if task else qualified_name(function)
            lock = namer.name(owner, (args, kwargs), message)

            def body() -> Any:
                return function(*args, **kwargs)

            if request:
                return cast(R, run_exclusively(task, lock, options, body))
            app = task.app if task else current_app._get_current_object()
            return cast(R, run_directly(lock, options, app, body))

        wrap(exclusive, function, *["registry"] * (locker is None))
        return exclusive

    return decorate
