"""Set-ups for the apps of the operating tests."""

import asyncio
import functools
import logging
import os
import sys
import threading
from datetime import UTC, datetime

from celery import Task
from celery.schedules import schedule, solar

from tests.support.tasks import work


def start_job_a_at_each_load(app):
    app.conf.beat_schedule["a"]["start"] = datetime.now(UTC)


def add_task_elsewhere(app):
    app.task(name="elsewhere")(work)


class Converts(Task):
    def apply_async(self, args=None, kwargs=None, expires=None, **options):
        return super().apply_async(args, kwargs, expires=expires.total_seconds(), **options)


class Awaits(Task):
    def __call__(self, *args, **kwargs):
        return asyncio.run(self.run(*args, **kwargs))


class Injects(Task):
    typing = False

    def __call__(self, *args, **kwargs):
        return self.run("session", *args, **kwargs)


def add_unusual_tasks(app):
    @app.task(name="pair")
    def pair(first, second=None):
        pass

    @app.task(name="later", autoretry_for=(OSError,))
    async def later():
        pass

    # Celery binds a registered class to its app, so each app needs one of its own.
    class Report(Task):
        name = "report"

        def run(self, account):
            pass

    app.register_task(Report())
    app.task(name="converts", base=Converts)(work)
    app.task(name="awaits", base=Awaits)(later._orig_run)
    app.task(name="injects", base=Injects)(pair.run)
    app.task(name="filled", typing=False, before_start=lambda *_: None)(pair.run)
    app.task(name="batched", Strategy="elsewhere:strategy")(work)


class Tangled(schedule):
    """Holds things that differ from one process to the next."""

    def __init__(self, seconds):
        super().__init__(seconds)
        self.module, self.environment = sys, os.environ
        self.logger, self.thread = logging.getLogger(), threading.current_thread()
        if "beat" in sys.argv:
            _ = self.pid  # Fills the cache, in this process alone.

    @functools.cached_property
    def pid(self):
        return os.getpid()


def add_schedule_objects(app):
    schedules = {
        "sunrise": solar("sunrise", 50, 10),
        "sunset": solar("sunset", 50, 10),
        "north": solar("sunrise", 60, 10),
        "slow": Tangled(60),
        "quick": Tangled(5),
    }
    for name, value in schedules.items():
        app.conf.beat_schedule[name] = {"task": "work", "schedule": value}
