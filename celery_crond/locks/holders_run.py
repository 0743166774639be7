"""The scheduled run that a lock's holder is part of."""

from celery_crond.locks.app_context import AppContext
from celery_crond.locks.holder import Holder
from celery_crond.runs.ending import Stop
from celery_crond.store.admin import stop_runs


def stop_run_of(
    holder: Holder, context: AppContext, stop: Stop, *, interrupts: bool = True
) -> bool:
    """Returns whether there is such a run, which will now end as stopped."""
    if not holder.run or context.connection_if_any is None:
        return False
    namespace, job, key = holder.run
    store = context.store_for(namespace)
    return bool(stop_runs(store, job, [key], stop, interrupts=interrupts).stopped)
