"""Lets a process save its coverage before a test's teardown kills it. See `make coverage`."""

import os
import signal

# Neither Celery nor celery_crond uses this one.
SAVE_AND_STOP = signal.SIGVTALRM


def coverage_init(registry, options):
    """coverage.py calls this in each process that it measures."""
    signal.signal(SAVE_AND_STOP, _save_and_stop)


def _save_and_stop(number, frame):
    from coverage import Coverage

    if measuring := Coverage.current():
        measuring.save()
    os.kill(os.getpid(), signal.SIGSTOP)
