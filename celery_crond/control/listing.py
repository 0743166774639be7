"""Picks the jobs for a page of `list`, reading as few of the others as it can."""

import fnmatch
import json
import re
from collections.abc import Iterable
from itertools import islice
from typing import get_args

from celery_crond.control.crontabs import find_disputed_lines, index_by_job
from celery_crond.control.inventory import Inventory
from celery_crond.control.jobs import OVERDUE, RECENT, summarise
from celery_crond.control.reports import JobStatus, JobSummary
from celery_crond.errors import ConfigError
from celery_crond.schedule.timing import DISABLED
from celery_crond.store.reading import (
    find_added_jobs,
    find_running_jobs,
    read_broken_names,
    read_pauses,
)
from celery_crond.util.suggest import suggest

STATES = get_args(JobStatus)


def list_jobs(
    inventory: Inventory,
    *,
    match: str | None = None,
    tag: str | None = None,
    state: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[JobSummary]:
    if state is not None and (state := state.lower()) not in STATES:
        raise ConfigError(f"no job has the state {state!r:.80}{suggest(state, STATES)}")
    if offset < 0 or (limit is not None and limit < 1):
        raise ConfigError("the limit must be at least 1, and the offset at least 0")
    names = inventory.names()
    if match:
        names = _matching(names, match)
    for candidates in (_may_have_tag(inventory, tag), _may_have_state(inventory, state)):
        if candidates is not None:
            names = [name for name in names if name in candidates]
    if tag is None and state is None:
        names, offset = names[offset:][:limit], 0

    now, versions = inventory.now(), index_by_job(find_disputed_lines(inventory))
    jobs: Iterable[JobSummary] = (
        summarise(known, now, OVERDUE, versions.get(known.name, ()))
        for known in inventory.read(names, RECENT, brief=True)
    )
    if tag is not None:
        jobs = (job for job in jobs if tag in job["tags"])
    if state is not None:
        jobs = (job for job in jobs if job["state"] == state)
    return list(islice(jobs, offset, limit and offset + limit))


def _matching(names: list[str], text: str) -> list[str]:
    """Text with `*` or `?` is a pattern for the whole name. Other text is a part of it."""
    pattern = text if "*" in text or "?" in text else f"*{text}*"
    matches = re.compile(fnmatch.translate(pattern.replace("[", "[[]")), re.IGNORECASE).match
    return [name for name in names if matches(name)]


def _may_have_tag(inventory: Inventory, tag: str | None) -> set[str] | None:
    if tag is None:
        return None
    configured = {job.name for job in inventory.catalog.jobs.values() if tag in job.tags}
    # A signed entry is JSON inside JSON, so the tag may be escaped twice.
    once = json.dumps(tag)
    return configured | find_added_jobs(inventory.store, [once, json.dumps(once)[1:-1]])


def _may_have_state(inventory: Inventory, state: str | None) -> set[str] | None:
    """None if only reading each job can tell."""
    store, configured = inventory.store, inventory.catalog.jobs.values()
    if state == "paused":
        return set(read_pauses(store))
    if state == "running":
        return find_running_jobs(store)
    if state == "broken":
        return read_broken_names(store)
    if state == "disabled":
        disabled = {job.name for job in configured if not job.timing.is_enabled}
        return disabled | find_added_jobs(store, [f" {DISABLED}"])
    return None
