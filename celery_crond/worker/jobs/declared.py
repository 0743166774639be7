"""The shell and call jobs that this worker's own configuration and crontabs declare."""

import time
from typing import Any

from celery_crond.locks.app_context import AppContext
from celery_crond.schedule.job import Job
from celery_crond.sources.catalog import Catalog
from celery_crond.sources.configuration import load_entries
from celery_crond.sources.crontab_watch import CrontabWatcher
from celery_crond.sources.crontab_zone import ZoneCheck

_REREAD_INTERVAL = 2.0
# The app keeps its entries, with the time at which they were read, and its crontabs.
_ENTRIES, _CRONTABS = "_crond_entries", "_crond_crontabs"


def crontabs_of(app: Any) -> CrontabWatcher:
    """A forked process starts with its parent's, and so with the last good version of each file."""
    if _CRONTABS not in vars(app):
        settings = AppContext.of(app).settings
        vars(app)[_CRONTABS] = CrontabWatcher(settings, Catalog(), ZoneCheck.for_running(app))
    watcher: CrontabWatcher = vars(app)[_CRONTABS]
    return watcher


def list_catalogs(app: Any) -> tuple[Catalog, Catalog]:
    return _read_entries(app, max_age=float("inf")), crontabs_of(app).loaded.catalog


def find_declared(app: Any, name: str) -> Job | None:
    entries, lines = list_catalogs(app)
    # The program may have added an entry since this worker started.
    job = entries.jobs.get(name) or lines.jobs.get(name)
    return job or _read_entries(app, _REREAD_INTERVAL).jobs.get(name)


def _read_entries(app: Any, max_age: float) -> Catalog:
    catalog: Catalog | None
    catalog, read_at = vars(app).get(_ENTRIES, (None, 0.0))
    if catalog is None or time.monotonic() - read_at > max_age:
        catalog = load_entries(AppContext.of(app).settings, only_actions=True)
        vars(app)[_ENTRIES] = catalog, time.monotonic()
    return catalog
