"""Picks the jobs for a page of `list`, reading as few of the others as it can."""

import fnmatch
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import get_args

from celery_crond.alerts.holdup import OVERDUE
from celery_crond.control.crontabs import find_disputed_lines, index_by_job
from celery_crond.control.inventory import Inventory
from celery_crond.control.jobs import RECENT, summarise
from celery_crond.control.reports import JobStatus, JobSummary
from celery_crond.control.suspects import walk_held_up_jobs
from celery_crond.errors import ConfigError
from celery_crond.schedule.timing import DISABLED
from celery_crond.store.names import is_indexed, sort_key
from celery_crond.store.reading import (
    find_added_jobs,
    read_broken_names,
    read_pauses,
    read_running_since,
)
from celery_crond.store.suspects import walk_failing
from celery_crond.util.suggest import suggest

STATES = get_args(JobStatus)


@dataclass(frozen=True)
class JobFilter:
    match: str | None = None
    tag: str | None = None
    state: str | None = None
    failing: bool = False

    def __post_init__(self) -> None:
        if self.state is not None and self.state not in STATES:
            hint = suggest(self.state, STATES)
            raise ConfigError(f"no job has the state {self.state!r:.80}{hint}")

    @property
    def goes_by_name_alone(self) -> bool:
        return self.tag is None and self.state is None and not self.failing

    def admits(self, job: JobSummary) -> bool:
        return (
            (self.tag is None or self.tag in job["tags"])
            and (self.state is None or job["state"] == self.state)
            and (not self.failing or job["failing_since"] is not None)
        )


def walk_jobs(
    inventory: Inventory, wanted: JobFilter, limit: int | None = None, offset: int = 0
) -> Iterator[JobSummary]:
    """It reads no further than its caller does."""
    if offset < 0 or (limit is not None and limit < 1):
        raise ConfigError("the limit must be at least 1, and the offset at least 0")
    names, end = _pick_names(inventory, wanted), limit and offset + limit
    if wanted.goes_by_name_alone:
        names, offset, end = islice(names, offset, end), 0, None

    now, versions = inventory.now(), index_by_job(find_disputed_lines(inventory))
    jobs = (
        summarise(known, now, OVERDUE, versions.get(known.name, ()))
        for known in inventory.read(names, RECENT, brief=True)
        if known.is_listed
    )
    return islice(filter(wanted.admits, jobs), offset, end)


def _pick_names(inventory: Inventory, wanted: JobFilter) -> Iterable[str]:
    """Of the jobs that may pass the filter, in order."""
    store = inventory.store
    found = [_may_have_tag(inventory, wanted.tag), _may_have_state(inventory, wanted.state)]
    if wanted.failing and is_indexed(store):
        found.append(set(walk_failing(store)))
    names: Iterable[str]
    if candidates := [each for each in found if each is not None]:
        names = sorted(set.intersection(*candidates), key=sort_key)
    else:
        names = inventory.names()
    return _matching(names, wanted.match) if wanted.match else names


def _matching(names: Iterable[str], text: str) -> Iterable[str]:
    """Text with `*` or `?` is a pattern for the whole name. Other text is a part of it."""
    pattern = text if "*" in text or "?" in text else f"*{text}*"
    matches = re.compile(fnmatch.translate(pattern.replace("[", "[[]")), re.IGNORECASE).match
    return filter(matches, names)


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
        return set(read_running_since(store))
    if state == "broken":
        return read_broken_names(store)
    if state == "overdue":
        return set(walk_held_up_jobs(inventory, inventory.now() - OVERDUE))
    if state == "disabled":
        disabled = {job.name for job in configured if not job.timing.is_enabled}
        return disabled | find_added_jobs(store, [f" {DISABLED}"])
    return None
