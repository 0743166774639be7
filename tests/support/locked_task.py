"""A set-up for `Fleet.configure` that the tests of several folders use."""

from celery_crond import locked

from .tasks import work


def add_locked_task(app, name=None, **options):
    """Adds `work` as the task "locked". The arguments are those of `@locked`."""
    app.task(name="locked")(locked(name, **options)(work))
