"""Instants and spans. Inside the package both are whole milliseconds."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from celery_crond.errors import ConfigError
from celery_crond.util.iso_text import read_date_or_time
from celery_crond.util.suggest import suggest

Duration = float | timedelta | str

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# In the year 5138: the largest number that Lua's JSON keeps whole.
NEVER = 10**14 - 1

_LONGEST = 100 * 366 * DAY
_LONGEST_DURATION_TEXT = 200
_FIRST_YEAR = 1900
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# In the second pass, where a clock change repeats the last hour of a day.
_END_OF_DAY = time.max.replace(fold=1)
_UNITS = {
    name: size
    for size, names in {
        1: "ms millisecond milliseconds",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
    }.items()
    for name in names.split()
}
_TERM = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)[\s,]*")
_OFFSET = re.compile(r"UTC([+-])(\d\d):(\d\d)")


def to_ms(instant: datetime) -> int:
    if instant.utcoffset() is None:
        raise ConfigError(f"{instant.isoformat()} has no time zone")
    return (instant - _EPOCH) // timedelta(milliseconds=1)


def assume_utc(instant: datetime) -> datetime:
    """Celery reads a time with no zone as UTC, and so does django-celery-beat."""
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def whole_seconds(milliseconds: int) -> int:
    """Rounds an instant or a span down to the second."""
    return milliseconds - milliseconds % SECOND


def to_modern_ms(instant: datetime, what: str) -> int:
    """For a user's datetime. Near the year 1, a change of zone leaves the calendar."""
    if instant.year < _FIRST_YEAR:
        raise ConfigError(
            f"{what} must not be before the year {_FIRST_YEAR}: {instant.isoformat()}"
        )
    return to_ms(instant)


def to_datetime(instant: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + timedelta(milliseconds=instant)).astimezone(zone)


@lru_cache(maxsize=1024)
def to_iso(instant: int, zone_name: str = "UTC") -> str:
    precision = "milliseconds" if instant % SECOND else "seconds"
    return to_datetime(instant, find_zone(zone_name)).isoformat(timespec=precision)


def to_iso_if_any(instant: int | None, zone_name: str = "UTC") -> str | None:
    return None if instant is None else to_iso(instant, zone_name)


def parse_instant(value: object, what: str, zone_name: str | None, *, is_end: bool = False) -> int:
    """One that lies before 1970 or after NEVER is moved there."""
    return max(min(to_ms(parse_datetime(value, what, zone_name, is_end=is_end)), NEVER), 0)


def parse_datetime(
    value: object, what: str, zone_name: str | None, *, is_end: bool = False
) -> datetime:
    """A time with no offset is in the zone. A bare date is its first instant, or its last."""
    if isinstance(value, str):
        try:
            value = read_date_or_time(value, is_end=is_end)
        except ValueError:
            raise ConfigError(f"{what} is not an ISO 8601 time: {value!r:.80}") from None
    if not isinstance(value, date):
        raise ConfigError(f"{what} must be a datetime, not a {type(value).__name__}")
    if not isinstance(value, datetime):
        value = datetime.combine(value, _END_OF_DAY if is_end else time.min)
    if value.tzinfo is None and zone_name is not None:
        value = value.replace(tzinfo=find_zone(zone_name))
    return value


def parse_duration(value: object, what: str, *, least: int = 0) -> int:
    if isinstance(value, timedelta):
        span = value.total_seconds() * SECOND
    elif isinstance(value, int | float) and not isinstance(value, bool):
        span = value * SECOND
    else:
        span = _read_duration(value) if isinstance(value, str) else math.nan
    if isinstance(span, float) and math.isnan(span):
        raise ConfigError(
            f"{what} must be seconds, a timedelta or text like '90s' or '1h30m', not {value!r:.80}"
        )
    if not least <= span <= _LONGEST:
        raise ConfigError(
            f"{what} must be from {format_duration(least)} to 100 years, not {value!r:.80}"
        )
    return round(span)


def _read_duration(text: str) -> float:
    """NaN for text that is no duration."""
    text = text.strip().lower()
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text) * SECOND
    if len(text) > _LONGEST_DURATION_TEXT:
        return math.nan
    terms, unread = _TERM.findall(text), _TERM.sub("", text)
    if not terms or unread:
        return math.nan
    return sum(float(number) * _UNITS.get(unit, math.nan) for number, unit in terms)


def format_duration(span: int) -> str:
    parts = []
    for unit, size in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        count, span = divmod(span, size)
        if count:
            parts.append(f"{count}{unit}")
    if span or not parts:
        parts.append(f"{span / SECOND:g}s")
    return "".join(parts)


def short_span(seconds: float | None) -> str:
    """In at most two units."""
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{seconds:.2f}s" if seconds < 10 else f"{seconds:.0f}s"
    span = int(seconds) * SECOND
    if span >= 100 * DAY:
        span -= span % DAY
    elif span >= DAY:
        span -= span % HOUR
    elif span >= HOUR:
        span -= span % MINUTE
    return format_duration(span)


@lru_cache(maxsize=1024)
def find_zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    if fixed := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3]))
        return timezone(-offset if fixed[1] == "-" else offset)
    return ZoneInfo(name)


def name_zone(zone: object) -> str:
    """The name by which every host finds this zone."""
    if isinstance(zone, timezone):
        offset = zone.utcoffset(None)
        if offset % timedelta(minutes=1):
            raise ConfigError(f"a time zone's offset must be whole minutes, not {offset}")
        return timezone(offset).tzname(None)
    name = getattr(zone, "key", None) or getattr(zone, "zone", zone)
    if not isinstance(name, str):
        raise ConfigError(f"a time zone is an IANA name such as 'Europe/Berlin', not {zone!r:.80}")
    return _spell_zone(name.strip())


@lru_cache(maxsize=1024)
def _spell_zone(name: str) -> str:
    if name == "localtime":
        raise ConfigError("the zone 'localtime' differs from host to host")
    try:
        find_zone(name)
    except (KeyError, ValueError, OSError):
        known = available_timezones() - {"localtime"}
        for spelling in known:
            if spelling.lower() == name.lower():
                return spelling
        # An abbreviation that is one letter from another is not that zone.
        hint = suggest(name[:80], (spelling for spelling in known if "/" in spelling))
        raise ConfigError(f"unknown time zone {name!r:.80}{hint}") from None
    return name
