"""Set-ups for the apps whose workers do nothing, so that all else can be measured."""

import logging
import os
import time
from pathlib import Path

from celery_crond import locked, signals


def do_nothing(name):
    pass


def add_empty_tasks(app):
    # The tests' own log of events would cost more than the runs.
    logging.getLogger("celery_crond").setLevel(logging.WARNING)
    app.task(name="empty")(do_nothing)
    app.task(name="locked")(locked(by="name")(do_nothing))


def note_sends(app):
    """Each line of `sends` has a run's slot, and the time by which the broker had its message."""
    sends = os.open(Path(os.environ["FLEET"], "sends"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note_send(run, **_):
        os.write(sends, f"{run.scheduled_at.timestamp()} {time.time()}\n".encode())

    signals.run_sent.connect(note_send, weak=False)
