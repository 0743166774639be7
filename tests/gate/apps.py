"""Set-ups for the apps of the gate's tests. None imports celery_crond."""

from pathlib import Path

from celery.exceptions import Reject
from kombu.common import Broadcast

from tests.support.tasks import note, work


def add_tasks(app):
    @app.task(name="flaky", bind=True, default_retry_delay=0)
    def flaky(self):
        note("start")
        if not self.request.retries:
            raise self.retry(exc=OSError("first try"))

    @app.task(name="parent", bind=True)
    def parent(self):
        app.send_task("work", kwargs={"child": True}, headers=self.request.headers)

    app.task(name="late_ack", acks_late=True, reject_on_worker_lost=True)(work)


def add_task_that_retries_with_headers(app):
    @app.task(name="flaky", bind=True, default_retry_delay=0)
    def flaky(self):
        note("start", tenant=self.request.headers.get("tenant"))
        if not self.request.retries:
            raise self.retry(headers={"tenant": 7})


def add_task_that_rejects_once(app):
    @app.task(name="picky", acks_late=True)
    def picky():
        note("start")
        if not Path("rejected").exists():
            Path("rejected").touch()
            raise Reject("not yet", requeue=True)


def add_task_with_its_own_tracer(app):
    app.task(name="odd", __trace__=None)(work)


def add_async_task(app):
    @app.task(name="later")
    async def later():
        pass


def use_broadcast_queue(app):
    app.conf.task_queues = [Broadcast("all")]


class NoErrors(Exception):
    """Like a library's collection of errors that is raised empty."""

    def __len__(self):
        return 0


def add_task_that_raises_a_falsy_exception(app):
    @app.task(name="falsy")
    def falsy():
        raise NoErrors
