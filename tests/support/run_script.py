"""The process of `Fleet.script`: it loads the fleet's app, and calls one function."""

import json
import pkgutil
import sys
from importlib import import_module

if __name__ == "__main__":
    import_module("app")  # This makes it Celery's current app.
    function, arguments = sys.argv[1:]
    pkgutil.resolve_name(function)(**json.loads(arguments))
