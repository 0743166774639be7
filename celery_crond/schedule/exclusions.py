"""The days on which a job has no run: dates, ranges of them, and public holidays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from celery_crond.errors import ConfigError
from celery_crond.schedule.slots import Slots
from celery_crond.util.iso_text import read_days
from celery_crond.util.text import describe_missing_extra
from celery_crond.util.times import DAY, NEVER, find_zone, to_datetime, to_ms

MOST_EXCLUSIONS = 10_000

_HOLIDAYS = "holidays:"
# A job whose slots are all excluded for this long counts as having no more.
_LONGEST_SEARCH = 50 * 366 * DAY
# A year in which the library knows the holidays of every country that it has.
_SAMPLE_YEAR = 2025

# The instants after the first, up to and with the second.
Span = tuple[int, int]


# Entries with the same exclusions share one of these, so it is compared and hashed by identity.
@dataclass(frozen=True, slots=True, eq=False)
class Exclusions:
    # Each in its one spelling.
    written: tuple[str, ...]
    ranges: tuple[tuple[date, date], ...]
    regions: tuple[str, ...]
    zone: str

    def spans(self, after: int, until: int) -> Iterator[Span]:
        """The excluded parts of (after, until], in order, and cut at each New Year."""
        zone = find_zone(self.zone)
        for year in range(to_datetime(after, zone).year, to_datetime(until, zone).year + 1):
            for begin, end in _spans_in(year, self):
                if max(begin, after) < min(end, until):
                    yield max(begin, after), min(end, until)

    def whole_spans(self, after: int, until: int) -> list[Span]:
        """The same, not cut at New Year. It reads all of the years at once."""
        return _join(self.spans(after, until))


@dataclass(frozen=True, slots=True)
class Excluding:
    """The slots that the exclusions leave."""

    inner: Slots
    exclusions: Exclusions

    def after(self, instant: int) -> int:
        slot = self.inner.after(instant)
        if slot == NEVER:
            return NEVER
        give_up_at = min(slot + _LONGEST_SEARCH, NEVER)
        for begin, end in self.exclusions.spans(slot - 1, give_up_at):
            if slot <= begin:
                break
            if slot <= end:
                slot = self.inner.after(end)
        return slot if slot <= give_up_at else NEVER

    def count(self, after: int, until: int, cap: int = NEVER) -> int:
        total = 0
        for begin, end in (*self.exclusions.spans(after, until), (until, until)):
            if after < begin and total < cap:
                total += self.inner.count(after, begin, cap if cap == NEVER else cap - total)
            after = end
        return total


def read_exclusions(value: object, zone: str) -> Exclusions | None:
    if not value:
        return None
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    if len(items) > MOST_EXCLUSIONS:
        raise ConfigError(f"exclude has more than {MOST_EXCLUSIONS} items; use ranges")
    return _read(tuple(sorted(set(map(_spell, items)))), zone)


def _spell(item: object) -> str:
    if isinstance(item, date) and not isinstance(item, datetime):
        return item.isoformat()
    if not isinstance(item, str):
        raise ConfigError(f"exclude takes dates and text, not a {type(item).__name__}")
    text = "".join(item.split())
    if text.lower().startswith(_HOLIDAYS):
        return _HOLIDAYS + text[len(_HOLIDAYS) :].upper()
    return text


@lru_cache(maxsize=4096)
def _read(written: tuple[str, ...], zone: str) -> Exclusions:
    ranges, regions = [], []
    for text in written:
        if text.startswith(_HOLIDAYS):
            regions.append(text.removeprefix(_HOLIDAYS))
            _holidays_in(_SAMPLE_YEAR, regions[-1])  # Raises for a region that is not known.
        else:
            ranges.append(_read_range(text))
    return Exclusions(written, tuple(ranges), tuple(regions), zone)


def _read_range(text: str) -> tuple[date, date]:
    first_text, is_range, last_text = text.partition("/")
    try:
        first, _ = read_days(first_text)
        _, last = read_days(last_text if is_range else first_text)
    except ValueError:
        raise ConfigError(
            f"exclude: {text!r:.80} is no date such as '2027-12-24', no range such as "
            "'2027-12-24/2027-12-31', and no region such as 'holidays:DE-BY'"
        ) from None
    if last < first:
        raise ConfigError(f"exclude: the range {text!r} ends before it starts")
    return first, last


@lru_cache(maxsize=1024)
def _holidays_in(year: int, region: str) -> tuple[date, ...]:
    try:
        from holidays import country_holidays
    except ModuleNotFoundError:
        raise ConfigError(
            describe_missing_extra("exclude: a calendar of public holidays", "holidays")
        ) from None
    country, _, part = region.partition("-")
    try:
        parts = {known.upper(): known for known in country_holidays(country).subdivisions}
    except (NotImplementedError, TypeError):  # It looks the code up among all of its own names.
        raise ConfigError(
            f"exclude: no holidays are known for {country!r:.80}; give an ISO code such as DE"
        ) from None
    if part and part not in parts:
        known = ", ".join(parts) or "none"
        raise ConfigError(f"exclude: {country} has no region {part!r:.80}; it has {known}")
    return tuple(country_holidays(country, subdiv=parts.get(part), years=year))


@lru_cache(maxsize=16_384)
def _spans_in(year: int, exclusions: Exclusions) -> list[Span]:
    new_year, new_years_eve, zone = date(year, 1, 1), date(year, 12, 31), find_zone(exclusions.zone)
    holidays = [(day, day) for region in exclusions.regions for day in _holidays_in(year, region)]
    spans: list[Span] = []
    for first, last in sorted([*exclusions.ranges, *holidays]):
        if first > new_years_eve or last < new_year:
            continue
        midnights = (max(first, new_year), min(last, new_years_eve) + timedelta(days=1))
        begin, end = (to_ms(datetime.combine(day, time(), zone)) - 1 for day in midnights)
        spans.append((begin, end))
    return _join(spans)


def _join(spans: Iterable[Span]) -> list[Span]:
    """Merges the spans that touch or overlap. They must be sorted by their start."""
    joined: list[Span] = []
    for begin, end in spans:
        if joined and begin <= joined[-1][1]:
            begin, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((begin, end))
    return joined
