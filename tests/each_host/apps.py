"""The jobs that run on each host."""

import os

from celery_crond import locked
from tests.support.tasks import note


def note_host():
    note("start", host=os.environ["HOST"])


def add_tasks(app):
    @app.task(name="local")
    @locked()
    def local():
        note_host()

    @app.task(name="again", bind=True, default_retry_delay=0.1)
    def again(self):
        if not self.request.retries:
            raise self.retry()
        note_host()
