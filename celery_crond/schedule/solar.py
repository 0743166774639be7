"""The slots of Celery's `solar`. The only module that uses ephem.

ephem's answer depends a little on where its search starts. So each event is looked for from the
noon of its own day, and every beat finds the same slot.
"""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.schedule.slots import Stepped
from celery_crond.util.text import describe_missing_extra
from celery_crond.util.times import DAY, SECOND, to_datetime, to_ms

# A slot is up to this much before its event and never after it, so that one which another
# scheduler has sent does not look as if it were still owed.
SOLAR_LEAD = 2 * SECOND

_NOON = "solar_noon"
# In degrees. Sunrise and sunset go by the sun's upper edge, and twilight by its centre.
_HORIZONS = {"sunrise": "-0:34", "sunset": "-0:34"}
_TWILIGHT_HORIZONS = {"civil": "-6", "nautical": "-12", "astronomical": "-18"}
# An event that does not come in this many days never does.
_DAYS_SEARCHED = 370


def import_ephem() -> Any:
    try:
        import ephem
    except ModuleNotFoundError:
        raise ConfigError(describe_missing_extra("a solar schedule", "solar")) from None
    return ephem


def write_solar(schedule: Any) -> str:
    """The rule of a timing: the event, the latitude and the longitude."""
    rule = f"{schedule.event} {float(schedule.lat)} {float(schedule.lon)}"
    if solar_slots(rule).next_after(datetime(2025, 1, 1, tzinfo=UTC)) is None:
        raise ConfigError(f"that time never comes: there is no {schedule.event} at that place")
    return rule


def solar_slots(rule: str) -> Stepped:
    def next_after(instant: datetime) -> datetime | None:
        after = to_ms(instant)
        # A day's dusk can fall on the next day in UTC.
        first_day = after // DAY - 1
        for day in range(first_day, first_day + _DAYS_SEARCHED):
            if (slot := _slot_on(day, rule)) is not None and slot > after:
                return to_datetime(slot)
        return None

    return Stepped(next_after)


@lru_cache(maxsize=16_384)
def _slot_on(day: int, rule: str) -> int | None:
    """`day` is counted from 1970, by the sun's own time at that place."""
    ephem = import_ephem()
    event, latitude, longitude = rule.split()
    place, sun = ephem.Observer(), ephem.Sun()
    place.lat, place.lon, place.pressure = latitude, longitude, 0
    midnight = to_datetime(day * DAY - round(float(longitude) / 360 * DAY))
    found = noon = place.next_transit(sun, start=midnight.replace(tzinfo=None))
    if event != _NOON:
        twilight = _TWILIGHT_HORIZONS.get(event.partition("_")[2])
        place.horizon = twilight or _HORIZONS[event]
        is_morning = event == "sunrise" or event.startswith("dawn")
        search = place.previous_rising if is_morning else place.next_setting
        try:
            found = search(sun, start=noon, use_center=twilight is not None)
        except ephem.CircumpolarError:
            return None
        if abs(found - noon) > 0.55:  # In days. It is the event of another day.
            return None
    instant = to_ms(found.datetime().replace(tzinfo=UTC))
    return (round(instant / SECOND) - 1) * SECOND
