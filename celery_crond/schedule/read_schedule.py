"""Turns the value of an entry's `schedule` key into a timing."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from celery import schedules

from celery_crond.adapters.schedules import RUNTIME_ATTRIBUTES, field_as_written
from celery_crond.errors import ConfigError
from celery_crond.schedule import cron_fields as fields
from celery_crond.schedule.cron import Cron
from celery_crond.schedule.crontab.time_fields import NO_SLOT
from celery_crond.schedule.rule import check_rule
from celery_crond.schedule.rule_text import find_rule_zone, is_rule, normalise_rule
from celery_crond.schedule.solar import import_ephem, write_solar
from celery_crond.schedule.timing import Timing, TimingKind, make_timing
from celery_crond.schedule.triggers import Every, Trigger
from celery_crond.util.fingerprint import approximate_digest, is_cached
from celery_crond.util.times import (
    MINUTE,
    parse_duration,
    parse_instant,
    to_modern_ms,
    whole_seconds,
)

# The attributes of Celery's `crontab`, in the order of cron text.
CRONTAB_FIELDS = {
    "minute": fields.MINUTES,
    "hour": fields.HOURS,
    "day_of_month": fields.MONTH_DAYS,
    "month_of_year": fields.MONTHS,
    "day_of_week": fields.WEEK_DAYS,
}


def is_iso_time(text: str) -> bool:
    """Whether it begins as one. No cron text does."""
    return re.match(r"\s*(\d{4}-\d\d-\d\d|\d{8}[Tt])", text) is not None


def find_own_zone(schedule: object) -> str | None:
    """The zone that the schedule itself names, which is then the job's."""
    if isinstance(schedule, str) and is_rule(schedule):
        return find_rule_zone(schedule)
    return schedule.timezone if isinstance(schedule, Cron) else None


def read_schedule(
    value: Any, job_name: str, zone: str | None, start: int | None, end: int | None, relative: bool
) -> Timing:
    """`zone` is None when the app would use each host's own."""
    if isinstance(value, Cron):
        value, zone = value.text, value.timezone or zone
    elif isinstance(value, Every):
        if value.start is not None and start is not None:
            raise ConfigError("give start once: to Every, or in the entry")
        if value.start is not None:
            start = to_modern_ms(value.start, "start")
        value = value.duration
    elif type(value) is schedules.schedule and value.nowfun is None:
        value, relative = value.run_every, value.relative

    if isinstance(value, str):
        words = value.lower().split(None, 1)
        if words == ["@reboot"]:
            return make_timing(TimingKind.REBOOT, None, None, "", "")
        if words == [NO_SLOT]:
            return make_timing(TimingKind.NO_SLOT, None, None, "", "")
        if words[:1] == ["every"]:
            return _interval("".join(words[1:]), zone, start, end, relative)
        if is_rule(value):
            return _rule(value, _shared_zone(zone), start, end)
        if is_iso_time(value):
            return make_timing(
                TimingKind.ONCE, start, end, "", parse_instant(value, "schedule", zone)
            )
        if len(words) == 1 and words[0].isdecimal():
            raise ConfigError(f"schedule is the text {value!r:.80}; write a number, or 'every 5s'")
        return _cron(TimingKind.CRON, fields.normalise(value, job_name), zone, start, end)
    if isinstance(value, int | float | timedelta):
        return _interval(value, zone, start, end, relative)
    if isinstance(value, datetime):
        return make_timing(TimingKind.ONCE, start, end, "", to_modern_ms(value, "schedule"))
    if type(value) is schedules.crontab and value.nowfun is None:
        return _cron(TimingKind.CELERY_CRONTAB, _crontab_text(value), zone, start, end)
    if type(value) is schedules.solar and value.nowfun is None:
        return make_timing(TimingKind.SOLAR, start, end, "", write_solar(value))
    if isinstance(value, type):
        raise ConfigError(f"schedule is the class {value.__name__}; give an instance of it")
    if hasattr(value, "is_due"):
        return make_timing(TimingKind.IS_DUE, start, end, "", _identify(value), value)
    if isinstance(value, Trigger):
        return make_timing(TimingKind.TRIGGER, start, end, "", _identify(value), value)
    raise ConfigError(
        "schedule must be cron text, 'every <duration>', a rule, a number, a timedelta, a time, "
        f"a Celery schedule or a Trigger, not a {type(value).__name__}"
    )


@lru_cache(maxsize=4096)
def make_crontab(*written: str) -> Any:
    """Celery's, from its fields in the order of cron text. Many stored jobs have the same."""
    return schedules.crontab(**dict(zip(CRONTAB_FIELDS, written, strict=True)))


def make_solar(event: str, latitude: str, longitude: str) -> Any:
    import_ephem()
    return schedules.solar(event, float(latitude), float(longitude))


def _interval(
    value: object, zone: str | None, start: int | None, end: int | None, relative: bool
) -> Timing:
    period = parse_duration(value, "an interval", least=1)
    if relative and period >= MINUTE:
        return make_timing(TimingKind.RELATIVE, start, end, zone or "UTC", period)
    return make_timing(TimingKind.EVERY, start, end, "", period)


@lru_cache(maxsize=16_384)
def _cron(kind: str, text: str, zone: str | None, start: int | None, end: int | None) -> Timing:
    timing = make_timing(kind, start, end, _shared_zone(zone), text)
    timing.slots(0)  # Checks the fields.
    return timing


@lru_cache(maxsize=16_384)
def _rule(text: str, zone: str, start: int | None, end: int | None) -> Timing:
    written = normalise_rule(text, zone)
    if written.start is not None:
        if start is not None:
            raise ConfigError("give start once: as the rule's DTSTART, or in the entry")
        start = written.start
    if start is not None:
        start = whole_seconds(start)  # The start can be the first slot, which has no fraction.
    if written.until is not None:
        end = written.until if end is None else min(end, written.until)
    check_rule(written.rule, written.zone, start)
    return make_timing(TimingKind.RRULE, start, end, written.zone, written.rule)


def _shared_zone(zone: str | None) -> str:
    if zone is None:
        raise ConfigError(
            "the schedule would follow each host's own zone (enable_utc is off and no timezone is "
            "set); set timezone on the app or in the entry"
        )
    return zone


def _crontab_text(crontab: Any) -> str:
    written = []
    for name, field in CRONTAB_FIELDS.items():
        is_starred = field_as_written(crontab, name).startswith("*")
        written.append(_write_field(frozenset(getattr(crontab, name)), field, is_starred))
    return " ".join(written)


@lru_cache(maxsize=4096)
def _write_field(numbers: frozenset[int], field: fields.Field, starred: bool) -> str:
    if not numbers:
        raise ConfigError(f"that date never comes: the crontab matches no {field.name}")
    return fields.write_field(set(numbers), field, starred=starred)


def _identify(value: object) -> str:
    """Its class's name and a digest of its attributes. If that changes, its timing was edited."""
    slots = [name for cls in type(value).__mro__ for name in getattr(cls, "__slots__", ())]
    names = {*getattr(value, "__dict__", ()), *slots}.difference(RUNTIME_ATTRIBUTES)
    attributes = {
        name: getattr(value, name, None)
        for name in names
        if not name.startswith("__") and not is_cached(value, name)
    }
    if isinstance(value, tuple):
        attributes["items"] = list(value)
    return re.sub(r"\W", "_", type(value).__name__) + ":" + approximate_digest(attributes)
