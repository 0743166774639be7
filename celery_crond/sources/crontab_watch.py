"""Reads crontab files again when they change, and keeps the last good version of each."""

import logging
import os
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from celery_crond.schedule.crontab.identity import CrontabLine
from celery_crond.schedule.job import list_crontab_lines
from celery_crond.settings import Settings
from celery_crond.sources.catalog import Catalog
from celery_crond.sources.configuration import entry_defaults
from celery_crond.sources.crontab_files import CrontabFile, read_crontab_files, stat_crontab_files
from celery_crond.sources.crontab_jobs import with_crontabs
from celery_crond.sources.crontab_zone import ZoneCheck
from celery_crond.util.logs import log, logger
from celery_crond.util.text import printable, redact

# In seconds. Files are read once they have stood still for `SETTLE`, so not during a save.
LOOK_INTERVAL, SETTLE = 0.5, 0.9
_MOST_LOGGED = 20
_LONGEST_REFUSAL = 500

_reload_requests = 0


def request_reload() -> None:
    """Has this process read its files again, even if they look unchanged. Safe in a handler."""
    global _reload_requests
    _reload_requests += 1


class LoadedCrontabs(NamedTuple):
    """It is replaced as a whole, so any thread may read it."""

    # With the configuration's other jobs.
    catalog: Catalog
    # Why files on disk are not those that are in use.
    refusals: tuple[str, ...] = ()

    @property
    def lines(self) -> list[CrontabLine]:
        return list_crontab_lines(self.catalog.jobs.values())

    @property
    def refusal(self) -> str | None:
        """The first, for the store."""
        return redact(self.refusals[0])[:_LONGEST_REFUSAL] if self.refusals else None


class CrontabWatcher:
    def __init__(self, settings: Settings, configured: Catalog, zone_check: ZoneCheck) -> None:
        self._settings, self._configured, self._zone_check = settings, configured, zone_check
        # Taken before the files are read, so that no change can fall between the two.
        self._marks_read = self._marks_seen = self._take_marks()
        self._seen_since = 0.0
        self._files = read_crontab_files(settings)
        # A forked process has none of its parent's threads.
        self._watching_pid = 0
        self._stopped = threading.Event()
        self.loaded = LoadedCrontabs(self._build(self._files))

    def start(self, role: str | None) -> None:
        """Watches in a thread, as a disk may hang. `role` is for the log; with None it is quiet."""
        if self._settings.has_crontabs and self._watching_pid != os.getpid():
            self._watching_pid, self._stopped = os.getpid(), threading.Event()
            threading.Thread(target=self._watch, args=(role,), name="crontabs", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def has_unread_change(self) -> bool:
        return self._take_marks() != self._marks_read

    def look(self, now: float) -> None:
        """Reads the files if they have changed, and have since stood still. `now` is in seconds."""
        marks = self._take_marks()
        if marks != self._marks_seen:
            self._marks_seen, self._seen_since = marks, now
        elif marks != self._marks_read and now - self._seen_since >= SETTLE:
            files = read_crontab_files(self._settings)
            if self._take_marks() == marks:
                self._adopt(files)
                self._marks_read = marks

    def _watch(self, role: str | None) -> None:
        while not self._stopped.wait(LOOK_INTERVAL):
            before = self.loaded
            try:
                self.look(time.monotonic())
            except Exception:
                self._marks_read = self._marks_seen  # Once is enough, until the next edit.
                logger.exception("The crontabs can't be read", extra={"event": "crontab_refused"})
            if role and self.loaded is not before:
                _log_change(role, before, self.loaded)

    def _take_marks(self) -> list[object]:
        return [_reload_requests, *stat_crontab_files(self._settings)]

    def _build(self, files: Sequence[CrontabFile]) -> Catalog:
        defaults = entry_defaults(self._settings.app)
        return with_crontabs(self._configured, files, defaults, self._zone_check)

    def _adopt(self, on_disk: Sequence[CrontabFile]) -> None:
        """One broken file holds up no other."""
        in_use = {file.path: file for file in self._files}
        catalog, files, refusals = self._build(on_disk), [], []
        for file in on_disk:
            causes = _find_cut(file, in_use.get(file.path)) or _problems_of(file, catalog)
            refusals += causes
            # If it is a folder that can't be listed, that goes for all of its files.
            last_good = [old for old in self._files if file.path in (old.path, old.root)]
            files += last_good if causes else [file]
        if refusals:
            catalog = self._build(files)
        if set(catalog.problems) - set(self.loaded.catalog.problems):
            # Such as a name that a new file and the last good version of another both have.
            files, refusals = self._files, [*refusals, *catalog.problems]
        if files == self._files:
            catalog = self.loaded.catalog
        self._files = files
        self.loaded = LoadedCrontabs(catalog, tuple(dict.fromkeys(refusals)))


def _find_cut(file: CrontabFile, before: CrontabFile | None) -> list[str]:
    """What is left of a command that was cut short may well run, and do harm."""
    if file.error or before is None or not before.text.strip():
        return []
    if not file.text.strip():
        cause = "it is empty, as in the middle of a save; to remove all jobs, leave a comment in it"
    elif before.text.endswith("\n") and not file.text.rstrip(" \t").endswith("\n"):
        cause = "it ends in the middle of a line, as if half written; end it with a newline"
    else:
        return []
    return [printable(f"{file.path}: {cause}")]


def _problems_of(file: CrontabFile, catalog: Catalog) -> list[str]:
    prefix = printable(f"{file.path}:")
    return [problem for problem in catalog.problems if problem.startswith(prefix)]


def _log_change(role: str, before: LoadedCrontabs, after: LoadedCrontabs) -> None:
    if after.refusals != before.refusals:
        for refusal in after.refusals[:_MOST_LOGGED]:
            template = "This {role} keeps the last good version of a crontab: {error}"
            log(logging.ERROR, "crontab_refused", template, role=role, error=refusal)
    if after.catalog is before.catalog and (after.refusals or not before.refusals):
        return
    old, new = ({(line.name, line.version) for line in each.lines} for each in (before, after))
    template = "This {role} has reloaded its crontabs: {jobs} line(s), {changed} new or edited"
    log(
        logging.INFO, "crontab_reloaded", template, role=role, jobs=len(new), changed=len(new - old)
    )
    known_notices = set(before.catalog.notices)
    for notice in after.catalog.notices:
        if notice not in known_notices:
            log(logging.WARNING, "schedule_notice", "{notice}", notice=notice)
