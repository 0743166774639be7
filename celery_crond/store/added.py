"""Stores and removes jobs that are added at run time, singly or as a group."""

import secrets
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store.admin import drop_runs
from celery_crond.store.reading import read_open_keys
from celery_crond.store.records import Group
from celery_crond.store.scan import scan
from celery_crond.store.store import Store
from celery_crond.util.batches import batches

BATCH = 200


class Superseded(Exception):
    """A newer sync of the group has begun, or the store has lost data, so this one must stop."""


class PreparedJob(NamedTuple):
    """An entry as the store takes it. One that is broken has only its `problem`."""

    name: str
    # Of the entry, or of the problem.
    digest: str
    entry: str | None = None
    delay: int = 0
    # What it gets if the store has no state for it.
    first_state: str | None = None
    # A one-off whose time has passed, and that will not run if it is new.
    is_past: bool = False
    problem: str | None = None
    # Set if its source knows that it was renamed.
    former_name: str | None = None


class Conflict(StrEnum):
    """Why the store refuses a job."""

    # A running beat's configuration has the name.
    CONFIGURED = "configured"
    # Another job has it in another letter case.
    TWIN = "twin"
    # It belongs to another group.
    OWNED = "owned"
    # A source may not replace a job that a program has added.
    ADDED = "added"
    PAST = "past"


class Refusal(NamedTuple):
    name: str
    conflict: Conflict
    # The job or the group that is in its way.
    other: str


class Sync(NamedTuple):
    """The right to change a group, until a newer sync begins."""

    group: Group
    token: str
    read_at: int
    # When the entries of the sync before it were read.
    previous_read_at: int | None


class Removal(NamedTuple):
    removed: list[str]
    # Set if a job was left, because it comes from this source.
    source: str | None


def begin_sync(store: Store, group: Group, read_at: int, epoch: str | None = None) -> Sync:
    sync = Sync(group, secrets.token_hex(8), read_at, None)
    reply = _run(store, "admin/begin_sync", sync, read_at=read_at, epoch=epoch)
    return sync._replace(previous_read_at=reply.get("previous_read_at"))


def forget_group(store: Store, sync: Sync) -> None:
    _run(store, "admin/forget_group", sync)


def read_group(store: Store, group: Group) -> dict[str, str]:
    """The digest of each of its jobs."""
    return scan(store, f"group:{group.key}").values


def find_refusals(
    store: Store, jobs: Iterable[PreparedJob], group: Group | None = None
) -> list[Refusal]:
    return _add(store, jobs, None, group=group and group.key, dry=True)


def add_jobs(
    store: Store, jobs: Sequence[PreparedJob], sync: Sync | None = None, *, by: str
) -> list[Refusal]:
    """A batch in which one is refused adds none, unless it comes from a source."""
    return _add(store, jobs, sync, by=by)


def remove_jobs(store: Store, names: Sequence[str], sync: Sync | None = None) -> Removal:
    """Also drops their runs that wait for their turn or for a retry."""
    removed, source, ending = [], None, Ending(Outcome.SKIPPED, Reason.REMOVED)
    for batch in batches(names, BATCH):
        reply = _run(store, "admin/remove", sync, jobs=batch)
        removed += reply["removed"]
        if "source" in reply:
            source = Group.from_key(reply["source"]).name
        for name in reply["with_open_runs"]:
            drop_runs(store, name, read_open_keys(store, name), ending, only_parked=True)
    return Removal(removed, source)


def _add(
    store: Store, jobs: Iterable[PreparedJob], sync: Sync | None, **given: object
) -> list[Refusal]:
    refused = []
    for batch in batches(jobs, BATCH):
        # Lua would read a null as true.
        rows = [
            {name: value for name, value in job._asdict().items() if value is not None}
            for job in batch
        ]
        for name, conflict, other in _run(store, "admin/add", sync, jobs=rows, **given)["refused"]:
            refused.append(Refusal(name, Conflict(conflict), other))
    return refused


def _run(store: Store, script: str, sync: Sync | None, **given: object) -> Any:
    if sync:
        given |= {"group": sync.group.key, "token": sync.token}
    reply = store.run(script, **given)
    if "is_superseded" in reply:
        raise Superseded
    return reply
