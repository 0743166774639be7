"""Reads the text of an RFC 5545 recurrence rule. Every error names its part."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from celery_crond.errors import ConfigError
from celery_crond.util.suggest import suggest
from celery_crond.util.times import NEVER, name_zone, parse_datetime, parse_instant, to_ms

LONGEST_RULE = 4000
# In the order of dateutil's numbers for them.
FREQUENCIES = ("YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY", "SECONDLY")
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")

_LARGEST_NUMBER = 10**9
_EARLIEST_START = datetime(1900, 1, 1, tzinfo=UTC)
# The lowest and the highest value of each part that is a list of numbers.
_RANGES = {
    "BYMONTH": (1, 12),
    "BYWEEKNO": (-53, 53),
    "BYYEARDAY": (-366, 366),
    "BYMONTHDAY": (-31, 31),
    # dateutil's own: days from Easter Sunday, within its year.
    "BYEASTER": (-80, 250),
    "BYHOUR": (0, 23),
    "BYMINUTE": (0, 59),
    "BYSECOND": (0, 59),
    "BYSETPOS": (-366, 366),
}
_COUNTED_FROM_EITHER_END = ("BYWEEKNO", "BYYEARDAY", "BYMONTHDAY", "BYSETPOS")
_PARTS = ("FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", *_RANGES)
_RULE_START = re.compile(rf"\ufeff?\s*(RRULE|DTSTART|({'|'.join(_PARTS)})\s*=)", re.IGNORECASE)
_DTSTART = re.compile(r"DTSTART(?:;TZID=([^;:]+)|;VALUE=[A-Z-]+)*:(\S+)", re.IGNORECASE)
_WEEKDAY = re.compile(rf"([+-]?\d{{1,2}})?({'|'.join(WEEKDAYS)})", re.ASCII)


class Weekday(NamedTuple):
    # From 0 for Monday.
    day: int
    # 2 is the second in its month or year, -1 the last, and 0 each.
    nth: int = 0


class Rule(NamedTuple):
    """The fields have the names of the rule's parts."""

    freq: str
    interval: int = 1
    # COUNT, whose name a tuple has a use for.
    times: int | None = None
    wkst: int = 0
    byday: tuple[Weekday, ...] = ()
    bymonth: tuple[int, ...] = ()
    byweekno: tuple[int, ...] = ()
    byyearday: tuple[int, ...] = ()
    bymonthday: tuple[int, ...] = ()
    byeaster: tuple[int, ...] = ()
    byhour: tuple[int, ...] = ()
    byminute: tuple[int, ...] = ()
    bysecond: tuple[int, ...] = ()
    bysetpos: tuple[int, ...] = ()

    @property
    def takes_day_from_start(self) -> bool:
        days = (self.byday, self.byweekno, self.byyearday, self.bymonthday, self.byeaster)
        return self.freq in ("YEARLY", "MONTHLY", "WEEKLY") and not any(days)


class RuleText(NamedTuple):
    """A rule in its one spelling, and what its text says beside the pattern."""

    rule: str
    zone: str
    start: int | None
    until: int | None


def is_rule(text: str) -> bool:
    return _RULE_START.match(text) is not None


def find_rule_zone(text: str) -> str | None:
    """The zone that its `DTSTART` line names, if it does."""
    if not (start_line := _DTSTART.search(text)):
        return None
    zone, time = start_line.groups()
    if zone:
        return name_zone(zone)
    return "UTC" if time.upper().endswith("Z") else None


def parse_rule_start(value: object, what: str, zone: str | None) -> int:
    """A rule takes its day and its time of day from its start, so that must not be moved."""
    start = parse_datetime(value, what, zone)
    instant = to_ms(start)
    if start < _EARLIEST_START:
        raise ConfigError(f"{what} must not be before the year {_EARLIEST_START.year} in UTC")
    is_skipped = to_ms(start.replace(fold=1)) < to_ms(start.replace(fold=0))
    if is_skipped:
        raise ConfigError(
            f"{what} is {start:%Y-%m-%dT%H:%M:%S}, which a clock change skips in {start.tzinfo}; "
            "start the rule at a time that exists"
        )
    return min(instant, NEVER)


