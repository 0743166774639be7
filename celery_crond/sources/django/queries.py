"""The queries that reading the table and writing to it share."""

from datetime import datetime
from typing import Any, NamedTuple

from django.conf import settings
from django.db import DataError, router
from django.db.models import CharField
from django.db.models.functions import Cast
from django_celery_beat.models import PeriodicTask

from celery_crond.sources.django.rows import Row
from celery_crond.util.text import describe_error


class UnreadableRow(NamedTuple):
    id: int
    name: str
    enabled: bool
    cause: str


def find_database() -> str:
    """Never a replica, which may be behind what was written back."""
    return str(router.db_for_write(PeriodicTask))


def all_rows() -> Any:
    return PeriodicTask.objects.using(find_database()).order_by("id")


def fetch(rows: Any) -> list[Row | UnreadableRow]:
    """One value that the driver can't read fails a whole query, so that is halved to find it."""
    # As text, because the field raises for a zone that it does not know.
    with_zones = rows.annotate(crontab_zone=Cast("crontab__timezone", CharField()))
    try:
        return [Row(*values) for values in with_zones.values_list(*Row._fields)]
    except (ValueError, ArithmeticError, DataError) as error:
        cause = f"a value of its row can't be read: {describe_error(error)}"
    found = list(rows.values_list("id", "name", "enabled"))
    if len(found) < 2:
        return [UnreadableRow(row_id, name, enabled, cause) for row_id, name, enabled in found]
    middle, _, _ = found[len(found) // 2]
    return fetch(rows.filter(id__lt=middle)) + fetch(rows.filter(id__gte=middle))


def for_database(time: datetime) -> datetime:
    """`time` is in UTC, which is what `DatabaseScheduler` takes a time with no zone for."""
    return time if settings.USE_TZ else time.replace(tzinfo=None)
