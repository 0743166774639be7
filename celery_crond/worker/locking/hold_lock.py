"""The `hold_lock` context manager."""

from contextlib import AbstractContextManager
from typing import Any

from celery_crond.adapters.apps import resolve_current_app
from celery_crond.errors import ConfigError
from celery_crond.locks.locker import Locker
from celery_crond.schedule.lock_options import DEFAULT_LEASE, OnBusy, lock_options
from celery_crond.util.times import Duration
from celery_crond.worker.locking.acquisition import LockAcquisition
from celery_crond.worker.locking.current import Lock


def hold_lock(
    name: str,
    *,
    on_busy: OnBusy = "raise",
    lease: Duration | None = DEFAULT_LEASE,
    auto_release: bool = False,
    locker: Locker | None = None,
    app: Any = None,
) -> AbstractContextManager[Lock, None]:
    """Hold a lock around a block of code, in a task or in any other program.

    Locks are not re-entrant.

    Args:
        name: The lock's name. `@locked(name=...)` with the same name takes the same lock.
        on_busy: "wait" blocks until the lock is free, and "replace" also stops its holder. Anything
            else raises, as a block can't be skipped.
        lease: How soon the lock is free after its host is lost. It is renewed for as long as the
            block runs, so it is no time limit. None is a lock that never expires.
        auto_release: With `lease=None`, free the lock if its holder's verdict is `DEAD`.
        locker: Where the lock is kept. The default is `crond_locker`, or else the app's store.
        app: The Celery app whose settings apply. The default is the current one.

    Returns:
        A context manager that gives the lock, with its `name` and its fencing token, `fence`.

    Raises:
        LockBusy: Someone else holds the lock.
        LockLost: The lease could not be renewed, so the block was stopped.
        Stopped: Another replaces this holder, so the block was stopped.
        StoreError: The store can't be reached. The block does not run.
        ConfigError: An option is wrong, or the app has no store.

    Example:
        with hold_lock("month-end") as lock:
            close_the_books(fencing_token=lock.fence)
    """
    if not isinstance(name, str):
        raise ConfigError("hold_lock needs the lock's name")
    options = lock_options(name, None, on_busy, lease, auto_release, locker)
    app = app or resolve_current_app()
    task = app.current_task
    return LockAcquisition(name, options, app, task and task.request.id, blocks=options.waits)
