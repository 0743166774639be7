"""Locks as an operator sees and releases them."""

import logging

from celery_crond.control.actions import record_action
from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import LockReport, ReleasedLock
from celery_crond.errors import CrondError, LockBusy, UnknownJob
from celery_crond.locks.app_context import AppContext
from celery_crond.locks.holders_run import stop_run_of
from celery_crond.locks.redis import RedisLocker
from celery_crond.locks.verdict import Verdict, judge
from celery_crond.runs.ending import Stop
from celery_crond.runs.outcomes import Reason
from celery_crond.runs.ticket import run_id
from celery_crond.sources.known_jobs import KnownJob
from celery_crond.store.locks import read_value, release
from celery_crond.store.reading import read_locks
from celery_crond.store.store import Store
from celery_crond.util.logs import log
from celery_crond.util.suggest import suggest
from celery_crond.util.times import to_iso_if_any


def lock_store(inventory: Inventory) -> Store:
    locker = AppContext.of(inventory.settings.app).locker
    return locker.store if isinstance(locker, RedisLocker) else inventory.store


def list_locks(inventory: Inventory) -> list[LockReport]:
    store, probe = lock_store(inventory), AppContext.of(inventory.settings.app).probe
    return [
        {
            "name": lock.name,
            **judge(lock.value, probe, store).summary(),
            "fence": lock.fence,
            "expires": to_iso_if_any(lock.expires),
        }
        for lock in read_locks(store)
    ]


def find_locks_of(inventory: Inventory, known: KnownJob) -> list[LockReport]:
    """A task's lock is named by its arguments, so it is also found by the run that holds it."""
    namespace, job, stored = inventory.store.namespace, known.job, known.stored
    run_ids = {run_id(namespace, known.name, run["key"]) for run in (*stored.open, *stored.history)}
    names = {job.task} if job else set()
    if job and job.action and job.action.lock:
        names.add(job.action.lock.name or job.name)
    elif job and job.rules.is_task_locked:
        names.add(job.rules.lock_name or job.name)
    return [
        lock
        for lock in list_locks(inventory)
        if lock["name"] in names or (lock["holder"] and lock["holder"]["task_id"] in run_ids)
    ]


def unlock(inventory: Inventory, name: str, by: str, *, force: bool) -> ReleasedLock:
    store, context = lock_store(inventory), AppContext.of(inventory.settings.app)
    value = read_value(store, name)
    if value is None and (jobs_lock := _name_lock_of_job(inventory, name)):
        name, value = jobs_lock, read_value(store, jobs_lock)
    if value is None:
        held = [lock.name for lock in read_locks(store)]
        raise CrondError(f"no one holds the lock {name!r:.200}{suggest(name[:200], held)}")
    judgement = judge(value, context.probe, store)
    report: ReleasedLock = {"lock": name, **judgement.summary()}
    if judgement.verdict is not Verdict.DEAD and not force:
        message = f"the lock {name!r} is held by {judgement}; only --force releases it"
        raise LockBusy(message, report)
    if judgement.holder and judgement.verdict is not Verdict.DEAD:
        # Losing the lock is what stops it.
        stop = Stop(Reason.UNLOCKED, by)
        stop_run_of(judgement.holder, context, stop, interrupts=False)
    if not release(store, name, value, evict=True):
        raise CrondError(f"the lock {name!r} changed hands just now, and was left alone")
    detail = name if judgement.verdict is Verdict.DEAD else f"{name}, by force"
    record_action(inventory.store, "unlock", None, by, detail)
    log(logging.WARNING, "lock_released", "Released the lock {lock} ({reason})", by=by, **report)
    return report


def _name_lock_of_job(inventory: Inventory, job: str) -> str | None:
    try:
        known = inventory.find(job, inventory.settings.history_limit)
    except UnknownJob:
        return None
    names = [lock["name"] for lock in find_locks_of(inventory, known)]
    if len(names) > 1:
        raise CrondError(f"{job!r} holds several locks, so name one: {', '.join(map(repr, names))}")
    return names[0] if names else None
