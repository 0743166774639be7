"""Runs functions for a test, in a process that has the project loaded. Each line is JSON."""

import json
import pkgutil
import sys
import traceback

import django
from django.db import connections

from tests.sources.site.celery import app

if __name__ == "__main__":
    django.setup()
    app.set_default()
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        path, args, kwargs = json.loads(line)
        try:
            reply = {"result": pkgutil.resolve_name(path)(*args, **kwargs)}
        except Exception:
            reply = {"error": traceback.format_exc()}
        connections.close_all()
        print(json.dumps(reply, default=str), file=replies, flush=True)
