"""Functions for `crond_sources`."""

import json
import os
import time
from pathlib import Path


def from_file():
    """The test says in a file what to return, or what to do instead."""
    path = Path(os.environ["FLEET"], "table.json")
    while (table := json.loads(path.read_text())) == "hang":
        time.sleep(0.05)
    if table == "fail":
        raise ConnectionError("postgres://shop:hunter2@db is down")
    if table == "exit":
        raise SystemExit(3)
    return table


def renamed():
    return from_file()


def slowly():
    time.sleep(0.5)
    return from_file()
