"""Looks at each source in a thread of its own, so that a slow one delays no run."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from celery_crond.errors import StoreError
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.sources.source import Source, SourceFailed
from celery_crond.sources.source_sync import Contact, SourceSync
from celery_crond.store.added import Superseded
from celery_crond.store.beat_session import BeatSession
from celery_crond.store.reading import read_overview
from celery_crond.store.sources import note_source_failed, note_source_read, take_unreported
from celery_crond.util.logs import log, logger
from celery_crond.util.patience import NoAnswer
from celery_crond.util.times import SECOND

# All of these are in seconds.
_RETRY_WAIT = 1.0
# A source's version may miss some changes, so it is read whole this often all the same.
_LONGEST_TRUST = 300.0
# A source that has not answered gets twice as long the next time, so that a slow one gets through.
_LEAST_PATIENCE, _MOST_PATIENCE = 5.0, 3600.0
_PATIENCE_AT_STOP = 5.0
_LONGEST_FIRST_SYNC = 60.0

_MOST_PROBLEMS = 20


class SourceWatcher:
    def __init__(
        self,
        settings: Settings,
        source: Source,
        session: BeatSession,
        find_configured: Callable[[], Mapping[str, Job]],
    ) -> None:
        self._source, self._store, self._beat = source, session.store, session.id
        self._find_configured = find_configured
        self._sync = SourceSync(settings, session.store, source)
        self._usual_interval = settings.source_interval / SECOND
        self._patience = self._least_patience = max(self._usual_interval, _LEAST_PATIENCE)
        self._contact: Contact | None = None
        self._version: object = None
        self._trusted_until = -math.inf
        self._problems: Sequence[str] = ()
        self._is_failing = self._is_stopped = False
        self._wake = threading.Event()
        self._first_contact_at = math.inf
        self._has_answered = False
        # Whether the store has been brought into line with it, or it has failed.
        self._has_been_tried = False

    def is_awaited(self, patience: float) -> bool:
        """Whether a beat that has just started should send nothing yet.

        It would catch up jobs that were removed or disabled while no beat ran.
        """
        longest = _LONGEST_FIRST_SYNC if self._has_answered else patience
        return not self._has_been_tried and time.monotonic() < self._first_contact_at + longest

    def note_contact(self, contact: Contact) -> None:
        """The beat has registered, perhaps with a store that has lost the source's jobs."""
        is_first, self._contact = self._contact is None, contact
        self._wake.set()
        if is_first:
            self._first_contact_at = time.monotonic()
            threading.Thread(target=self._watch, name="source", daemon=True).start()

    def stop(self) -> None:
        """Tells the source of the last runs, so that another scheduler would not repeat them."""
        was_stopped, self._is_stopped = self._is_stopped, True
        self._wake.set()
        if was_stopped or self._contact is None or not self._source.keeps_runs:
            return
        deadline = time.monotonic() + _PATIENCE_AT_STOP
        try:
            # Once for the runs that were set aside earlier, and once for those that came since.
            for _ in range(2):
                while not self._report_runs(_PATIENCE_AT_STOP) and time.monotonic() < deadline:
                    time.sleep(0.05)
        except (SourceFailed, StoreError) as error:
            self._log_failure(error)

    def _watch(self) -> None:
        while not self._is_stopped:
            self._wake.clear()
            wait = self._source.interval / SECOND
            try:
                self._look()
            except (StoreError, Superseded):  # The beat's loop reports an outage.
                wait = min(wait, _RETRY_WAIT)
            except Exception:
                self._has_been_tried = True
                extra = {"event": "tick_error"}
                logger.error("A look at a source failed", exc_info=True, extra=extra)
            self._wake.wait(wait)

    def _look(self) -> None:
        name, started = self._source.name, time.monotonic()
        try:
            self._read_and_sync()
            self._has_been_tried = True
            if self._source.keeps_runs:
                self._report_runs(self._patience)
        except SourceFailed as error:
            self._has_been_tried = True
            if isinstance(error.__cause__, NoAnswer):
                self._patience = min(self._patience * 2, _MOST_PATIENCE)
            self._log_failure(error)
            note_source_failed(self._store, name, self._beat, str(error), 2 * self._source.interval)
            return
        self._patience = max(self._least_patience, 2 * (time.monotonic() - started))
        note_source_read(self._store, name, self._beat, self._problems)
        if self._is_failing:
            self._is_failing = False
            log(logging.WARNING, "source_recovered", "The source {source} is back", source=name)

    def _read_and_sync(self) -> None:
        source, configured = self._source, self._find_configured()
        is_trusted = self._contact is self._sync.contact and time.monotonic() < self._trusted_until
        read_at = read_overview(self._store).now
        read = partial(source.read, configured, self._version if is_trusted else None)
        if (reading := source.call(self._patience, read)) is None or self._is_stopped:
            return
        assert self._contact is not None
        self._has_answered = True
        result = self._sync.apply(reading, read_at, configured, self._contact)
        self._version = reading.version
        trust = self._usual_interval if result.has_refusals else _LONGEST_TRUST
        self._trusted_until = time.monotonic() + trust
        self._note_problems(result.problems)
        source.call(self._patience, source.tidy)

    def _report_runs(self, patience: float) -> bool:
        """Returns whether the source took them all."""
        source = self._source
        return all(
            source.call(patience, partial(source.record_runs, runs))
            for runs in take_unreported(self._store, source.name)
        )

    def _note_problems(self, problems: list[str]) -> None:
        if (more := len(problems) - _MOST_PROBLEMS) > 0:
            problems = [*problems[:_MOST_PROBLEMS], f"and {more} more"]
        for problem in problems:
            if problem not in self._problems:
                template = "An entry of the source {source} does not run: {error}"
                log(logging.ERROR, "job_broken", template, source=self._source.name, error=problem)
        self._problems = problems

    def _log_failure(self, error: Exception) -> None:
        if not self._is_failing:
            self._is_failing = True
            template = "The source {source} is unavailable, and keeps its last jobs: {error}"
            fields = {"source": self._source.name, "error": str(error)}
            log(logging.WARNING, "source_unavailable", template, **fields)
