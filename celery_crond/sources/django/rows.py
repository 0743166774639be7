"""Turns a row of `PeriodicTask` into the entry that means what `DatabaseScheduler` makes of it."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from kombu.utils.json import loads

from celery_crond.errors import ConfigError
from celery_crond.schedule.labels import LONGEST_DESCRIPTION
from celery_crond.schedule.read_schedule import make_crontab, make_solar, read_schedule
from celery_crond.util.text import describe_error
from celery_crond.util.times import (
    NEVER,
    SECOND,
    assume_utc,
    find_zone,
    name_zone,
    to_datetime,
    to_ms,
)

_INSTANT = timedelta(milliseconds=1)


class Row(NamedTuple):
    """The names are those of the columns, as Django's queries spell them."""

    id: int
    name: str
    task: str
    args: str | None
    kwargs: str | None
    headers: str | None
    queue: str | None
    exchange: str | None
    routing_key: str | None
    priority: int | None
    expires: datetime | None
    expire_seconds: int | None
    one_off: bool
    start_time: datetime | None
    enabled: bool
    last_run_at: datetime | None
    total_run_count: int
    date_changed: datetime
    description: str
    interval__every: int | None
    interval__period: str
    crontab__minute: str | None
    crontab__hour: str
    crontab__day_of_month: str
    crontab__month_of_year: str
    crontab__day_of_week: str
    crontab_zone: str
    solar__event: str | None
    solar__latitude: Decimal
    solar__longitude: Decimal
    clocked__clocked_time: datetime | None

    @property
    def runs_once(self) -> bool:
        return self.one_off or self.clocked__clocked_time is not None

    def is_spent(self, now: datetime) -> bool:
        """Whether `DatabaseScheduler` would disable it."""
        has_expired = self.expires is not None and assume_utc(self.expires) <= now
        return has_expired or (self.runs_once and self.total_run_count > 0)


class RowReader(NamedTuple):
    app_zone: str | None
    # Django's TIME_ZONE.
    project_zone: str
    # Whether a crontab is read in its own zone, and not in the app's.
    has_own_zones: bool

    def make_entry(self, row: Row, now: datetime) -> dict[str, Any]:
        """Raises ConfigError."""
        entry = {
            "task": row.task,
            "args": _read_json(row.args, "args"),
            "kwargs": _read_json(row.kwargs, "kwargs"),
            "options": _read_options(row),
            "description": row.description[:LONGEST_DESCRIPTION] or None,
            "enabled": row.enabled and not row.is_spent(now),
        }
        try:
            return entry | self._read_timing(row, now)
        except ConfigError:
            raise
        except Exception as error:  # Celery's schedules raise errors of several kinds.
            raise ConfigError(f"its schedule can't be read: {describe_error(error)}") from None

    def find_one_off_time(self, row: Row) -> int:
        """The slot that a row which runs once is waiting for."""
        schedule, zone = self._read_schedule(row)
        start = to_ms(assume_utc(row.start_time)) if row.start_time else None
        if isinstance(schedule, datetime):
            # A row that has run, and has been enabled again, runs again at once.
            again = to_ms(assume_utc(row.last_run_at)) + SECOND if row.last_run_at else 0
            return max(to_ms(schedule), start or 0, again)
        since = to_ms(self._counts_from(row))
        timing = read_schedule(schedule, row.name, zone, start, None, False)
        if (slot := timing.slots(since).after(since)) == NEVER:
            raise ConfigError("its schedule has no slot left")
        return slot

    def _read_timing(self, row: Row, now: datetime) -> dict[str, Any]:
        schedule, zone = self._read_schedule(row)
        timing = {"timezone": zone, "end": row.expires and assume_utc(row.expires) - _INSTANT}
        if not row.runs_once:
            start = row.start_time and assume_utc(row.start_time)
            since = self._counts_from(row)
            return timing | {"schedule": schedule, "start": start, "last_run_at": since}
        if row.last_run_at and not row.enabled:
            return timing | {"schedule": assume_utc(row.last_run_at)}
        time = to_datetime(self.find_one_off_time(row))
        if not row.enabled and time <= now:
            # Saving a disabled row wipes its last run. With another time, enabling it is new.
            return timing | {"schedule": time + timedelta(seconds=1)}
        # With a `last_run_at` before its time, a one-off runs however late it is.
        return timing | {"schedule": time, "last_run_at": time - _INSTANT}

    def _read_schedule(self, row: Row) -> tuple[Any, str | None]:
        if row.interval__every is not None:
            return timedelta(**{row.interval__period: row.interval__every}), self.app_zone
        if row.crontab__minute is not None:
            days = (row.crontab__day_of_month, row.crontab__month_of_year, row.crontab__day_of_week)
            zone = name_zone(row.crontab_zone or "UTC") if self.has_own_zones else self.app_zone
            return make_crontab(row.crontab__minute, row.crontab__hour, *days), zone
        if row.solar__event is not None:
            place = str(row.solar__latitude), str(row.solar__longitude)
            return make_solar(row.solar__event, *place), self.app_zone
        if row.clocked__clocked_time is not None:
            return assume_utc(row.clocked__clocked_time), self.app_zone
        raise ConfigError("it has no interval, crontab, solar event or clocked time")

    def _counts_from(self, row: Row) -> datetime:
        if row.last_run_at:
            return assume_utc(row.last_run_at)
        # Django itself writes this one, so without a zone it is in the project's.
        zone = row.date_changed.tzinfo or find_zone(self.project_zone)
        changed = row.date_changed.replace(tzinfo=zone)
        if not row.start_time:
            return changed
        # An interval's first run is at its start, even if that has passed.
        before_start = assume_utc(row.start_time) - _INSTANT
        return max(before_start, changed) if row.interval__every is None else before_start


def _read_options(row: Row) -> dict[str, Any]:
    options = {
        "queue": row.queue,
        "exchange": row.exchange,
        "routing_key": row.routing_key,
        "priority": row.priority,
        "expires": assume_utc(row.expires) if row.expires else row.expire_seconds or None,
        "headers": _read_json(row.headers, "headers") or None,
    }
    return {name: value for name, value in options.items() if value is not None}


def _read_json(text: str | None, field: str) -> Any:
    if text in (None, "", "[]", "{}"):
        return None
    try:
        return loads(text)
    except Exception as error:  # kombu also makes objects of the values that it has tagged.
        raise ConfigError(f"its {field} are not valid JSON: {error}") from None
