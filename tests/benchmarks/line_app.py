"""Set-ups for the app whose lines are measured."""

from celery import signals

from celery_crond import locked
from tests.support.tasks import note, work


def body(name, seconds):
    work("sleep", seconds)


def add_tasks(app):
    app.task(name="free")(body)
    app.task(name="locked")(locked(by="name")(body))


def note_arrivals(app):
    signals.task_received.connect(lambda request, **_: note("arrived", id=request.id), weak=False)
