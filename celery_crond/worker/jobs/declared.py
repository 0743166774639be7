"""The shell and call jobs that this worker's own configuration declares."""

import time
from typing import Any

from celery_crond.locks.app_context import AppContext
from celery_crond.schedule.job import Job
from celery_crond.sources.catalog import Catalog
from celery_crond.sources.configuration import load_catalog

_REREAD_INTERVAL = 2.0
# The app keeps its catalog, with the time at which it was read.
_ATTRIBUTE = "_crond_declared"


def declared_jobs(app: Any) -> Catalog:
    return _read(app, max_age=float("inf"))


def find_declared(app: Any, name: str) -> Job | None:
    """A crontab file may have been deployed since this worker started."""
    return declared_jobs(app).jobs.get(name) or _read(app, _REREAD_INTERVAL).jobs.get(name)


def _read(app: Any, max_age: float) -> Catalog:
    catalog: Catalog | None
    catalog, read_at = vars(app).get(_ATTRIBUTE, (None, 0.0))
    if catalog is None or time.monotonic() - read_at > max_age:
        catalog = load_catalog(AppContext.of(app).settings, only_actions=True)
        vars(app)[_ATTRIBUTE] = catalog, time.monotonic()
    return catalog
