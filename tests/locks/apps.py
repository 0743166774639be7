"""Set-ups for the apps of the locks' tests."""

import time
from pathlib import Path

from celery import Task

from celery_crond import current_lock, hold_lock, locked, timeout
from tests.support.tasks import note, work


def add_lease_tasks(app):
    for lease in (2, 3, 6, 120, None):
        app.task(name=f"lease-{lease}")(locked("one", lease=lease)(work))
    app.task(name="inner")(locked("one")(timeout(1, grace=1)(work)))
    app.task(name="outer")(timeout(1, grace=1)(locked("one")(work)))


class Tidy(Task):
    def after_return(self, status, *_):
        note("after_return", status=status)

    def apply_async(self, *args, **options):
        assert not self.request.id or options.get("retries"), "a requeue must not come this way"
        return super().apply_async(*args, **options)


def add_locked_tasks(app):
    for on_busy in ("skip", "wait", "raise"):
        app.task(name=on_busy, base=Tidy, max_retries=0)(locked("one", on_busy=on_busy)(work))
    app.task(name="late_ack", acks_late=True)(locked()(work))

    @app.task(name="flaky", bind=True, autoretry_for=(Exception,), default_retry_delay=0)
    @locked()
    def flaky(self):
        work("return" if self.request.retries else "raise")

    @app.task(name="countdown")
    @locked()
    def countdown(number):
        return [number, *countdown(number - 1)] if number else []

    @app.task(name="hasty", bind=True)
    @locked()
    def hasty(self):
        if not self.request.retries:
            try:
                self.retry(countdown=0)
            finally:
                work("sleep", 0.5)
        work()


def add_pydantic_task(app):
    from pydantic import BaseModel  # It is slow to load, and only this set-up needs it.

    class Account(BaseModel):
        number: int

    @app.task(name="bill", pydantic=True)
    @locked()
    def bill(account: Account):
        work("until", "go", number=account.number, lock=current_lock().name)


def add_task_with_its_own_lock_and_timeout(app):
    app.task(name="own")(locked(by="amount")(timeout(2)(work)))


def add_task_that_waits_under_its_own_lock(app):
    @app.task(name="own")
    @locked()
    def own(number):
        note("start")
        while not Path("go").exists():
            time.sleep(1)
        note("end")


def add_task_that_locks_in_its_body(app):
    @app.task(name="block")
    def block():
        # The lease must outlast a new keeper's start, which takes seconds on a busy machine.
        with hold_lock("one", lease=6):
            work("hold_gil", 7, late=True)


def go_without_shared_memory(app):
    """As on a system that has none, where the keeper's files are in the temporary folder."""
    from celery_crond.worker.keeper import home

    home.SHARED_MEMORY = "/no/such/folder"
