"""Adds, syncs and removes jobs at run time."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import SyncReport
from celery_crond.errors import BrokerError, ConfigError, ScheduleError
from celery_crond.preflight.job_warning import log_warnings
from celery_crond.preflight.local import find_local_warnings
from celery_crond.preflight.routes import route_jobs
from celery_crond.preflight.survey import find_unknown_tasks, survey_workers
from celery_crond.schedule.job import Job
from celery_crond.schedule.labels import read_name
from celery_crond.sources.added import revive_entry
from celery_crond.sources.preparing import (
    CheckedEntry,
    Preparer,
    describe_owner,
    digest_of,
    explain_refusal,
    find_first_state,
    prepare,
    warn_of_past,
)
from celery_crond.sources.source_entries import check_entries
from celery_crond.store import added, admin
from celery_crond.store.records import Group
from celery_crond.store.store import Store
from celery_crond.util.batches import batches
from celery_crond.util.times import to_iso

# For each app, the tasks that it lacks and that its workers have been asked about.
_tasks_asked_for: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


def add_jobs(inventory: Inventory, specs: Mapping[str, Mapping[str, Any]], by: str) -> None:
    store, now = inventory.store, inventory.now()
    read, problems = _read_all(inventory, specs)
    prepared = [prepare(job, text, find_first_state(job, now)) for job, text in read]
    # One batch is all or nothing by itself. Several are first tried without storing any.
    if problems or len(prepared) > added.BATCH:
        _raise_for(added.find_refusals(store, prepared), problems)
    _raise_for(added.add_jobs(store, prepared, by=by))
    _log_job_warnings(inventory.settings.app, [job for job, _ in read])


def sync_group(
    inventory: Inventory, name: str, specs: Mapping[str, Mapping[str, Any]], by: str
) -> SyncReport:
    store, group = inventory.store, Group(read_name(name, "a group's name"))
    now = inventory.now()
    read, problems = _read_all(inventory, specs)
    report: SyncReport = {"added": [], "changed": [], "removed": []}
    changed, gone, _ = _compare(store, group, read)
    trial = (prepare(job, text, find_first_state(job, now)) for job, text in changed)
    _raise_for(added.find_refusals(store, trial, group), problems)
    if not changed and not gone:
        return report

    with suppress(added.Superseded):  # A newer call is making the group equal to its own entries.
        sync = added.begin_sync(store, group, now)
        # Again, as an older call may have written until now.
        changed, gone, stored = _compare(store, group, read)
        report["removed"] = sorted(added.remove_jobs(store, gone, sync).removed)
        for batch in batches(changed, added.BATCH):
            prepared = [
                prepare(job, text, find_first_state(job, now, sync.previous_read_at))
                for job, text in batch
            ]
            _raise_for(added.add_jobs(store, prepared, sync, by=by))
            for job in prepared:
                report["changed" if job.name in stored else "added"].append(job.name)
            warn_of_past(job for job in prepared if job.name not in stored)
        if not read:
            added.forget_group(store, sync)
    _log_job_warnings(inventory.settings.app, [job for job, _ in changed])
    return report


def get_entry(inventory: Inventory, name: str) -> dict[str, Any]:
    job, _ = inventory.find_defined(name)
    if not job.is_added:
        return dict(job.entry)
    entry = revive_entry(job.entry)
    if job.one_off_time is not None:
        entry["schedule"] = to_iso(job.one_off_time, job.zone)
    return entry


def remove_job(inventory: Inventory, name: str) -> bool:
    removed, source = added.remove_jobs(inventory.store, [name])
    if source:
        raise ConfigError(f"{name!r}: {describe_owner(Group(source, is_source=True))}")
    if not removed and name in inventory.catalog.jobs:
        raise ConfigError(
            f"{name!r} is declared by the configuration; remove it there, or pause it"
        )
    return bool(removed)


def acknowledge(inventory: Inventory) -> int:
    return admin.acknowledge_loss(inventory.store)


def _log_job_warnings(app: Any, jobs: Collection[Job]) -> None:
    warnings = find_local_warnings(app, jobs) + route_jobs(app, jobs).failures
    # Asking the workers takes a second, so it is done once for each task that the app lacks.
    asked_for = _tasks_asked_for.setdefault(app, set())
    if foreign := [job for job in jobs if job.task not in app.tasks and job.task not in asked_for]:
        asked_for.update(job.task for job in foreign)
        workers = []
        with suppress(BrokerError):
            workers = survey_workers(app)
        warnings += find_unknown_tasks(app, foreign, workers)
    log_warnings(warnings)


def _read_all(
    inventory: Inventory, specs: Mapping[str, object]
) -> tuple[list[CheckedEntry], list[str]]:
    """The entries that can be used, and what is wrong with each of the others."""
    if not isinstance(specs, Mapping):
        raise ConfigError(f"the entries must be a dict by name, not a {type(specs).__name__}")
    preparer = Preparer(inventory.settings, inventory.store.namespace)
    return check_entries(preparer, specs, inventory.catalog)


def _compare(
    store: Store, group: Group, read: list[CheckedEntry]
) -> tuple[list[CheckedEntry], list[str], Collection[str]]:
    """The jobs to write, the names to remove, and the names that the group has now."""
    stored = added.read_group(store, group)
    changed = [entry for entry in read if stored.get(entry.job.name) != digest_of(entry.text)]
    return changed, list(stored.keys() - {job.name for job, _ in read}), stored


def _raise_for(refusals: list[added.Refusal], problems: Sequence[str] = ()) -> None:
    if refusals or problems:
        raise ScheduleError([*problems, *map(explain_refusal, refusals)])
