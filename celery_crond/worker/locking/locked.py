"""The `locked` decorator."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from celery_crond.adapters.apps import resolve_current_app
from celery_crond.locks.locker import Locker
from celery_crond.schedule.lock_options import DEFAULT_LEASE, By, OnBusy, lock_options
from celery_crond.util.fingerprint import qualified_name
from celery_crond.util.times import Duration
from celery_crond.worker.locking.names import LockNamer
from celery_crond.worker.locking.run_locked import run_call_locked, run_task_locked
from celery_crond.worker.marks import mark_as_locked, mark_as_using_store
from celery_crond.worker.stopping.shield import call_stoppably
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
    """Let one call run at a time, across all workers. It goes under `@app.task`.

    The lock is taken when the task starts, never when it is queued. By default there is one for
    each set of arguments. The body never runs unlocked: with the store down, a task is requeued.

    Args:
        name: Share one lock with every task that has this name, whatever the arguments.
        by: What picks the lock, in place of all the arguments: a parameter's name, a list of
            names, or a function of the parameters. `()` gives one lock for the task.
        on_busy: "skip" returns `{"skipped": "lock_busy", ...}` without running the body, whatever
            the function's annotation says. "wait" requeues a task, using no worker slot and no
            retry, and blocks a direct call. "replace" stops the holder, and then waits in the same
            way until it has gone. "raise" raises `LockBusy`.
        lease: How soon the lock is free after its host is lost. It is renewed for as long as the
            body runs, so it is no time limit. None is a lock that never expires.
        auto_release: With `lease=None`, free the lock if its holder's verdict is `DEAD`.
        locker: Where the lock is kept. The default is `crond_locker`, or else the app's store.

    Raises:
        ConfigError: At import, if an option is wrong or the function is async or a generator. At
            a call, if an argument has no stable encoding to name the lock by.
        LockBusy: From the decorated function, with `on_busy="raise"`.
        LockLost: From the decorated function, which was stopped as its lease could not be renewed.
        Stopped: From a direct call, which was stopped as another replaces it.
        StoreError: From a direct call, if the store can't be reached.

    Example:
        @app.task
        @locked(by="account", on_busy="wait")
        def rebuild_ledger(account, verbose=False): ...
    """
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
                app = task.app if task else resolve_current_app()
                return cast(
                    R, run_call_locked(namer.name(owner, (args, kwargs)), options, app, body)
                )
            lock = namer.name(task.name, (args, kwargs), (request.args or (), request.kwargs or {}))
            entered.add(namer)
            try:
                return cast(R, run_task_locked(task, lock, options, body))
            finally:
                entered.discard(namer)

        wrap(exclusive, function)
        mark_as_locked(exclusive, on_busy)
        if locker is None:
            mark_as_using_store(exclusive)
        return exclusive

    return decorate
