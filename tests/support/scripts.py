"""Functions for `Fleet.script` that the tests of several folders use."""

from celery_crond import hold_lock

from .tasks import work


def work_under_lock(name="one", options=None, **work_arguments):
    with hold_lock(name, **options or {}):
        work(**work_arguments)
