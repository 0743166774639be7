"""The shell and call jobs that this worker's own configuration declares."""

import time
from typing import Any
from weakref import WeakKeyDictionary

from ..catalog import Catalog, load_catalog
from ..locks.site import Site
from ..schedule.job import Job

_REREAD_INTERVAL = 2.0

_catalogs: WeakKeyDictionary[Any, tuple[Catalog, float]] = WeakKeyDictionary()


def declared_jobs(app: Any) -> Catalog:
    if app not in _catalogs:
        _catalogs[app] = load_catalog(Site.of(app).settings, only_actions=True), time.monotonic()
    return _catalogs[app][0]


def find_declared(app: Any, name: str) -> Job | None:
    """A crontab file may have been deployed since this worker started."""
    is_unknown = name not in declared_jobs(app).jobs
    if is_unknown and time.monotonic() - _catalogs.get(app, (None, 0))[1] > _REREAD_INTERVAL:
        _catalogs.pop(app, None)
    return declared_jobs(app).jobs.get(name)
