"""A WSGI application that holds a lock for as many seconds as its query says."""

import sys
from importlib import import_module

from celery_crond import hold_lock
from tests.support.tasks import work

app = import_module("app").app  # The one that `Fleet.configure` wrote.

with hold_lock("at start", app=app):  # In the master, which then forks in C.
    pass


def application(environ, start_response):
    with hold_lock("one", lease=2, app=app):
        work("hold_gil", float(environ["QUERY_STRING"]), executable=sys.executable)
    start_response("200 OK", [])
    return [b"done"]
