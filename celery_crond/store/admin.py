"""The steps by which an operator changes the schedule."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import JobState
from celery_crond.store.records import write_state
from celery_crond.store.store import Store

_BATCH = 250


def add_jobs(
    store: Store, jobs: Sequence[tuple[Job, Mapping[str, Any], JobState]]
) -> list[tuple[str, str]]:
    """Returns the names that are refused, each with the name in its way. Then nothing is added."""
    rows = [
        (job.name, json.dumps(entry, separators=(",", ":")), job.policy.delay, write_state(first))
        for job, entry, first in jobs
    ]
    batches = [rows[at : at + _BATCH] for at in range(0, len(rows), _BATCH)]
    # One batch is all or nothing by itself. Several are first tried without storing any.
    for dry in (True, False) if len(batches) > 1 else (False,):
        refused = [
            (name, other)
            for batch in batches
            for name, other in store.run("admin/add", jobs=batch, dry=dry)["refused"]
        ]
        if refused:
            return refused
    return []


def remove_job(store: Store, name: str) -> bool:
    return bool(store.run("admin/remove", job=name))


def set_pause(store: Store, name: str, note: str, by: str, *, resume: bool) -> bool:
    """Returns whether the job was paused before."""
    return bool(store.run("admin/pause", job=name, note=note, by=by, resume=resume))
