"""The Celery app that the tests' beats and workers run."""

import ctypes
import json
import logging
import os
import signal
import time
import weakref
from functools import partial
from pathlib import Path

from celery import Celery, current_task

from .ledger import Ledger

# Celery's own consumer can crash when a Redis broker goes away.
STEADY_CONSUMER = "celery_crond.adapters.consumer:SteadyConsumer"


class _EventLog(logging.Handler):
    def __init__(self, path):
        super().__init__()
        self._ledger = Ledger(path)
        self._standard = {*vars(logging.makeLogRecord({})), "message", "asctime"}

    def emit(self, record):
        fields = {name: value for name, value in vars(record).items() if name not in self._standard}
        fields = json.loads(json.dumps(fields, default=str))
        self._ledger.write(**{"process": os.getpid(), "event": None, **fields})


def log_events(folder):
    """Keeps the package's log records, with their fields, where a test can read them."""
    logger = logging.getLogger("celery_crond")
    logger.setLevel(logging.INFO)
    logger.addHandler(_EventLog(Path(folder, "events")))


def note(event, **fields):
    from celery_crond import current_lock, current_run

    run, lock = current_run(), current_lock()
    if run:
        fields |= {"job": run.job_name, "slot": run.scheduled_at.timestamp(), "late": run.late}
    if lock:
        fields["fence"] = lock.fence
    if current_task:
        fields |= {"task_id": current_task.request.id, "retries": current_task.request.retries}
    Ledger(Path(os.environ["FLEET"], "ledger")).write(event, **fields)


def work(how="return", amount=0, **fields):
    """A body that notes its start and its end, and spends the time between as it is told."""
    note("start", **fields)
    try:
        deadline = time.monotonic() + (amount if isinstance(amount, int | float) else 0)
        if how == "sleep":
            time.sleep(amount)
        elif how == "hold_gil":
            _sleep_deafly(ctypes.PyDLL(None), amount)
        elif how == "raise":
            raise ValueError(amount)
        elif how == "block_in_c":
            _sleep_deafly(ctypes.CDLL(None), amount)
        elif how == "finalize":
            # The set is freed at once, so the first sleep is in a finalizer.
            weakref.finalize(set(), time.sleep, amount)
            time.sleep(amount)
        while how in ("spin", "nap") and time.monotonic() < deadline:
            if how == "nap":
                time.sleep(0.01)
        while how == "until" and not Path(os.environ["FLEET"], amount).exists():
            time.sleep(0.01)
    except Exception:
        if how == "raise":
            raise
        note("swallowed", **fields)
    except BaseException as stop:
        note("stopped", by=type(stop).__name__, **fields)
        raise
    finally:
        note("end", **fields)
    return "done"


def _sleep_deafly(libc, seconds):
    """Sleeps in C, as a library does that carries on after a signal."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        libc.usleep(int(seconds * 1e6))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def make_app(name, broker):
    app = Celery(name, broker=broker)
    app.conf.broker_connection_retry_on_startup = True
    app.conf.broker_connection_max_retries = None
    # Celery would add each task to every later app of the same process.
    app.task = partial(app.task, shared=False)
    app.task(name="work")(work)
    return app
