"""Reads ISO 8601 text. Both functions raise ValueError.

Python's own readers pass over what they don't understand, each version in its own way. They take
`09.30` for 09:00, and the offset of `2027-03-01+02:00` for a time. So the form is checked first.
"""

import re
from datetime import date, datetime, time, timedelta

_DAY = r"\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d)"
_WEEK = r"\d{4}-?W\d\d"
_CLOCK = r"(?:[01]\d|2[0-3])(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?"
_OFFSET = r"Z|[+-]\d\d(?::?[0-5]\d){0,2}"
_INSTANT = re.compile(rf"({_DAY})[T_\s]({_CLOCK}) ?({_OFFSET})?", re.ASCII)


def read_days(text: str) -> tuple[date, date]:
    """The first and the last day of a date, or of a week such as `2027-W09`."""
    text = text.upper()
    if re.fullmatch(_WEEK, text, re.ASCII):
        monday = date.fromisoformat(text)
        return monday, monday + min(timedelta(days=6), date.max - monday)
    if not re.fullmatch(_DAY, text, re.ASCII):
        raise ValueError(text)
    return date.fromisoformat(text), date.fromisoformat(text)


def read_date_or_time(text: str, *, is_end: bool) -> date | datetime:
    text = text.strip().upper()
    if instant := _INSTANT.fullmatch(text):
        day, clock, offset = instant.groups(default="")
        return datetime.combine(date.fromisoformat(day), time.fromisoformat(clock + offset))
    first, last = read_days(text)
    return last if is_end else first
