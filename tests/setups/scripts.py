"""Functions for `Fleet.script` in the tests of connections and tracers."""

from celery import current_app

from celery_crond import hold_lock
from tests.support.tasks import note, work


def lock_before_and_after_a_drop():
    with hold_lock("one"):
        note("first")
    work("until", "dropped")
    with hold_lock("one"):
        note("second")


def lock_again_when_ready():
    with hold_lock("warm"):
        pass
    note("released")
    work("until", "ready")
    with hold_lock("one", lease=None):
        pass


def send_task(name, **options):
    current_app.send_task(name, **options)
