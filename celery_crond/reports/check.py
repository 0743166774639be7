"""Checks a schedule, and as much of its surroundings as can be reached."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ..broker import open_connection
from ..catalog import load_catalog
from ..errors import ConfigError, StoreError, StoreFormatError
from ..schedule.job import Job
from ..schedule.timing import REBOOT
from ..settings import Address
from ..store.reading import count_redbeat_entries, read_eviction_policy, read_overview
from ..store.store import Link
from ..text import describe_error
from .health import finding
from .inventory import Inventory
from .second_load import load_in_new_process, timings_of

_REPLY_WAIT = 1.0

Findings = Iterator[dict[str, str]]


def check(inventory: Inventory, app_path: str | None) -> dict[str, Any]:
    catalog = inventory.catalog
    found = [finding("bad_entry", problem) for problem in catalog.problems]
    found += [finding("notice", notice, "warning") for notice in catalog.notices]
    found += _compare_loads(inventory, app_path)
    jobs = dict(catalog.jobs)
    try:
        found += _check_store(inventory, jobs)
    except (ConfigError, StoreFormatError) as error:
        found.append(finding("bad_store", str(error)))
    except StoreError as error:
        found.append(finding("store_unreachable", f"the store was not checked: {error}", "warning"))
    if not catalog.problems and not jobs.keys() - {"celery.backend_cleanup"}:
        found.append(finding("no_jobs", "the schedule has no jobs"))
    found += _check_queues(inventory.settings.app, jobs)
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
    if len({beat["roster"] for beat in beats}) > 1:
        who = ", ".join(f"{b['host']} pid {b['pid']} ({b['roster'][:6]})" for b in beats)
        yield finding("beats_disagree", f"the beats disagree on the schedule: {who}", "warning")
    if (policy := read_eviction_policy(store.link)) not in (None, "noeviction"):
        message = f"Redis may evict keys (maxmemory-policy is {policy}); set it to noeviction"
        yield finding("evicting_redis", message, "warning")
    for known in inventory.read([name for name in inventory.names() if name not in jobs], 1):
        if known.problem:
            yield finding("bad_added_job", f"{known.name!r}: {known.problem}", "warning")
        elif known.job:
            jobs[known.name] = known.job
    url = conf.get("redbeat_redis_url")
    link = Link(Address(url)) if url and url.startswith(("redis://", "rediss://")) else store.link
    if count := count_redbeat_entries(link, conf.get("redbeat_key_prefix") or "redbeat:"):
        message = f"RedBeat has {count} entries left in Redis, and this scheduler does not run them"
        yield finding("redbeat_entries", message, "warning")


def _check_queues(app: Any, jobs: Mapping[str, Job]) -> Findings:
    wanted = defaultdict(list)
    for job in jobs.values():
        try:
            if job.timing.kind != REBOOT:
                wanted[_find_queue(app, job)].append(job.name)
        except Exception as error:
            yield finding("bad_route", f"{job.name!r}: {describe_error(error)}")
    if not wanted:
        return
    try:
        with open_connection(app) as connection:
            replies = app.control.inspect(
                connection=connection, timeout=_REPLY_WAIT
            ).active_queues()
    except Exception as error:
        message = f"the queues were not checked: {describe_error(error)}"
        yield finding("broker_unreachable", message, "warning")
        return
    served = {
        queue.get("alias") or queue["name"] for found in (replies or {}).values() for queue in found
    }
    for queue in sorted(wanted.keys() - served - {""}):
        names = ", ".join(map(repr, wanted[queue][:3])) + ", ..." * (len(wanted[queue]) > 3)
        yield finding(
            "unserved_queue", f"no worker serves the queue {queue!r} ({names})", "warning"
        )


def _find_queue(app: Any, job: Job) -> str:
    """Empty for a job that is routed by exchange, where only the broker knows the queue."""
    task = app.tasks.get(job.task)
    own = {name: getattr(task, name, None) for name in ("queue", "exchange", "routing_key")}
    options = {**{name: value for name, value in own.items() if value}, **job.options}
    route = app.amqp.router.route(options, job.task, job.args, job.kwargs, task)
    queue = route.get("queue")
    return "" if route.get("exchange") or not queue else queue.alias or queue.name
