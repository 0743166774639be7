"""The scheduler that `celery beat -S` loads."""

import logging
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from types import FrameType, MappingProxyType
from typing import Any, NamedTuple

import celery.beat
import click
from celery import signals
from celery.schedules import BaseSchedule, maybe_schedule

from celery_crond.adapters.beat_signals import find_beats_sigterm_handler
from celery_crond.adapters.sending import is_stock
from celery_crond.beat.loop import BeatLoop
from celery_crond.beat.sentry import describe_for_sentry, is_sentry_loaded
from celery_crond.beat.worker_watch import watch_workers
from celery_crond.errors import ConfigError, StoreError, StoreFormatError
from celery_crond.preflight.job_warning import log_warnings
from celery_crond.preflight.local import find_local_warnings
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.sources.catalog import Catalog, describe_twin
from celery_crond.sources.configuration import entry_defaults, load_entries
from celery_crond.sources.crontab_watch import CrontabWatcher, LoadedCrontabs
from celery_crond.sources.crontab_zone import ZoneCheck
from celery_crond.sources.django.ignored_rows import find_ignored_rows
from celery_crond.store.beat_session import NotRegistered
from celery_crond.util.logs import log, logger
from celery_crond.util.text import printable

# How many seconds a beat may take to finish its batch after SIGTERM.
_BATCH_PATIENCE = 1.0


class _Applied(NamedTuple):
    """The job that is going through `apply_entry`, and what its send gave."""

    job: Job
    result: Any = None
    error: Exception | None = None


