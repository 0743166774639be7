"""Turns the time fields of a crontab line into cron text that means what they do under cron.

Debian's cron takes fields that an entry's cron text would refuse, or would read another way. A
field that it refuses is left as it is, for `cron_fields` to read as an extension or to refuse.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from celery_crond.errors import ConfigError
from celery_crond.schedule import cron_fields as fields
from celery_crond.schedule.cron import cron_slots
from celery_crond.schedule.cron_fields import Field
from celery_crond.schedule.cron_pattern import NeverComes

NO_SLOT = "@never"

_ITEM = re.compile(
    r"(?:\*|(?P<first>[a-z0-9]+)(?:-(?P<last>[a-z0-9]*))?)(?:/(?P<step>[a-z0-9]*))?", re.ASCII
)
_RANDOM_ITEM = re.compile(r"(?P<first>\w*)~(?P<last>\w*)(?P<step>/\d+)?", re.ASCII)


class _Reading(NamedTuple):
    # Empty if the field matches nothing.
    text: str
    surprises: list[str]


def read_time_fields(written: str, job_name: str) -> tuple[str, list[str]]:
    """Gives the schedule, and a sentence on each thing in it that may surprise."""
    if written.startswith("@") or len(written) > fields.LONGEST_CRON:
        return written, []
    texts, surprises = [], []
    for text, field in zip(written.split(), fields.FIELDS[1:], strict=True):
        reading = _read_field(text, field)
        texts.append(reading.text)
        surprises += [f"{field.name}: {surprise}" for surprise in reading.surprises]
    schedule = _join(*texts)
    # Also with a field that matches nothing, so that a mistake in another is refused.
    if _never_comes(schedule or " ".join(text or "*" for text in texts), job_name) or not schedule:
        return NO_SLOT, [*surprises, "its time never comes, so the job runs only by hand"]
    return schedule, surprises


def _join(minute: str, hour: str, month_day: str, month: str, week_day: str) -> str | None:
    """None if no time matches."""
    is_either_day_enough = not month_day.startswith("*") and not week_day.startswith("*")
    if is_either_day_enough and (month_day or week_day):
        month_day, week_day = month_day or "*", week_day or "*"
    texts = (minute, hour, month_day, month, week_day)
    return " ".join(texts) if all(texts) else None


def _never_comes(schedule: str, job_name: str) -> bool:
    try:
        cron_slots(fields.normalise(schedule, job_name), "UTC", False)
    except NeverComes:
        return True
    return False


@lru_cache(maxsize=4096)
def _read_field(text: str, field: Field) -> _Reading:
    # Debian's cron ignores all from a `~` or a `#` on, which no one who writes them means.
    if "~" in text:
        return _read_field_with_chance(text, field)
    if field is fields.WEEK_DAYS and re.search(r"\w#[1-5](,|$)", text):
        return _Reading(text, [f"{text} is that week of the month; Debian's cron ignores the #"])
    try:
        numbers, surprises = _read_as_debian(text, field)
    except ConfigError:
        return _Reading(text, [])
    if surprises:
        text = fields.write_field(numbers, field, starred=text.startswith("*"))
    return _Reading(text, surprises)


def _read_field_with_chance(text: str, field: Field) -> _Reading:
    items = [
        _Reading(_as_hashed(item, field), []) if "~" in item else _read_field(item, field)
        for item in text.split(",")
    ]
    surprises = [surprise for item in items for surprise in item.surprises]
    return _Reading(",".join(item.text for item in items if item.text), surprises)


def _as_hashed(item: str, field: Field) -> str:
    """cronie's `a~b` is a random value. Every beat must pick the same, which is what `H` does."""
    if not (parts := _RANDOM_ITEM.fullmatch(item)):
        return item
    span = ""
    if parts["first"] or parts["last"]:
        first = fields.read_number(parts["first"], field) if parts["first"] else field.low
        last = fields.read_number(parts["last"], field) if parts["last"] else field.high
        if last < first:
            raise ConfigError(f"{field.name}: the range in {item!r} runs backwards")
        span = f"({first}-{last})"
    return f"h{span}{parts['step'] or ''}"


def _read_as_debian(text: str, field: Field) -> tuple[set[int], list[str]]:
    """Gives the field's values and its surprises. Raises ConfigError if that cron refuses it."""
    numbers, surprises = set[int](), []
    while item := _ITEM.match(text):
        values = _expand(item, field)
        numbers.update((value - field.low) % field.size + field.low for value in values)
        if not values:
            surprises.append(f"{item[0]} runs backwards, so under cron it matches nothing")
        elif values.step > field.size:
            surprises.append(f"the step of {item[0]} is too long, so it matches only {values[0]}")
        rest = text[item.end() :]
        if not rest.startswith(","):
            if rest:
                surprises.append(f"cron ignores the {rest!r} after {item[0]}")
            return numbers, surprises
        text = rest[1:]
    raise ConfigError("an item is missing")


def _expand(item: re.Match[str], field: Field) -> range:
    first, last, step = item["first"], item["last"], item["step"]
    if step is not None and not (step.isdecimal() and int(step)):
        raise ConfigError("a step is a number above 0")
    if first is None:
        return range(field.low, field.high + 1, int(step or 1))
    if last is None and step is not None:
        raise ConfigError("a step needs a range")
    start = fields.read_number(first, field)
    end = start if last is None else fields.read_number(last, field)
    return range(start, end + 1, int(step or 1))
