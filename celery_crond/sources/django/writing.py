"""Does to the table what `DatabaseScheduler` does, by `update`, as `save` counts as an edit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db import OperationalError, connections, transaction
from django.db.models import F, Q
from django_celery_beat.models import PeriodicTasks
from django_celery_beat.schedulers import ModelEntry

from celery_crond.schedule.solar import SOLAR_LEAD
from celery_crond.sources.django.queries import all_rows, fetch, find_database, for_database
from celery_crond.sources.django.rows import Row, RowReader
from celery_crond.store.sources import SentRuns
from celery_crond.util.times import to_datetime


def record_runs(runs: Sequence[tuple[int, SentRuns]], reader: RowReader) -> bool:
    """Each comes with its row's id. Returns False if SQLite is busy."""
    found = fetch(all_rows().filter(id__in=[row_id for row_id, _ in runs]))
    rows = {row.id: row for row in found if isinstance(row, Row)}
    connection = connections[find_database()]
    if connection.vendor == "sqlite":
        # SQLite fails the admin's transaction if a writer is waiting for it to end.
        connection.cursor().execute("PRAGMA busy_timeout = 0")
    try:
        with transaction.atomic(using=connection.alias):
            _update([(rows[row_id], sent) for row_id, sent in runs if row_id in rows], reader)
    except OperationalError as error:
        if "database is locked" not in str(error):
            raise
        return False
    return True


def disable_spent(row: Row) -> None:
    count = 0 if row.runs_once else F("total_run_count")
    _unless_edited(row).update(enabled=False, total_run_count=count)


def copy_to_row(app: Any, name: str, entry: Mapping[str, Any]) -> None:
    row = all_rows().filter(name=name)
    with transaction.atomic(using=find_database()):
        enabled, date_changed = row.values_list("enabled", "date_changed").first() or (True, None)
        if enabled:
            ModelEntry.from_entry(name, app=app, **entry)
        if date_changed:
            row.update(date_changed=date_changed)  # A restart must not put its run off.


def _update(runs: Sequence[tuple[Row, SentRuns]], reader: RowReader) -> None:
    """A row only moves forward in time, so the same runs are never counted twice."""
    # Rows that ran at one time, and as often, share a query.
    ids_by_change, has_disabled_any = defaultdict(list), False
    for row, (_, slot, number) in runs:
        at = for_database(to_datetime(slot + SOLAR_LEAD if row.solar__event else slot))
        if not row.runs_once:
            ids_by_change[at, number].append(row.id)
        elif _was_waiting_for(row, slot, reader):
            # With a count above 0, `DatabaseScheduler` would never run the row again.
            spent = {"enabled": False, "total_run_count": 0, "last_run_at": at}
            has_disabled_any |= bool(_behind(_unless_edited(row), at).update(**spent))
        else:
            ids_by_change[at, 0].append(row.id)
    for (at, number), ids in sorted(ids_by_change.items()):
        _behind(all_rows().filter(id__in=ids), at).update(
            last_run_at=at, total_run_count=F("total_run_count") + number
        )
    if has_disabled_any:
        PeriodicTasks.update_changed()


def _was_waiting_for(row: Row, slot: int, reader: RowReader) -> bool:
    """If not, it has been given a later time since, perhaps by its own task."""
    with suppress(Exception):  # It has been broken since, which the next reading reports.
        return reader.find_one_off_time(row) <= slot
    return False


def _unless_edited(row: Row) -> Any:
    return all_rows().filter(id=row.id, date_changed=row.date_changed)


def _behind(rows: Any, time: datetime) -> Any:
    return rows.filter(Q(last_run_at=None) | Q(last_run_at__lt=time))
