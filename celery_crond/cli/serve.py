"""A beat and a worker in one process."""

import logging
import os
import signal
import socket
import threading
import warnings
from types import FrameType
from typing import Any

from celery import signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning

from celery_crond.adapters.consumer import SteadyConsumer
from celery_crond.beat.scheduler import Scheduler
from celery_crond.errors import ConfigError
from celery_crond.settings import Settings
from celery_crond.sources.configuration import load_catalog
from celery_crond.util.logs import logger
from celery_crond.worker.jobs.command import GRACE, shutdown
from celery_crond.worker.jobs.reboot import RUN_THREAD

_SIGTERM_DELAY = 0.1


def serve_forever(app: Any, concurrency: int) -> int:
    settings = Settings(app)
    if not (settings.crontabs or settings.system_crontabs or settings.signing_key):
        raise ConfigError("there is nothing to serve: give --crontab or --system-crontab")
    load_catalog(settings).checked()
    _set_up_logging()
    signal.signal(signal.SIGTERM, _defer_sigterm)
    signals.worker_shutting_down.connect(lambda **_: shutdown.set(), weak=False)
    beat = threading.Thread(target=_beat, args=(Scheduler(app),), name="beat", daemon=True)
    beat.start()
    worker = app.Worker(
        hostname=f"crond-{os.getpid()}@{socket.gethostname()}",
        pool_cls="threads",
        consumer_cls=SteadyConsumer,
        concurrency=concurrency,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    finally:
        shutdown.set()
        for thread in threading.enumerate():
            if thread is beat or thread.name == RUN_THREAD:
                thread.join(GRACE + 1)
    return int(worker.exitcode or 0)


def _defer_sigterm(number: int, frame: FrameType | None) -> None:
    """Sends it again and again, until the worker has installed its own handler.

    An exit from here could land in an import's clean-up, where Python would drop it.
    """
    shutdown.set()
    again = threading.Timer(_SIGTERM_DELAY, os.kill, (os.getpid(), signal.SIGTERM))
    again.daemon = True
    again.start()


def _beat(scheduler: Scheduler) -> None:
    scheduler.app.set_current()
    while not shutdown.wait(scheduler.tick()):
        pass
    scheduler.close()


def _set_up_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logger.setLevel(logging.INFO)
    # Any receiver keeps Celery from setting up logging its own way.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # Being root is how a system crontab's users are served.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
