"""Changes the schedule at run time: adds, removes, pauses and resumes jobs."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from celery_crond.control.inventory import Inventory
from celery_crond.control.stopping import name_operator
from celery_crond.errors import BrokerError, ConfigError, ScheduleError
from celery_crond.preflight.job_warning import log_warnings
from celery_crond.preflight.local import find_local_warnings
from celery_crond.preflight.routes import route_jobs
from celery_crond.preflight.survey import find_unknown_tasks, survey_workers
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import JobState, begin
from celery_crond.schedule.timing import TimingKind
from celery_crond.sources.added import refuse_deep_nesting, write_entry
from celery_crond.sources.catalog import Catalog, describe_twin
from celery_crond.store import admin
from celery_crond.store.reading import read_open_keys
from celery_crond.util.logs import log
from celery_crond.util.text import printable
from celery_crond.util.times import MINUTE

_LONGEST_NOTE = 1000
# For each app, the tasks that it lacks and that its workers have been asked about.
_tasks_asked_for: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


def add_jobs(inventory: Inventory, specs: Mapping[str, Mapping[str, Any]]) -> None:
    configured, defaults, store = inventory.catalog, inventory.defaults, inventory.store
    signing_key, now = inventory.settings.signing_key, inventory.now()
    batch, prepared = Catalog(), []
    for name, spec in specs.items():
        twin = configured.find_twin(name) if isinstance(name, str) else None
        try:
            refuse_deep_nesting(spec)
            if job := batch.add(name, spec, defaults):
                if twin:
                    raise ConfigError(f"the configuration declares {twin!r}")
                entry = write_entry(job, spec, store.namespace, signing_key)
                prepared.append((job, entry, _first_state(job, now)))
        except ConfigError as error:
            batch.problems.append(printable(f"{name!r}: {error}"))
    batch.checked()
    if refused := admin.add_jobs(store, prepared):
        raise ScheduleError([printable(_explain_refusal(*names)) for names in refused])
    _log_job_warnings(inventory.settings.app, batch.jobs.values())


def remove_job(inventory: Inventory, name: str) -> bool:
    is_removed = admin.remove_job(inventory.store, name)
    if not is_removed and name in inventory.catalog.jobs:
        raise ConfigError(
            f"{name!r} is declared by the configuration; remove it there, or pause it"
        )
    if is_removed and name not in inventory.catalog.jobs:
        store, ending = inventory.store, Ending(Outcome.SKIPPED, Reason.REMOVED)
        admin.drop_runs(store, name, read_open_keys(store, name), ending, only_parked=True)
    return is_removed


def set_pause(inventory: Inventory, name: str, note: str, *, resume: bool) -> bool:
    """Returns whether the job was paused before."""
    if len(note) > _LONGEST_NOTE:
        raise ConfigError(f"a note has at most {_LONGEST_NOTE} characters")
    inventory.find(name)  # Raises for a job that is not known.
    by = name_operator()
    was_paused = admin.set_pause(inventory.store, name, note, by, resume=resume)
    if resume:
        log(logging.INFO, "job_resumed", "{job} is resumed: {note}", job=name, note=note, by=by)
    else:
        log(logging.INFO, "job_paused", "{job} is paused: {note}", job=name, note=note, by=by)
    return was_paused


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


def _first_state(job: Job, now: int) -> JobState:
    if job.timing.kind == TimingKind.ONCE:
        # "Now" is in the past by the time it gets here.
        if int(job.timing.rule) < now - MINUTE:
            raise ConfigError("its time is more than a minute in the past")
        return begin(job, min(now, int(job.timing.rule) - 1))
    return begin(job, min(now, job.last_run_at or now))


def _explain_refusal(name: str, other: str) -> str:
    if name == other:
        return f"{name!r}: a running beat's configuration declares it"
    return f"{name!r}: {describe_twin(other)}"
