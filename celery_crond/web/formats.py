"""How times, numbers and messages are written on the page."""

import re
import time
from datetime import date, datetime

from flask import g

from celery_crond.util.times import SECOND, find_zone, format_duration, short_span, to_datetime
from celery_crond.web.zones import viewers_zone

# ISO 8601 text, or milliseconds.
Instant = str | int

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?[+-]\d\d:\d\d")
_BETWEEN_UNITS = re.compile(r"(?<=[dhm])(?=\d)")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def local(instant: Instant, zone: str | None = None) -> datetime:
    moment = datetime.fromisoformat(instant) if isinstance(instant, str) else to_datetime(instant)
    return moment.astimezone(find_zone(zone or viewers_zone()))


def clock(instant: Instant, zone: str | None = None) -> str:
    """As short as it can be: with no date if it is today, and no year if it is this year."""
    moment, now = local(instant, zone), local(_now(), zone)
    text = _time_of_day(moment)
    if moment.year != now.year:
        return f"{day(moment)} {text}"
    return text if moment.date() == now.date() else f"{moment:%a} {moment.day} {moment:%b} {text}"


def full_time(instant: Instant, zone: str | None = None) -> str:
    moment = local(instant, zone)
    return f"{day(moment)} {_time_of_day(moment)}"


def day(when: date) -> str:
    return f"{when:%a} {when.day} {when:%b %Y}"


def iso_date(instant: Instant) -> str:
    return local(instant).date().isoformat()


def _time_of_day(moment: datetime, *, has_zone: bool = False) -> str:
    text = f"{moment:%H:%M:%S}" if moment.second else f"{moment:%H:%M}"
    # When the clock goes back, the same time of day comes twice.
    is_ambiguous = moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset()
    return f"{text} {moment:%Z}" if is_ambiguous or has_zone else text


def ago(instant: Instant) -> str:
    seconds = round(_now() / SECOND - local(instant).timestamp())
    if seconds == 0:
        return "just now"
    text = span(abs(seconds) // 60 * 60) if abs(seconds) >= 60 else f"{abs(seconds)}s"
    return f"{text} ago" if seconds > 0 else f"in {text}"


def span(seconds: float | None) -> str:
    return _BETWEEN_UNITS.sub(" ", short_span(seconds))


def with_local_times(message: str) -> str:
    """The package's messages have ISO 8601 times, each in a zone of its own."""

    def spell(found: re.Match[str]) -> str:
        try:
            moment = local(found[0])
        except (ValueError, OverflowError):  # It is a part of a user's text, and no time.
            return found[0]
        return f"{day(moment)} {_time_of_day(moment, has_zone=True)}"

    return _ISO_TIME.sub(spell, message)


def _now() -> int:
    """The store's time, if this request has asked for it."""
    return int(g.get("now") or time.time() * SECOND)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def sentence(message: object) -> str:
    """Makes one of the package's messages into a sentence."""
    text = with_local_times(str(message))
    return f"{text[:1].upper()}{text[1:]}{'' if text.endswith(('.', '?', '?)')) else '.'}"


def duration(seconds: float) -> str:
    return format_duration(round(seconds * SECOND))


def words(code: str) -> str:
    return code.replace("_", " ")


def uncoloured(output: str) -> str:
    return _TERMINAL_COLOUR.sub("", output)
