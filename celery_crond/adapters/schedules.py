"""What Celery's schedule objects keep to themselves."""

import copy
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any

from celery import schedules

# Celery attaches these to a schedule object as it is used, so they are no part of its meaning.
RUNTIME_ATTRIBUTES = ("_app", "tz", "utc_enabled", "_orig_kwargs", "nowfun")


def field_as_written(crontab: Any, name: str) -> str:
    """The public field is a set of numbers. Whether it began with `*` matters at a clock change."""
    return str(getattr(crontab, f"_orig_{name}"))


def make_crontab_for_show(written: Mapping[str, str], app: Any) -> Any:
    """Sentry reads the fields as they were written. Celery could not parse all that it takes."""
    shown = schedules.crontab(app=app)
    for name, text in written.items():
        setattr(shown, f"_orig_{name}", text)
    return shown


def zone_of_fields(crontab: Any, app: Any, now: datetime) -> tzinfo | None:
    """The zone in which Celery reads the fields. From 5.7 on, it is not that of `nowfun`."""
    crontab = copy.copy(crontab)
    crontab.app = app
    _, _, now_in_zone = crontab.remaining_delta(now)
    zone: tzinfo | None = now_in_zone.tzinfo
    return zone
