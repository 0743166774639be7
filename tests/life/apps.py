"""Set-ups for the apps of the tests that follow a run through its life."""

import itertools
import os
import time
from pathlib import Path

from celery import Task, signals
from celery.beat import BeatLazyFunc

from celery_crond import Stopped, locked
from celery_crond import signals as crond_signals
from tests.support.tasks import note, work


def add_tasks(app):
    app.task(name="locked")(locked(by="name")(named_work))
    for on_busy in ("skip", "wait", "replace"):
        app.task(name=on_busy)(locked("one", on_busy=on_busy)(work))
    app.task(name="late_ack", acks_late=True)(work)
    app.task(name="redelivered", acks_late=True, reject_on_worker_lost=True)(work)
    app.task(name="eager_to_retry", autoretry_for=(Exception,), default_retry_delay=0)(
        locked("one", on_busy="replace")(work)
    )
    app.task(name="called", base=CalledTask)(work)

    @app.task(name="fails_at_first")
    def fails_at_first(failures):
        note("start")
        if len(Path(os.environ["FLEET"], "ledger").read_text().split('"start"')) <= failures + 1:
            raise OSError("redis://:hunter2@db is down")

    @app.task(name="greedy")
    @locked("one")
    def greedy(items):
        note("start", items=list(items))
        items.clear()

    @app.task(name="typed")
    @locked("one", on_busy="wait")
    def typed(*values):
        note("typed", types=[type(value).__name__ for value in values])

    @app.task(name="replaces_itself", bind=True)
    def replaces_itself(self, *how):
        raise self.replace(app.tasks["work"].s(*how))

    @app.task(name="retries_quietly", bind=True, default_retry_delay=0.2)
    def retries_quietly(self):
        note("start")
        if not self.request.retries:
            self.retry(throw=False)

    @app.task(name="tidy")
    @locked("one")
    def tidy():
        try:
            work("sleep", 60)
        except Stopped:
            work("until", "tidied", tidying=True)
            raise


def named_work(name, seconds=0):
    work("sleep", seconds, name=name)


class CalledTask(Task):
    """As Flask's documentation has it."""

    def __call__(self, *args, **kwargs):
        return self.run(*args, **kwargs)


def note_publishes(app):
    def on_publish(headers, **_):
        note("published", name=headers.get("crond_job"), id=headers["id"])

    signals.after_task_publish.connect(on_publish, weak=False)


def note_failure_signals(app):
    def on_failure(sender, outcome, **_):
        note("run_failed", name=sender, outcome=outcome)

    crond_signals.run_failed.connect(on_failure, weak=False)


def add_job_with_a_lazy_argument(app):
    numbers = itertools.count()
    app.conf.beat_schedule["lazy"] = {
        "task": "greedy",
        "args": [BeatLazyFunc(lambda: [next(numbers), time.time()])],
        "schedule": "0 * * * *",
    }
