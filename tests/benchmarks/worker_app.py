"""A set-up for the app whose worker is measured."""

import logging

from celery_crond import locked


def do_nothing(name):
    pass


def add_empty_tasks(app):
    # The tests' own log of events would cost more than the runs.
    logging.getLogger("celery_crond").setLevel(logging.WARNING)
    app.task(name="empty")(do_nothing)
    app.task(name="locked")(locked(by="name")(do_nothing))
