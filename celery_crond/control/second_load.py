"""Loads an app's schedule in a new process, where the time, the pid and the hash seed differ."""

import json
import os
import subprocess
import sys

from celery.app.utils import find_app

from celery_crond.control.inventory import Inventory
from celery_crond.errors import ConfigError
from celery_crond.settings import Settings
from celery_crond.sources.catalog import Catalog
from celery_crond.util.text import redact

_PATIENCE = 120
_MARK = "celery-crond timings: "


def timings_of(catalog: Catalog) -> dict[str, str]:
    return {name: job.timing.text for name, job in catalog.jobs.items()}


def load_in_new_process(app_path: str) -> dict[str, str]:
    try:
        child = subprocess.run(
            [sys.executable, "-m", __name__, app_path],
            env={**os.environ, "PYTHONHASHSEED": "random"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise ConfigError(f"the app did not load a second time in {_PATIENCE} s") from None
    # The app may print too.
    _, mark, rest = child.stdout.rpartition(_MARK)
    if not mark:
        cause = child.stderr.strip().rpartition("\n")[2]
        raise ConfigError(f"the app did not load a second time: {redact(cause)}")
    return dict(json.loads(rest.partition("\n")[0]))


if __name__ == "__main__":
    print(_MARK + json.dumps(timings_of(Inventory(Settings(find_app(sys.argv[1]))).catalog)))
