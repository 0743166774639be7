"""Reads the text of a cron expression. Every error names its field."""

import re
from functools import lru_cache
from typing import NamedTuple

from celery_crond.errors import ConfigError
from celery_crond.util.fingerprint import digest
from celery_crond.util.suggest import suggest

LONGEST_CRON = 1000

NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


class Field(NamedTuple):
    name: str
    low: int
    high: int
    names: str = ""

    @property
    def size(self) -> int:
        return self.high - self.low + 1


SECONDS = Field("second", 0, 59)
MINUTES = Field("minute", 0, 59)
HOURS = Field("hour", 0, 23)
MONTH_DAYS = Field("day of month", 1, 31)
MONTHS = Field(
    "month",
    1,
    12,
    "january february march april may june july august september october november december",
)
WEEK_DAYS = Field("day of week", 0, 6, "sunday monday tuesday wednesday thursday friday saturday")
FIELDS = (SECONDS, MINUTES, HOURS, MONTH_DAYS, MONTHS, WEEK_DAYS)

_RANGE = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/(\d+))?", re.ASCII)
_HASHED = re.compile(r"h(?:\((\d+)-(\d+)\))?(?:/(\d+))?", re.ASCII)


def normalise(text: str, job_name: str) -> str:
    """Lower case and single blanks, with nicknames and `H` replaced by what they stand for."""
    if len(text) > LONGEST_CRON:
        raise ConfigError(f"cron text is longer than {LONGEST_CRON} characters")
    text = text.strip().lower()
    if text.startswith("@") and text not in NICKNAMES:
        raise ConfigError(f"unknown cron nickname {text!r}{suggest(text, NICKNAMES)}")
    parts = NICKNAMES.get(text, text).split()
    if len(parts) not in (5, 6):
        raise ConfigError(f"cron text has 5 fields, or 6 with seconds first, not {len(parts)}")
    if "h" in text:
        parts = [
            ",".join(_unhash(item, field, job_name) for item in part.split(","))
            for part, field in zip(parts, FIELDS[-len(parts) :], strict=True)
        ]
    for day_field in (-3, -1):
        if parts[day_field] == "?":
            parts[day_field] = "*"
    return " ".join(parts)


def _unhash(item: str, field: Field, job_name: str) -> str:
    hashed = _HASHED.fullmatch(item)
    if not hashed:
        return item
    # A hashed day must exist in every month.
    low, high = field.low, 28 if field is MONTH_DAYS else field.high
    if hashed[1]:
        low, high = read_number(hashed[1], field), read_number(hashed[2], field)
    if high < low:
        raise ConfigError(f"{field.name}: the range in {item!r} runs backwards")
    seed = int(digest(f"{field.name}:{job_name}"), 16)
    if not hashed[3]:
        return str(low + seed % (high - low + 1))
    step = _step(hashed[3], field)
    return f"{low + seed % min(step, high - low + 1)}-{high}/{step}"


@lru_cache(maxsize=4096)
def values(text: str, field: Field) -> tuple[int, ...]:
    return tuple(sorted({value for item in text.split(",") for value in _expand(item, field)}))


@lru_cache(maxsize=4096)
def day_terms(text: str, field: Field) -> tuple[str, ...]:
    """A day field as terms that croniter reads one at a time, and reads as cron does."""
    special, plain = [], []
    for item in text.split(","):
        if field is MONTH_DAYS and item in ("l", "lw"):
            special.append(item)
        elif field is MONTH_DAYS and (near := re.fullmatch(r"(\d+)w", item)):
            special.append(f"{read_number(near[1], field)}w")
        elif field is WEEK_DAYS and (last := re.fullmatch(r"l(\w+)|(\w+)l", item)):
            special.append(f"l{read_number(last[1] or last[2], field) % 7}")
        elif field is WEEK_DAYS and (nth := re.fullmatch(r"(\w+)#([1-5])", item)):
            special.append(f"{read_number(nth[1], field) % 7}#{nth[2]}")
        else:
            plain.append(item)
    if plain:
        special.append(",".join(map(str, values(",".join(plain), field))))
    return tuple(special)


def _expand(item: str, field: Field) -> list[int]:
    if re.match(r"r($|[(/])", item):
        raise ConfigError(f"{field.name}: R is random, so each beat would pick another time; use H")
    parsed = _RANGE.fullmatch(item)
    if not parsed:
        raise ConfigError(f"{field.name}: can't read {item!r}")
    first = read_number(parsed[1], field) if parsed[1] else field.low
    if parsed[2]:
        last = read_number(parsed[2], field)
    elif parsed[1] and not parsed[3]:
        last = first
    else:  # `*`, or a start with a step, goes on to the field's end.
        last = max(first, field.high)
    if last < first:  # A range such as `fri-mon` wraps round.
        last += field.size
    steps = range(first, last + 1, _step(parsed[3] or "1", field))
    return [(value - field.low) % field.size + field.low for value in steps]


def read_number(word: str, field: Field) -> int:
    for value, name in enumerate(field.names.split(), field.low):
        if word in (name, name[:3]):
            return value
    highest = 7 if field is WEEK_DAYS else field.high
    if not word.isdecimal():
        raise ConfigError(f"{field.name}: can't read {word!r}")
    if not field.low <= int(word) <= highest:
        raise ConfigError(f"{field.name} {word} is out of range ({field.low}-{highest})")
    return int(word)


def _step(word: str, field: Field) -> int:
    if not 1 <= int(word) <= field.size:
        raise ConfigError(
            f"{field.name}: a step is from 1 to {field.size}, not {word}; "
            "for a longer period use an interval, such as 'every 90 minutes'"
        )
    return int(word)


def write_field(numbers: set[int], field: Field, *, starred: bool) -> str:
    """The text of a field that holds these numbers, and begins with `*` if `starred`."""
    for step in range(1, field.size + 1) if starred else ():
        if numbers == set(range(field.low, field.high + 1, step)):
            return "*" if step == 1 else f"*/{step}"
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    items = [str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)]
    return ",".join([f"*/{field.size}", *items] if starred else items)
