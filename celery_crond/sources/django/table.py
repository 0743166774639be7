"""Reads django-celery-beat's table of periodic tasks, and writes the runs back."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings as django_settings
from django.db import DataError, OperationalError, connections, router, transaction
from django.db.models import CharField, F, Q
from django.db.models.functions import Cast
from django_celery_beat.models import PeriodicTask, PeriodicTasks
from django_celery_beat.schedulers import ModelEntry

from celery_crond.errors import ConfigError
from celery_crond.schedule.solar import SOLAR_LEAD
from celery_crond.settings import Settings
from celery_crond.sources.configuration import entry_defaults
from celery_crond.sources.django.configuration import DJANGO_SOURCE, is_one_off
from celery_crond.sources.django.rows import Row, RowReader, aware
from celery_crond.sources.source import Reading, Source
from celery_crond.store.sources import SentRuns
from celery_crond.util.text import describe_error
from celery_crond.util.times import SECOND, to_datetime, to_ms

# How often a beat asks whether anything has changed.
_INTERVAL = 2 * SECOND
# A one-off that has run stays a job for this long, so that its run can be looked at and resent.
_SPENT_KEPT = timedelta(days=1)
# `DatabaseScheduler` makes this row by itself.
_CLEANUP = "celery.backend_cleanup"


class _UnreadableRow(NamedTuple):
    name: str
    enabled: bool
    cause: str


class PeriodicTaskTable(Source):
    keeps_runs = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.app, DJANGO_SOURCE, min(_INTERVAL, settings.source_interval))
        self._reader = RowReader(
            app_zone=entry_defaults(self.app).zone,
            project_zone=django_settings.TIME_ZONE or "UTC",
            has_own_zones=getattr(django_settings, "DJANGO_CELERY_BEAT_TZ_AWARE", True),
        )
        self._database = router.db_for_write(PeriodicTask)
        entries = self.app.conf.beat_schedule or {}
        self._uncopied = {name: entry for name, entry in entries.items() if is_one_off(entry)}
        # An unnamed periodic task may have another name as a job than it has as a row.
        self._declared = entries.keys() - self._uncopied.keys()
        self._spent: list[Row] = []

    def read(self, configured: Collection[str], known_version: object = None) -> Reading | None:
        # Before the rows, so that a change between the two is found by the next look.
        version = list(PeriodicTasks.objects.using(self._database).values_list("last_update"))
        if version == known_version:
            return None
        now = datetime.now(UTC)
        long_ago = _for_database(now - _SPENT_KEPT)
        is_recent = Q(date_changed__gt=long_ago) | Q(last_run_at__gt=long_ago)
        rows = _fetch(self._rows().filter(Q(enabled=True) | Q(one_off=False) | is_recent))

        entries, last_runs, switched_off = dict[str, object](), {}, []
        for row in rows:
            if isinstance(row, Row) and row.last_run_at and not row.runs_once:
                last_runs[row.name] = to_ms(aware(row.last_run_at))
            if row.name in configured and not row.enabled:
                switched_off.append(row.name)
            elif row.name not in configured and row.name not in self._declared:
                entry = self._make_entry(row, now)
                # `DatabaseScheduler` disables what it can't read, so old tables have such rows.
                if row.enabled or not isinstance(entry, ConfigError):
                    entries[row.name] = entry
        own_rows = (row for row in rows if isinstance(row, Row) and row.name in entries)
        self._spent = [row for row in own_rows if row.enabled and row.is_spent(now)]
        return Reading(entries, version, last_runs, switched_off)

    def tidy(self) -> None:
        """Does to the table what `DatabaseScheduler` does."""
        while self._spent:
            row = self._spent.pop()
            count = 0 if row.runs_once else F("total_run_count")
            self._unless_edited(row).update(enabled=False, total_run_count=count)
        for name in list(self._uncopied):
            self._copy_to_row(name, self._uncopied[name])
            del self._uncopied[name]

    def record_runs(self, runs: Sequence[SentRuns]) -> bool:
        by_job = {sent.job: sent for sent in runs}
        rows = [row for row in _fetch(self._rows().filter(name__in=by_job)) if isinstance(row, Row)]
        connection = connections[self._database]
        if connection.vendor == "sqlite":
            # SQLite fails the admin's transaction if a writer is waiting for it to end.
            connection.cursor().execute("PRAGMA busy_timeout = 0")
        try:
            with transaction.atomic(using=self._database):
                self._update(rows, by_job)
        except OperationalError as error:
            if "database is locked" not in str(error):
                raise
            return False
        return True

    def find_rows_that_matter(self, configured: Collection[str]) -> tuple[list[str], list[str]]:
        """The enabled rows that are jobs of their own, and the disabled ones of configured jobs."""
        tables = connections[self._database].introspection.table_names(include_views=True)
        if "django_celery_beat_periodictask" not in tables:
            return [], []
        own, switched_off = [], []
        for name, enabled in self._rows().values_list("name", "enabled"):
            is_declared = name in configured or name in self._declared
            if enabled and not is_declared and name != _CLEANUP:
                own.append(name)
            elif is_declared and not enabled:
                switched_off.append(name)
        return own, switched_off

    def _rows(self) -> Any:
        """Never from a replica, which may be behind what was written back."""
        return PeriodicTask.objects.using(self._database).order_by("id")

    def _copy_to_row(self, name: str, entry: Mapping[str, Any]) -> None:
        row = self._rows().filter(name=name)
        with transaction.atomic(using=self._database):
            enabled, date_changed = row.values_list("enabled", "date_changed").first() or (
                True,
                None,
            )
            if enabled:
                ModelEntry.from_entry(name, app=self.app, **entry)
            if date_changed:
                row.update(date_changed=date_changed)  # A restart must not put its run off.

    def _unless_edited(self, row: Row) -> Any:
        return self._rows().filter(id=row.id, date_changed=row.date_changed)

    def _make_entry(self, row: Row | _UnreadableRow, now: datetime) -> object:
        if isinstance(row, _UnreadableRow):
            return ConfigError(row.cause)
        try:
            return self._reader.make_entry(row, now)
        except ConfigError as error:
            return error

    def _update(self, rows: Sequence[Row], runs: dict[str, SentRuns]) -> None:
        """With `update`, as `save` would count as an edit. Each row only moves forward in time."""
        ids, has_disabled_any = defaultdict(list), False
        for row in rows:
            _, slot, number = runs[row.name]
            at = _for_database(to_datetime(slot + SOLAR_LEAD if row.solar__event else slot))
            if not row.runs_once:
                ids[at, number].append(row.id)
            elif self._was_waiting_for(row, slot):
                # With a count above 0, `DatabaseScheduler` would never run the row again.
                spent = {"enabled": False, "total_run_count": 0, "last_run_at": at}
                has_disabled_any |= bool(_behind(self._unless_edited(row), at).update(**spent))
            else:
                ids[at, 0].append(row.id)
        for (at, number), some_ids in ids.items():
            _behind(self._rows().filter(id__in=some_ids), at).update(
                last_run_at=at, total_run_count=F("total_run_count") + number
            )
        if has_disabled_any:
            PeriodicTasks.update_changed()

    def _was_waiting_for(self, row: Row, slot: int) -> bool:
        """If not, it has been given a later time since, perhaps by its own task."""
        with suppress(Exception):  # It has been broken since, which the next reading reports.
            return self._reader.find_one_off_time(row) <= slot
        return False


def _fetch(rows: Any) -> list[Row | _UnreadableRow]:
    """One value that the driver can't read fails a whole query, so that is halved to find it."""
    # As text, because the field raises for a zone that it does not know.
    with_zones = rows.annotate(crontab_zone=Cast("crontab__timezone", CharField()))
    try:
        return [Row(*values) for values in with_zones.values_list(*Row._fields)]
    except (ValueError, ArithmeticError, DataError) as error:
        cause = f"a value of its row can't be read: {describe_error(error)}"
    found = list(rows.values_list("id", "name", "enabled"))
    if len(found) < 2:
        return [_UnreadableRow(name, enabled, cause) for _, name, enabled in found]
    middle, _, _ = found[len(found) // 2]
    return _fetch(rows.filter(id__lt=middle)) + _fetch(rows.filter(id__gte=middle))


def _behind(rows: Any, time: datetime) -> Any:
    return rows.filter(Q(last_run_at=None) | Q(last_run_at__lt=time))


def _for_database(time: datetime) -> datetime:
    return time if django_settings.USE_TZ else time.replace(tzinfo=None)
