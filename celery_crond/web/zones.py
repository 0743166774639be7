"""The zone in which a viewer sees all times."""

from contextlib import suppress
from datetime import timedelta
from functools import cache
from zoneinfo import available_timezones

from flask import g, request
from werkzeug import Response

from celery_crond.errors import ConfigError
from celery_crond.util.times import name_zone
from celery_crond.web.cookies import set_cookie

_COOKIE = "crond_zone"
_CONTINENTS = "Africa America Antarctica Asia Atlantic Australia Europe Indian Pacific".split()


def viewers_zone() -> str:
    """The one that they have picked, or else the app's."""
    if "zone" not in g:
        g.zone = g.control.default_zone() if "control" in g else "UTC"
        with suppress(ConfigError):
            g.zone = name_zone(request.cookies.get(_COOKIE) or g.zone)
    return str(g.zone)


def remember_zone(response: Response, zone: str) -> None:
    set_cookie(response, _COOKIE, name_zone(zone), timedelta(days=365))


@cache
def list_zones() -> list[str]:
    places = (zone for zone in available_timezones() if zone.partition("/")[0] in _CONTINENTS)
    return ["UTC", *sorted(places)]
