"""What an operator can see and do. Each method gives plain data that can be written as JSON."""

import builtins
import getpass
import logging
import socket
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any
from weakref import WeakKeyDictionary

from celery_crond.beat.loop import BeatLoop
from celery_crond.beat.manual import send_runs
from celery_crond.control import check, health, jobs, locks, runs
from celery_crond.control.forecast import MOST_SLOTS, Forecast, read_time, slots_of
from celery_crond.control.inventory import Inventory
from celery_crond.errors import (
    BrokerError,
    ConfigError,
    CrondError,
    LockBusy,
    ScheduleError,
    suggest,
)
from celery_crond.locks.app_context import AppContext
from celery_crond.locks.verdict import Verdict, judge
from celery_crond.preflight.local import find_local_warnings, find_unknown_tasks, log_warnings
from celery_crond.preflight.routes import route_jobs
from celery_crond.preflight.survey import survey_workers
from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import JobState, begin
from celery_crond.schedule.slots import walk
from celery_crond.schedule.spec import CatchUp, JobSpec
from celery_crond.schedule.timing import TimingKind
from celery_crond.settings import LONGEST_HISTORY, Settings
from celery_crond.sources.added import refuse_deep_nesting, write_entry
from celery_crond.sources.catalog import Catalog
from celery_crond.store import admin as edits
from celery_crond.store import locks as stored_locks
from celery_crond.store.reading import read_locks, read_overview
from celery_crond.util.logs import log
from celery_crond.util.text import printable
from celery_crond.util.times import MINUTE, SECOND, Duration, parse_duration, to_iso
from celery_crond.worker.locking.exclusive import BACKFILL

Row = dict[str, Any]
Rows = builtins.list[Row]
When = datetime | str

_LONGEST_NOTE = 1000
_ASK_PATIENCE = 30.0

_tasks_asked_for: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


