"""A set-up that both the first release and this one can load."""

from celery_crond import locked
from tests.support.tasks import work


def add_tasks(app):
    @app.task(name="locked")
    @locked(by="lock")
    def exclusive(lock, *how):
        work(*how)