def normalise_rule(text: str, zone: str) -> RuleText:
    """Takes `RRULE:…` or its parts alone, after a `DTSTART` line or without one."""
    if len(text) > LONGEST_RULE:
        raise ConfigError(f"a rule is longer than {LONGEST_RULE} characters")
    zone, start = find_rule_zone(text) or zone, None
    if start_line := _DTSTART.search(text):
        start = parse_rule_start(start_line[2], "DTSTART", zone)
        text = text.replace(start_line[0], "")
    text = _drop_blanks(text.upper()).removeprefix("RRULE:")
    if other := re.search(r"(EXDATE|EXRULE|RDATE|RRULE|DTSTART)[:;]", text):
        raise ConfigError(
            f"a schedule is one RRULE, and takes no further {other[1]}; "
            "leave days out with the key exclude"
        )
    parts = _split(text)
    until = parts.pop("UNTIL", None)
    end = None if until is None else parse_instant(until, "UNTIL", zone, is_end=True)
    if parts.get("INTERVAL") == "1":
        del parts["INTERVAL"]
    rule = ";".join(f"{name}={parts[name]}" for name in _PARTS if name in parts)
    return RuleText(rule, zone, start, end)


@lru_cache(maxsize=4096)
def read_rule(text: str) -> Rule:
    """`text` is normalised."""
    parts = _split(text)
    freq = parts.get("FREQ", "")
    if freq not in FREQUENCIES:
        raise ConfigError(f"FREQ must be one of {', '.join(FREQUENCIES)}, not {freq!r:.80}")
    if (week_start := parts.get("WKST", "MO")) not in WEEKDAYS:
        raise ConfigError(f"WKST must be one of {', '.join(WEEKDAYS)}, not {week_start!r:.80}")
    numbers = {name.lower(): _numbers(name, parts[name]) for name in _RANGES if name in parts}
    return Rule(
        freq=freq,
        interval=_number("INTERVAL", parts.get("INTERVAL", "1"), 1, _LARGEST_NUMBER),
        times=_number("COUNT", parts["COUNT"], 1, _LARGEST_NUMBER) if "COUNT" in parts else None,
        wkst=WEEKDAYS.index(week_start),
        byday=_weekdays(parts["BYDAY"], freq, "BYMONTH" in parts) if "BYDAY" in parts else (),
        **numbers,
    )


def _drop_blanks(text: str) -> str:
    """One between two digits stays, or `1 5` would be read as 15."""
    unfolded = re.sub(r"\r?\n[ \t]", "", text.removeprefix("\ufeff"))
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(unfolded.split()))


def _split(text: str) -> dict[str, str]:
    parts = {}
    for part in filter(None, text.split(";")):
        name, _, value = part.partition("=")
        if name not in _PARTS:
            raise ConfigError(f"a rule has no part {name!r:.80}{suggest(name, _PARTS)}")
        if name in parts:
            raise ConfigError(f"the rule has {name} twice")
        parts[name] = value
    return parts


def _numbers(name: str, text: str) -> tuple[int, ...]:
    numbers = {_number(name, word, *_RANGES[name]) for word in text.split(",")}
    if 0 in numbers and name in _COUNTED_FROM_EITHER_END:
        raise ConfigError(f"{name} counts from 1, or back from -1; it can't be 0")
    return tuple(sorted(numbers))


def _number(name: str, word: str, low: int, high: int) -> int:
    if not re.fullmatch(r"[+-]?\d{1,10}", word, re.ASCII) or not low <= int(word) <= high:
        raise ConfigError(f"{name} takes whole numbers from {low} to {high}, not {word!r:.80}")
    return int(word)


def _weekdays(text: str, freq: str, has_months: bool) -> tuple[Weekday, ...]:
    most = 53 if freq == "YEARLY" and not has_months else 5
    found = set()
    for word in text.split(","):
        if not (parsed := _WEEKDAY.fullmatch(word)):
            raise ConfigError(f"BYDAY takes days such as MO, 2TU or -1FR, not {word!r:.80}")
        if parsed[1] and freq not in ("YEARLY", "MONTHLY"):
            raise ConfigError(f"BYDAY={word} counts days, which takes FREQ=MONTHLY or YEARLY")
        if parsed[1] and not 1 <= abs(int(parsed[1])) <= most:
            raise ConfigError(f"BYDAY counts from 1 to {most}, or back from -1, not {word!r}")
        found.add(Weekday(WEEKDAYS.index(parsed[2]), int(parsed[1] or 0)))
    return tuple(sorted(found))
