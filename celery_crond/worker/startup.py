"""What a worker that has locked tasks or shell jobs does once it is ready."""

import logging
import os
from typing import Any

from ..errors import ConfigError
from ..locks.file import FileLocker
from ..locks.site import Site
from ..logs import log
from ..schedule.timing import REBOOT
from .declared import declared_jobs
from .keeper.client import Hold, KeeperError, journal
from .keeper.files import STANDING
from .reboot import start_reboot_jobs

_KEEPER_CHECK_INTERVAL = 0.5


def prepare_worker(app: Any, timer: Any) -> None:
    site, catalog = Site.of(app), declared_jobs(app)
    for problem in catalog.problems:
        log(logging.ERROR, "job_error", "This worker can't run {error}", error=problem)
    if at_boot := [job for job in catalog.jobs.values() if job.timing.kind == REBOOT]:
        start_reboot_jobs(app, at_boot)
    if isinstance(site.settings.locker, FileLocker) and not catalog.jobs:
        return
    try:
        journal.attach(site.link_if_any, wait=False)
    except (KeeperError, ConfigError) as error:
        log(logging.ERROR, "keeper_failed", "{error}", error=str(error))
        return
    if site.registry:
        journal.put(Hold(os.urandom(12).hex(), "marker", site.registry), STANDING)
    # A pool process can't do this while its task holds the GIL.
    timer.call_repeatedly(_KEEPER_CHECK_INTERVAL, journal.revive_keepers)