class Control:
    def __init__(self, app: Any) -> None:
        self._settings = Settings(app)
        self._inventory = Inventory(self._settings)

    def list(self) -> Rows:
        return jobs.list_jobs(self._inventory)

    def show(self, name: str) -> Row:
        return jobs.show_job(self._inventory, name)

    def history(self, name: str | None = None, *, limit: int = 50) -> Rows:
        """Newest first."""
        if not 1 <= limit <= LONGEST_HISTORY:
            raise ConfigError(f"the limit must be from 1 to {LONGEST_HISTORY}")
        return runs.history(self._inventory, name, limit)

    def next(
        self,
        job_or_cron: str,
        count: int = 5,
        *,
        after: When = "now",
        timezone: str | tzinfo | None = None,
    ) -> Rows:
        return Forecast(self._inventory, job_or_cron, timezone).coming(count, after)

    def outage(
        self,
        job_or_cron: str,
        start: When,
        end: When,
        *,
        timezone: str | tzinfo | None = None,
        catch_up: CatchUp | None = None,
    ) -> Row:
        """What would be sent and skipped if no beat ran from `start` to `end`."""
        return Forecast(self._inventory, job_or_cron, timezone, catch_up=catch_up).outage(
            start, end
        )

    def locks(self) -> Rows:
        return locks.list_locks(self._inventory)

    def hosts(self) -> Row:
        return locks.list_hosts(self._inventory)

    def check(self, app_path: str | None = None) -> Row:
        """With `app_path`, as for `celery -A`, the second load is in a new process."""
        return check.check(self._inventory, app_path)

    def health(
        self,
        *,
        jobs: bool = False,
        local: bool = False,
        within: Duration = 10,
        overdue: Duration = 60,
        skips: int = 5,
    ) -> Row:
        found = health.check_beats(self._inventory, parse_duration(within, "within"), local=local)
        if jobs:
            found += health.check_jobs(self._inventory, parse_duration(overdue, "overdue"), skips)
        return {"ok": not found, "problems": found}

    def metrics(self) -> str:
        """In Prometheus's text format."""
        registry = self._registry(survives_outage=False)
        from prometheus_client import generate_latest

        return generate_latest(registry).decode()

    def pause(self, name: str, note: str = "") -> bool:
        """Returns False if it was paused already; the note is replaced."""
        return not self._set_pause(name, note, resume=False)

    def resume(self, name: str, note: str = "") -> bool:
        """Returns False if it was not paused. The job starts from now."""
        return self._set_pause(name, note, resume=True)

    def trigger(self, name: str) -> Row:
        job, now = self._inventory.find_defined(name)[0], self._now()
        store, slot = self._inventory.store, now - now % SECOND
        (ticket,) = send_runs(self._settings, store, job, [slot], "trigger")
        return {"job": name, "slot": to_iso(slot, job.zone), "id": ticket.id}

    def backfill(
        self,
        name: str,
        start: When,
        end: When,
        *,
        dry_run: bool = False,
        progress: Callable[[int, int], object] | None = None,
    ) -> Rows:
        """Runs each slot from `start` to `end`, both included, that is not in the future."""
        (job, known), now = self._inventory.find_defined(name), self._now()
        first = read_time(start, "the start", job.zone, now)
        last = read_time(end, "the end", job.zone, now, is_end=True)
        if last < first:
            raise ConfigError("the range ends before it starts")
        source, last = slots_of(job, known, now), min(last, now)
        if source.count(first - 1, last, MOST_SLOTS + 1) > MOST_SLOTS:
            raise ConfigError(f"{name!r} has more than {MOST_SLOTS} slots in that range")
        slots = [*walk(source, first - 1, last)]
        if dry_run:
            return [{"job": name, "slot": to_iso(slot, job.zone), "id": None} for slot in slots]
        sent: Rows = []
        try:
            for ticket in send_runs(self._settings, self._inventory.store, job, slots, BACKFILL):
                sent.append({"job": name, "slot": to_iso(ticket.slot, job.zone), "id": ticket.id})
                if progress:
                    progress(len(sent), len(slots))
        except CrondError as error:
            reached = f"the last is {sent[-1]['slot']}" if sent else "none"
            raise type(error)(f"{error} ({len(sent)} of {len(slots)} sent: {reached})") from None
        return sent

    def unlock(self, name: str, *, force: bool = False) -> Row:
        """Frees a lock whose holder is dead. With `force`, any: a live holder is then stopped."""
        store, probe = locks.lock_store(self._inventory), AppContext.of(self._settings.app).probe
        if (value := stored_locks.read_holder(store, name)) is None:
            held = [lock.name for lock in read_locks(store)]
            raise CrondError(f"no one holds the lock {name!r:.200}{suggest(name[:200], held)}")
        judgement = judge(value, probe, store)
        fields = {"lock": name, **judgement.fields()}
        if judgement.verdict is not Verdict.DEAD and not force:
            message = f"the lock {name!r} is held by {judgement}; only --force releases it"
            raise LockBusy(message, fields)
        if not stored_locks.release(store, name, value, evict=True):
            raise CrondError(f"the lock {name!r} changed hands just now, and was left alone")
        log(logging.WARNING, "lock_released", "Released the lock {lock} ({reason})", **fields)
        return fields

    def tick(self) -> int:
        """One pass of a beat. Returns the number of runs that it sent."""
        loop = BeatLoop(self._settings, self._inventory.catalog.checked().jobs, 1.0)
        try:
            loop.run_once(_ASK_PATIENCE)
        finally:
            loop.stop()
        return loop.sent

    def add(self, name: str, spec: JobSpec | Mapping[str, Any]) -> None:
        """Adds or replaces a job. It keeps its place if its timing is the same."""
        self.add_many({name: spec})

    def add_many(self, specs: Mapping[str, JobSpec | Mapping[str, Any]]) -> None:
        """If any entry is refused, none is added. What may be wrong is logged as a warning."""
        inventory, batch, prepared = self._inventory, Catalog(), []
        configured, defaults = inventory.catalog, inventory.defaults
        store, key, now = inventory.store, self._settings.signing_key, self._now()
        for name, spec in specs.items():
            twin = configured.find_twin(name) if isinstance(name, str) else None
            try:
                refuse_deep_nesting(spec)
                if job := batch.add(name, spec, defaults):
                    if twin:
                        raise ConfigError(f"the configuration declares {twin!r}")
                    entry = write_entry(job, spec, store.namespace, key)
                    prepared.append((job, entry, _first_state(job, now)))
            except ConfigError as error:
                batch.problems.append(printable(f"{name!r}: {error}"))
        batch.checked()
        if refused := edits.add_jobs(store, prepared):
            raise ScheduleError([printable(_explain_refusal(*names)) for names in refused])
        _log_job_warnings(self._settings.app, batch.jobs.values())

    def remove(self, name: str) -> bool:
        """Removes a job that was added at run time. Returns False if there is none."""
        is_removed = edits.remove_job(self._inventory.store, name)
        if not is_removed and name in self._inventory.catalog.jobs:
            raise ConfigError(
                f"{name!r} is declared by the configuration; remove it there, or pause it"
            )
        return is_removed

    def _now(self) -> int:
        return read_overview(self._inventory.store).now

    def _set_pause(self, name: str, note: str, *, resume: bool) -> bool:
        if len(note) > _LONGEST_NOTE:
            raise ConfigError(f"a note has at most {_LONGEST_NOTE} characters")
        self._inventory.find(name)
        by = socket.gethostname()
        with suppress(KeyError, OSError):  # A container's user may have no name.
            by = f"{getpass.getuser()}@{by}"
        was_paused = edits.set_pause(self._inventory.store, name, note, by, resume=resume)
        verb = "resumed" if resume else "paused"
        log(logging.INFO, f"job_{verb}", f"{{job}} is {verb}: {{note}}", job=name, note=note, by=by)
        return was_paused

    def _registry(self, *, survives_outage: bool) -> Any:
        try:
            from celery_crond.control.metrics import make_registry
        except ModuleNotFoundError:
            raise ConfigError("metrics need prometheus-client, the `metrics` extra") from None
        return make_registry(self._inventory, survives_outage=survives_outage)


def _log_job_warnings(app: Any, jobs: Collection[Job]) -> None:
    warnings = find_local_warnings(app, jobs) + route_jobs(app, jobs).failures
    # Asking the workers takes a second, so it is done once for each task that the app lacks.
    asked_for = _tasks_asked_for.setdefault(app, set())
    if foreign := [job for job in jobs if job.task not in app.tasks and job.task not in asked_for]:
        asked_for.update(job.task for job in foreign)
        workers = []
        with suppress(BrokerError):
            workers = survey_workers(app)
        warnings += find_unknown_tasks(app, foreign, workers)
    log_warnings(warnings)


def _first_state(job: Job, now: int) -> JobState:
    if job.timing.kind == TimingKind.ONCE:
        # "Now" is in the past by the time it gets here.
        if int(job.timing.rule) < now - MINUTE:
            raise ConfigError("its time is more than a minute in the past")
        return begin(job, min(now, int(job.timing.rule) - 1))
    return begin(job, min(now, job.last_run_at or now))


def _explain_refusal(name: str, other: str) -> str:
    if name == other:
        return f"{name!r}: a running beat's configuration declares it"
    return f"{name!r}: the name is that of {other!r}, but for letter case"
