"""Functions for `Fleet.script` that the tests of several folders use."""

import tempfile

from celery_crond import hold_lock

from .tasks import note, work


def work_under_lock(name="one", options=None, **work_arguments):
    with hold_lock(name, **options or {}):
        work(**work_arguments)


def note_temporary_folder():
    note("temporary_folder", path=tempfile.gettempdir())
