"""The stretches of time that a timeline can show."""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from celery_crond.errors import ConfigError
from celery_crond.util.times import HOUR, MINUTE, find_zone, to_datetime


class Scale(NamedTuple):
    step: int
    # How many steps come before the one that has now in it, and how many after.
    past: int
    future: int


SCALES = {
    "hour": Scale(2 * MINUTE, 30, 9),
    "day": Scale(HOUR, 24, 7),
    "week": Scale(6 * HOUR, 28, 7),
}
DEFAULT_SCALE = "day"


class Window(NamedTuple):
    name: str
    edges: list[int]
    # The index of the span that has now in it.
    present: int
    # For each span, its times in words, and its label on the axis if it has one.
    names: list[str]
    labels: list[str]


def make_window(name: str, now: int, zone_name: str) -> Window:
    if name not in SCALES:
        raise ConfigError(f"a timeline shows an hour, a day or a week, and not {name!r:.80}")
    step, past, future = SCALES[name]
    zone = find_zone(zone_name)
    # Whole hours only, as the store counts by the hours of UTC.
    offset = (to_datetime(now, zone).utcoffset() or timedelta()) // timedelta(hours=1) * HOUR
    first = now - (now + offset) % step - past * step
    edges = [first + index * step for index in range(past + future + 2)]
    times = [to_datetime(edge, zone) for edge in edges]
    names = [f"{start:%a %H:%M} to {end:%H:%M}" for start, end in pairwise(times)]
    return Window(name, edges, past, names, [_label(name, start) for start in times[:-1]])


def _label(scale: str, start: datetime) -> str:
    """Each twenty minutes, each six hours, or each day."""
    if scale == "week":
        return f"{start:%a}" if start.hour < 6 else ""
    is_round = start.minute % 20 < 2 if scale == "hour" else start.hour % 6 == 0
    return f"{start:%H:%M}" if is_round else ""
