"""Checks a schedule, and as much of its surroundings as can be reached."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from celery_crond.control.channels import check_channels, warn_of_failing_deliveries
from celery_crond.control.crontabs import report_disputes, report_refusals
from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import CheckReport, Problem, error_of, warning_of
from celery_crond.control.second_load import load_in_new_process, timings_of
from celery_crond.control.sources import check_sources, report_lost_jobs
from celery_crond.errors import BrokerError, ConfigError, StoreError, StoreFormatError
from celery_crond.preflight.job_warning import JobWarning, name_some
from celery_crond.preflight.local import find_local_warnings
from celery_crond.preflight.routes import route_jobs
from celery_crond.preflight.survey import (
    describe_missing_gate,
    find_unknown_tasks,
    survey_workers,
    without_gate,
)
from celery_crond.schedule.job import Job
from celery_crond.sources.configuration import CLEANUP_JOB, load_catalog
from celery_crond.sources.message_check import MessageCheck
from celery_crond.sources.redbeat import find_redbeat
from celery_crond.store.reading import read_eviction_policy, read_overview
from celery_crond.store.redbeat import count_redbeat_entries
from celery_crond.store.store import Store


def check(inventory: Inventory, app_path: str | None) -> CheckReport:
    catalog = inventory.catalog
    found = [error_of("bad_entry", problem) for problem in catalog.problems]
    found += [warning_of("notice", notice) for notice in catalog.notices]
    found += _compare_loads(inventory, app_path)
    jobs, store = dict(catalog.jobs), None
    found += check_sources(inventory, jobs)
    found += check_channels(inventory, jobs.values())
    try:
        found += _check_store(inventory, jobs)
        store = inventory.store
    except (ConfigError, StoreFormatError) as error:
        found.append(error_of("bad_store", str(error)))
    except StoreError as error:
        found.append(warning_of("store_unreachable", f"the store was not checked: {error}"))
    has_jobs = jobs.keys() - {CLEANUP_JOB} or inventory.settings.sources
    if not has_jobs and not any(problem["level"] == "error" for problem in found):
        found.append(error_of("no_jobs", "the schedule has no jobs"))
    app = inventory.settings.app
    found += _check_stored_messages(app, (job for job in jobs.values() if job.is_added))
    found += map(_warn, find_local_warnings(app, jobs.values()))
    found += _check_workers(app, store, jobs.values())
    return {"ok": all(f["level"] != "error" for f in found), "jobs": len(jobs), "problems": found}


def _compare_loads(inventory: Inventory, app_path: str | None) -> Iterator[Problem]:
    first = timings_of(inventory.catalog)
    try:
        second = load_in_new_process(app_path) if app_path else None
    except ConfigError as error:
        yield error_of("second_load_failed", str(error))
        return
    second = timings_of(load_catalog(inventory.settings)) if second is None else second
    for name in sorted(first.keys() | second.keys()):
        if first.get(name) != second.get(name):
            what = "timing" if name in first and name in second else "name"
            cause = "so each start of a beat would begin the job anew"
            yield error_of(
                "unstable_timing", f"{name!r}: its {what} differs between two loads, {cause}"
            )


def _check_store(inventory: Inventory, jobs: dict[str, Job]) -> Iterator[Problem]:
    """Also adds to `jobs` those that were added at run time."""
    store = inventory.store
    beats = [beat for beat in read_overview(store).beats if beat["live"]]
    if len({beat["version"] for beat in beats}) > 1:
        who = ", ".join(f"{b['host']} pid {b['pid']} ({b['version'][:6]})" for b in beats)
        yield warning_of("beats_disagree", f"the beats disagree on the schedule: {who}")
    yield from report_disputes(inventory)
    yield from report_refusals(inventory)
    yield from warn_of_failing_deliveries(inventory)
    yield from _check_hosts(inventory, jobs.values())
    if notice := store.connection.address.notice:
        yield warning_of("store_has_no_failover", notice)
    if (policy := read_eviction_policy(store.connection)) not in (None, "noeviction"):
        message = f"Redis may evict keys (maxmemory-policy is {policy}); set it to noeviction"
        yield warning_of("evicting_redis", message)
    for known in inventory.read([name for name in inventory.names() if name not in jobs], 1):
        if known.stored.broken:
            continue  # The reading of its source has said so.
        if known.problem:
            yield warning_of("bad_added_job", f"{known.name!r}: {known.problem}")
        elif known.job:
            jobs[known.name] = known.job
    yield from (warning_of(loss["code"], loss["message"]) for loss in report_lost_jobs(inventory))
    with suppress(ConfigError, StoreError):  # RedBeat's Redis may be long gone.
        if count := count_redbeat_entries(*find_redbeat(inventory.settings)):
            cure = (
                "take them over with `crond import redbeat` if you have not, then delete its keys"
            )
            yield warning_of(
                "redbeat_entries", f"RedBeat has {count} entries left in Redis; {cure}"
            )


def _check_hosts(inventory: Inventory, jobs: Iterable[Job]) -> Iterator[Problem]:
    without_host = []
    for job in jobs:
        with suppress(Exception):  # The check of its route says why it has no queue.
            if job.policy.each_host and not inventory.find_hosts(job):
                without_host.append(job.name)
    if without_host:
        cause = f"no host has a worker for its queue in the namespace {inventory.store.namespace!r}"
        yield _warn(JobWarning("no_host", f"it has each_host, and {cause}", without_host))


def _check_stored_messages(app: Any, jobs: Iterable[Job]) -> Iterator[Problem]:
    """An earlier release let them in, or their task has changed since."""
    messages = MessageCheck(app)
    for job in jobs:
        try:
            messages.refuse_what_must_fail(job)
        except ConfigError as error:
            yield warning_of("bad_added_job", f"{job.name!r}: {error}")


def _check_workers(app: Any, store: Store | None, jobs: Collection[Job]) -> Iterator[Problem]:
    routes, workers = route_jobs(app, jobs), []
    yield from (error_of(warning.code, str(warning)) for warning in routes.failures)
    try:
        workers = survey_workers(app, store) if jobs else []
    except BrokerError as error:
        yield warning_of("broker_unreachable", f"the workers were not checked: {error}")
    else:
        served = {queue for worker in workers for queue in worker.queues}
        for queue in sorted(routes.queues.keys() - served):
            message = f"no worker serves the queue {queue!r} ({name_some(routes.queues[queue])})"
            yield warning_of("unserved_queue", message)
    for worker in without_gate(workers, routes.queues):
        yield warning_of("no_gate", describe_missing_gate(worker))
    yield from map(_warn, find_unknown_tasks(app, jobs, workers))


def _warn(warning: JobWarning) -> Problem:
    return warning_of(warning.code, str(warning))
