"""django-celery-beat's table of periodic tasks, as a source."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta

from django.conf import settings as django_settings
from django.db import connections
from django.db.models import Q
from django_celery_beat.models import PeriodicTasks

from celery_crond.errors import ConfigError
from celery_crond.settings import Settings
from celery_crond.sources.configuration import CLEANUP_JOB, entry_defaults
from celery_crond.sources.django import writing
from celery_crond.sources.django.configuration import DJANGO_SOURCE, is_one_off
from celery_crond.sources.django.queries import (
    UnreadableRow,
    all_rows,
    fetch,
    find_database,
    for_database,
)
from celery_crond.sources.django.rows import Row, RowReader
from celery_crond.sources.source import Reading, Source
from celery_crond.store.sources import SentRuns
from celery_crond.util.times import SECOND, assume_utc, to_ms

# How often a beat asks whether anything has changed.
_INTERVAL = 2 * SECOND
# A one-off that has run stays a job for this long, so that its run can be looked at and resent.
_SPENT_KEPT = timedelta(days=1)


class PeriodicTaskTable(Source):
    keeps_runs = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.app, DJANGO_SOURCE, min(_INTERVAL, settings.source_interval))
        self._reader = RowReader(
            app_zone=entry_defaults(self.app).zone,
            project_zone=django_settings.TIME_ZONE or "UTC",
            has_own_zones=getattr(django_settings, "DJANGO_CELERY_BEAT_TZ_AWARE", True),
        )
        entries = self.app.conf.beat_schedule or {}
        self._uncopied = {name: entry for name, entry in entries.items() if is_one_off(entry)}
        # An unnamed periodic task may have another name as a job than it has as a row.
        self._declared = entries.keys() - self._uncopied.keys()
        self._spent: list[Row] = []
        # Both are by the row's id, as of the last reading.
        self._names: dict[int, str] = {}
        self._former_names: dict[int, str] = {}

    def read(self, configured: Collection[str], known_version: object = None) -> Reading | None:
        # Before the rows, so that a change between the two is found by the next look.
        version = list(PeriodicTasks.objects.using(find_database()).values_list("last_update"))
        if version == known_version:
            return None
        now = datetime.now(UTC)
        long_ago = for_database(now - _SPENT_KEPT)
        is_recent = Q(date_changed__gt=long_ago) | Q(last_run_at__gt=long_ago)
        found = fetch(all_rows().filter(Q(enabled=True) | Q(one_off=False) | is_recent))
        self._note_names({row.id: row.name for row in found})

        entries = {}
        for row in found:
            if row.name not in configured and row.name not in self._declared:
                entry = self._make_entry(row, now)
                # `DatabaseScheduler` disables what it can't read, so old tables have such rows.
                if row.enabled or not isinstance(entry, ConfigError):
                    entries[row.name] = entry
        rows = [row for row in found if isinstance(row, Row)]
        usable = {name: entry for name, entry in entries.items() if isinstance(entry, dict)}
        enabled = [row for row in rows if row.enabled and row.name in usable]
        self._spent = [row for row in enabled if row.is_spent(now)]
        times = {row.name: to_ms(usable[row.name]["schedule"]) for row in enabled if row.runs_once}
        return Reading(
            entries=entries,
            version=version,
            last_runs={
                row.name: to_ms(assume_utc(row.last_run_at))
                for row in rows
                if row.last_run_at and not row.runs_once
            },
            switched_off={row.name for row in found if row.name in configured and not row.enabled},
            former_names={self._names[row_id]: old for row_id, old in self._former_names.items()},
            due_one_offs={name: time for name, time in times.items() if time <= to_ms(now)},
        )

    def tidy(self) -> None:
        while self._spent:
            writing.disable_spent(self._spent.pop())
        for name in list(self._uncopied):
            writing.copy_to_row(self.app, name, self._uncopied[name])
            del self._uncopied[name]

    def record_runs(self, runs: Sequence[SentRuns]) -> bool:
        names = {sent.job for sent in runs}
        ids = dict(all_rows().filter(name__in=names).values_list("name", "id"))
        if len(ids) < len(names):  # A row may have been renamed since its run.
            known = (*self._former_names.items(), *self._names.items())
            ids = {name: row_id for row_id, name in known if name in names} | ids
        with_rows = [(ids[sent.job], sent) for sent in runs if sent.job in ids]
        return writing.record_runs(with_rows, self._reader)

    def find_rows_that_matter(self, configured: Collection[str]) -> tuple[list[str], list[str]]:
        """The enabled rows that are jobs of their own, and the disabled ones of configured jobs."""
        tables = connections[find_database()].introspection.table_names(include_views=True)
        if "django_celery_beat_periodictask" not in tables:
            return [], []
        own, switched_off = [], []
        for name, enabled in all_rows().values_list("name", "enabled"):
            is_declared = name in configured or name in self._declared
            # `DatabaseScheduler` makes the row of the clean-up by itself.
            if enabled and not is_declared and name != CLEANUP_JOB:
                own.append(name)
            elif is_declared and not enabled:
                switched_off.append(name)
        return own, switched_off

    def _note_names(self, names: dict[int, str]) -> None:
        renamed = {row_id: old for row_id, old in self._names.items() if names.get(row_id) != old}
        former = self._former_names | renamed
        self._former_names = {row_id: old for row_id, old in former.items() if row_id in names}
        self._names = names

    def _make_entry(self, row: Row | UnreadableRow, now: datetime) -> object:
        if isinstance(row, UnreadableRow):
            return ConfigError(row.cause)
        try:
            return self._reader.make_entry(row, now)
        except ConfigError as error:
            return error
