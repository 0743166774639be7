"""A beat and a worker in one process."""

import logging
import os
import queue
import signal
import socket
import threading
import time
import warnings
from contextlib import suppress
from typing import Any

from celery import signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning

from celery_crond.adapters.consumed_queues import stop_consuming
from celery_crond.adapters.consumer import SteadyConsumer
from celery_crond.adapters.worker_process import end_worker, has_running_tasks, make_worker
from celery_crond.beat.scheduler import Scheduler
from celery_crond.errors import ConfigError
from celery_crond.settings import Settings
from celery_crond.sources.configuration import load_catalog
from celery_crond.sources.crontab_watch import request_reload
from celery_crond.util.logs import log, logger
from celery_crond.util.pool_process import note_shutdown
from celery_crond.worker.jobs.command import GRACE, draining, shutdown
from celery_crond.worker.jobs.reboot import RUN_THREAD

# In seconds.
_LOOK_INTERVAL = 0.1

# A signal handler may use this queue, where a lock could deadlock.
_stop_signals: queue.SimpleQueue[int] = queue.SimpleQueue()


def serve_forever(app: Any, concurrency: int, stop_timeout: float) -> int:
    settings = Settings(app)
    if not (settings.has_crontabs or settings.signing_key):
        raise ConfigError("there is nothing to serve: give --crontab or --system-crontab")
    _install_signal_handlers()
    load_catalog(settings).checked()
    _set_up_logging()
    beat = threading.Thread(target=_beat, args=(Scheduler(app),), name="beat", daemon=True)
    worker = make_worker(
        app,
        _install_signal_handlers,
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
    threading.Thread(target=_await_stop, args=(worker, stop_timeout), daemon=True).start()
    beat.start()
    try:
        worker.start()
    finally:
        draining.set()
        shutdown.set()
        for thread in (beat, *_list_reboot_runs()):
            thread.join(GRACE + 1)
    return int(worker.exitcode or 0)


def _install_signal_handlers() -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, lambda number, _: _stop_signals.put(number))
    signal.signal(signal.SIGHUP, lambda *_: request_reload())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGTERM, signal.SIGINT, signal.SIGHUP))


def _await_stop(worker: Any, stop_timeout: float) -> None:
    """The worker's loop runs to the last, so that it hands the runs that it has fetched on."""
    first_signal = _stop_signals.get()
    deadline = time.monotonic() + (0 if first_signal == signal.SIGQUIT else stop_timeout)
    draining.set()
    note_shutdown()
    stop_consuming(worker.consumer)
    if _is_at_work() and time.monotonic() < deadline:
        message = "Stopping once the running commands have finished; a second signal stops them"
        log(logging.INFO, "serve_draining", message)
    while _is_at_work() and time.monotonic() < deadline:
        with suppress(queue.Empty):
            _stop_signals.get(timeout=_LOOK_INTERVAL)
            deadline = 0
    if time.monotonic() >= deadline:
        if _is_at_work():
            log(logging.WARNING, "serve_stopping", "Stopping the commands that are still running")
        shutdown.set()
    end_worker()


def _is_at_work() -> bool:
    return has_running_tasks() or bool(_list_reboot_runs())


def _list_reboot_runs() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread.name == RUN_THREAD]


def _beat(scheduler: Scheduler) -> None:
    scheduler.app.set_current()
    while not draining.is_set():
        draining.wait(scheduler.tick())
    scheduler.close()


def _set_up_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logger.setLevel(logging.INFO)
    # Any receiver keeps Celery from setting up logging its own way.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # Being root is how a system crontab's users are served.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