class Scheduler(celery.beat.Scheduler):  # type: ignore[misc]
    """The scheduler for `celery beat`. Run as many beats as you like, on any machines.

    Each slot is sent by one of them, and slots that none could send are caught up from
    checkpoints in Redis. There is no leader. Outages of Redis and the broker are ridden out.

    It reads `beat_schedule`, the crontab files and the sources in the settings, and the jobs that
    `Control` has stored. Celery makes the instance. If the configuration has a broken entry, the
    `celery` command exits with one message, and any other program gets a `ScheduleError`.

    Example:
        celery -A shop beat -S celery_crond.Scheduler
    """

    def __init__(self, app: Any, *args: Any, **kwargs: Any) -> None:
        self._loop: BeatLoop | None = None
        self._extra_entries: dict[str, Any] = {}
        self._extra_jobs: dict[str, Job] = {}
        # The name of each job, by that name in lower case. It is filled when a job is first added.
        self._spellings: dict[str, str] = {}
        self._crontabs: CrontabWatcher | None = None
        # What of those the loop has.
        self._loaded: LoadedCrontabs | None = None
        self._is_ticking = False
        self._applied: _Applied | None = None
        super().__init__(app, *args, **kwargs)

    def setup_schedule(self) -> None:
        """Read and check the schedule, and register with the store if that can be reached."""
        try:
            self._load({**self.data, **self._extra_entries})
        except (ConfigError, StoreFormatError) as error:
            if click.get_current_context(silent=True) is None:
                raise
            # Under the `celery` command: one message, not two tracebacks.
            logger.critical("celery-crond: %s", error, extra={"event": "start_refused"})
            raise SystemExit(1) from None
        self._finish_batch_on_sigterm()

    def tick(self, *args: Any, **kwargs: Any) -> float:
        """Send what is due, for up to about a second. Return the seconds until the next call."""
        if self._loop is None:
            self.setup_schedule()
        assert self._loop is not None
        loop = self._loop
        self._follow_crontabs(loop)
        is_watched = not is_stock(self.apply_entry, celery.beat)
        loop.publisher.through = self._through_apply_entry if is_watched else None
        self._is_ticking = True
        try:
            wait = loop.tick()
        finally:
            self._is_ticking = False
            was_stopping, loop.is_stopping = loop.is_stopping, False
        if was_stopping:
            raise SystemExit
        return min(wait, float(self.max_interval))

    def close(self) -> None:
        """Tell the other beats that this one has stopped, and close the broker's connection."""
        if self._loop is None:
            return
        if self._is_ticking:
            # A signal handler calls this in the middle of a call to Redis. Beat calls it again.
            self._loop.is_stopping = True
            return
        self._loop.stop()
        if self._crontabs:
            self._crontabs.stop()

    def add(self, **entry: Any) -> Any:
        """Add an entry, which has a `name`, to this beat alone. It takes effect at the next tick.

        Raises `ScheduleError` if it is broken. `Control.add` stores a job for all beats.
        """
        (job,) = self._add_entries({entry["name"]: entry})
        return self._entry(job, job.args, job.kwargs, job.options)

    def update_from_dict(self, entries: Mapping[str, Any]) -> None:
        """Add entries by name, as `add` does. If one is refused, none is added."""
        self._add_entries(entries)

    @property
    def schedule(self) -> Mapping[str, Any]:
        """The configured jobs as Celery's entries, to be read only."""
        entries = {
            job.name: self._entry(job, job.args, job.kwargs, job.options) for job in self._jobs()
        }
        return MappingProxyType(entries)

    @property
    def info(self) -> str:
        """The scheduler's line in beat's banner."""
        return "    . store -> Redis, shared with the other beats"

    def apply_async(self, entry: Any, producer: Any = None, advance: bool = True, **_: Any) -> Any:
        """Send an entry's message. `apply_entry` calls this; it moves no checkpoint."""
        if self._loop is None or self._applied is None:
            return super().apply_async(entry, producer, advance=False)
        job, publisher = self._applied.job, self._loop.publisher
        try:
            result = publisher.apply(job, entry.args, entry.kwargs, entry.options, producer)
        except Exception as error:
            # `apply_entry` would only log it.
            self._applied = _Applied(job, error=error)
            return None
        self._applied = _Applied(job, result)
        return result

    def _jobs(self) -> list[Job]:
        if self._loop is None:
            return []
        return list({**self._loop.roster.jobs, **self._extra_jobs}.values())

    def _follow_crontabs(self, loop: BeatLoop) -> None:
        assert self._crontabs and self._loaded
        before, self._loaded = self._loaded, self._crontabs.loaded
        if self._loaded.catalog is not before.catalog:
            jobs, self._spellings = self._loaded.catalog.jobs, {}
            loop.replace_jobs({**jobs, **self._extra_jobs})
            known = {line.version for line in before.lines}
            new_jobs = (
                job
                for job in jobs.values()
                if job.crontab_line and job.crontab_line.version not in known
            )
            log_warnings(find_local_warnings(self.app, new_jobs))
        if self._loaded.refusal != before.refusal:
            loop.report_refusal(self._loaded.refusal)

    def _finish_batch_on_sigterm(self) -> None:
        """Beat's handler exits on the spot, which loses nothing but leaves runs to send again."""
        exit_now, main_thread = find_beats_sigterm_handler(), threading.get_ident()
        if exit_now is None:
            return

        def insist() -> None:
            if self._is_ticking:
                signal.pthread_kill(main_thread, signal.SIGTERM)

        def on_sigterm(number: int, frame: FrameType | None) -> None:
            assert self._loop is not None
            if self._is_ticking and not self._loop.is_stopping:
                self._loop.is_stopping = True
                again = threading.Timer(_BATCH_PATIENCE, insist)
                again.daemon = True
                again.start()
            else:
                exit_now(number, frame)

        with suppress(ValueError):  # Not the main thread.
            signal.signal(signal.SIGTERM, on_sigterm)

    def _through_apply_entry(
        self, job: Job, args: Any, kwargs: Any, options: dict[str, Any], producer: Any
    ) -> Any:
        """Sentry's beat monitors, and subclasses, hook `apply_entry`."""
        entry = self._entry(job, args, kwargs, options)
        if is_sentry_loaded():
            entry.schedule = describe_for_sentry(job, self.app)
        self._applied = _Applied(job)
        try:
            self.apply_entry(entry, producer=producer)
            _, result, error = self._applied
        finally:
            self._applied = None
        if error:
            raise error
        return result

    def _entry(self, job: Job, args: Any, kwargs: Any, options: Mapping[str, Any]) -> Any:
        entry = self.Entry(job.name, job.task, self.app.now(), args=args, app=self.app)
        entry.kwargs, entry.options, entry.schedule = kwargs, options, job.schedule
        if isinstance(job.schedule, int | float | timedelta | BaseSchedule):
            entry.schedule = maybe_schedule(job.schedule, app=self.app)
        return entry

    def _add_entries(self, entries: Mapping[str, Any]) -> list[Job]:
        """They take effect at the next tick. If any is refused, none is added."""
        if self._loop is None:
            self._load(self._extra_entries)
        assert self._loop is not None
        roster, batch = self._loop.roster, Catalog()
        self._spellings = self._spellings or {name.casefold(): name for name in roster.jobs}
        batch.add_all(entries, entry_defaults(self.app))
        for name in batch.jobs:
            if (twin := self._spellings.get(name.casefold(), name)) != name:
                batch.problems.append(printable(f"{name!r}: {describe_twin(twin)}"))
        jobs = list(batch.checked().jobs.values())
        log_warnings(find_local_warnings(self.app, jobs))
        self._extra_entries.update(entries)
        for job in jobs:
            self._extra_jobs[job.name], self._spellings[job.name.casefold()] = job, job.name
            roster.add(job)
        return jobs

    def _load(self, extra_entries: dict[str, Any]) -> None:
        settings = Settings(self.app)
        configured = load_entries(settings, extra_entries)
        crontabs = CrontabWatcher(settings, configured, ZoneCheck.for_scheduling(self.app))
        catalog = crontabs.loaded.catalog.checked()
        ignored_rows = find_ignored_rows(settings, catalog.jobs)
        if ignored_rows.error:
            raise ConfigError(ignored_rows.error)
        self._extra_entries, self._extra_jobs, self._spellings = extra_entries, {}, {}
        notices = [*catalog.notices, settings.address().notice, ignored_rows.notice]
        for notice in filter(None, notices):
            log(logging.WARNING, "schedule_notice", "{notice}", notice=notice)
        log_warnings(find_local_warnings(self.app, catalog.jobs.values()))
        if self._loop is None:
            self._loop = BeatLoop(settings, dict(catalog.jobs), self.max_interval)
        else:
            self._loop.replace_jobs(dict(catalog.jobs))
        if self._crontabs:
            self._crontabs.stop()
        self._crontabs, self._loaded = crontabs, crontabs.loaded
        crontabs.start("beat")
        try:
            self._loop.register()
        except StoreFormatError:
            raise
        except (StoreError, NotRegistered):
            pass  # Each tick tries again, and reports it.
        template = "Scheduling {jobs} configured job(s) in the namespace {namespace}"
        namespace = self._loop.session.store.namespace
        log(logging.INFO, "beat_started", template, jobs=len(catalog.jobs), namespace=namespace)


def _on_beat_init(sender: Any, **_: Any) -> None:
    scheduler = sender.scheduler
    if isinstance(scheduler, Scheduler) and (loop := scheduler._loop):
        used_queues = loop.publisher.broker.used_queues
        watch_workers(scheduler.app, loop.session.store, scheduler._jobs(), used_queues)


signals.beat_init.connect(_on_beat_init)
