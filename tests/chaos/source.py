"""The function source of a fault run. It fails, or hangs, while a file of that name exists."""

import os
from pathlib import Path

from tests.support.waiting import wait_for

from .jobs import JOBS_OF_OTHER_ORIGINS, entries_of

FAILS, HANGS = "source-fails", "source-hangs"
# In seconds.
INTERVAL = 1


def read_entries():
    folder = Path(os.environ["FLEET"])
    if (folder / FAILS).exists():
        raise ConnectionError("the table is away")
    wait_for(lambda: not (folder / HANGS).exists(), "the source to go on")
    return entries_of(JOBS_OF_OTHER_ORIGINS, "source")
