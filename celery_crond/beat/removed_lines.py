"""Ends the crontab lines that an edit has removed, or has commented out."""

import logging
from collections.abc import Collection, Iterable
from itertools import islice

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store.admin import drop_runs
from celery_crond.store.crontabs import withdraw_lines
from celery_crond.store.reading import read_open_keys
from celery_crond.store.store import Store
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND

# A line that is back within this time, as after a slow save, misses nothing.
GRACE = 10 * SECOND
_AT_A_TIME = 100


class RemovedLines:
    def __init__(self, store: Store) -> None:
        self._store = store
        # By the store's clock, oldest first.
        self._removed_at: dict[str, int] = {}

    def note_edit(self, before: Iterable[str], after: Collection[str], now: int) -> None:
        """`before` and `after` are the names of this beat's lines."""
        self._removed_at = {name: at for name, at in self._removed_at.items() if name not in after}
        self._removed_at |= {name: now for name in before if name not in after}

    def end_some(self, now: int) -> bool:
        """Returns whether more may be left. A line that another beat has is for that one to end."""
        oldest = islice(self._removed_at.items(), _AT_A_TIME)
        if not (names := [name for name, at in oldest if now - at >= GRACE]):
            return False
        for name in withdraw_lines(self._store, names):
            keys = read_open_keys(self._store, name)
            dropped = drop_runs(self._store, name, keys, Ending(Outcome.SKIPPED, Reason.REMOVED))
            template = "{job} is in no crontab any more; {dropped} waiting run(s) are dropped"
            log(logging.INFO, "line_removed", template, job=name, dropped=dropped)
        for name in names:
            del self._removed_at[name]
        return True
