"""Checks a schedule, and as much of its surroundings as can be reached."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from celery_crond.control.health import finding
from celery_crond.control.inventory import Inventory
from celery_crond.control.second_load import load_in_new_process, timings_of
from celery_crond.errors import BrokerError, ConfigError, StoreError, StoreFormatError
from celery_crond.preflight.local import (
    JobWarning,
    find_local_warnings,
    find_unknown_tasks,
    name_some,
)
from celery_crond.preflight.routes import route_jobs
from celery_crond.preflight.survey import describe_missing_gate, survey_workers, without_gate
from celery_crond.schedule.job import Job
from celery_crond.settings import StoreAddress
from celery_crond.sources.catalog import load_catalog
from celery_crond.sources.message_check import MessageCheck
from celery_crond.store.connection import StoreConnection
from celery_crond.store.reading import count_redbeat_entries, read_eviction_policy, read_overview
from celery_crond.store.store import Store

Findings = Iterator[dict[str, str]]


def check(inventory: Inventory, app_path: str | None) -> dict[str, Any]:
    catalog = inventory.catalog
    found = [finding("bad_entry", problem) for problem in catalog.problems]
    found += [finding("notice", notice, "warning") for notice in catalog.notices]
    found += _compare_loads(inventory, app_path)
    jobs, store = dict(catalog.jobs), None
    try:
        found += _check_store(inventory, jobs)
        store = inventory.store
    except (ConfigError, StoreFormatError) as error:
        found.append(finding("bad_store", str(error)))
    except StoreError as error:
        found.append(finding("store_unreachable", f"the store was not checked: {error}", "warning"))
    if not catalog.problems and not jobs.keys() - {"celery.backend_cleanup"}:
        found.append(finding("no_jobs", "the schedule has no jobs"))
    app = inventory.settings.app
    found += _check_stored_messages(app, (job for job in jobs.values() if job.added_entry))
    found += map(_warn, find_local_warnings(app, jobs.values()))
    found += _check_workers(app, store, jobs.values())
    return {"ok": all(f["level"] != "error" for f in found), "jobs": len(jobs), "problems": found}


def _compare_loads(inventory: Inventory, app_path: str | None) -> Findings:
    first = timings_of(inventory.catalog)
    try:
        second = load_in_new_process(app_path) if app_path else None
    except ConfigError as error:
        yield finding("second_load_failed", str(error))
        return
    second = timings_of(load_catalog(inventory.settings)) if second is None else second
    for name in sorted(first.keys() | second.keys()):
        if first.get(name) != second.get(name):
            what = "timing" if name in first and name in second else "name"
            cause = "so each start of a beat would begin the job anew"
            yield finding(
                "unstable_timing", f"{name!r}: its {what} differs between two loads, {cause}"
            )


def _check_store(inventory: Inventory, jobs: dict[str, Job]) -> Findings:
    """Also adds to `jobs` those that were added at run time."""
    store, conf = inventory.store, inventory.settings.app.conf
    beats = [beat for beat in read_overview(store).beats if beat["live"]]
    if len({beat["version"] for beat in beats}) > 1:
        who = ", ".join(f"{b['host']} pid {b['pid']} ({b['version'][:6]})" for b in beats)
        yield finding("beats_disagree", f"the beats disagree on the schedule: {who}", "warning")
    if notice := store.connection.address.notice:
        yield finding("store_has_no_failover", notice, "warning")
    if (policy := read_eviction_policy(store.connection)) not in (None, "noeviction"):
        message = f"Redis may evict keys (maxmemory-policy is {policy}); set it to noeviction"
        yield finding("evicting_redis", message, "warning")
    for known in inventory.read([name for name in inventory.names() if name not in jobs], 1):
        if known.problem:
            yield finding("bad_added_job", f"{known.name!r}: {known.problem}", "warning")
        elif known.job:
            jobs[known.name] = known.job
    url = conf.get("redbeat_redis_url")
    connection = (
        StoreConnection(StoreAddress(url))
        if url and url.startswith(("redis://", "rediss://"))
        else store.connection
    )
    if count := count_redbeat_entries(connection, conf.get("redbeat_key_prefix") or "redbeat:"):
        message = f"RedBeat has {count} entries left in Redis, and this scheduler does not run them"
        yield finding("redbeat_entries", message, "warning")


def _check_stored_messages(app: Any, jobs: Iterable[Job]) -> Findings:
    """An earlier release let them in, or their task has changed since."""
    messages = MessageCheck(app)
    for job in jobs:
        try:
            messages.refuse_what_must_fail(job)
        except ConfigError as error:
            yield finding("bad_added_job", f"{job.name!r}: {error}", "warning")


def _check_workers(app: Any, store: Store | None, jobs: Collection[Job]) -> Findings:
    routes, workers = route_jobs(app, jobs), []
    yield from (finding(warning.code, str(warning)) for warning in routes.failures)
    try:
        workers = survey_workers(app, store) if jobs else []
    except BrokerError as error:
        yield finding("broker_unreachable", f"the workers were not checked: {error}", "warning")
    else:
        served = {queue for worker in workers for queue in worker.queues}
        for queue in sorted(routes.queues.keys() - served):
            message = f"no worker serves the queue {queue!r} ({name_some(routes.queues[queue])})"
            yield finding("unserved_queue", message, "warning")
    for worker in without_gate(workers, routes.queues):
        yield finding("no_gate", describe_missing_gate(worker), "warning")
    yield from map(_warn, find_unknown_tasks(app, jobs, workers))


def _warn(warning: JobWarning) -> dict[str, str]:
    return finding(warning.code, str(warning), "warning")
