"""Tells when a crontab that names no zone may be meant for another than UTC."""

import time
from typing import Any, NamedTuple, Self

from celery_crond.errors import ConfigError
from celery_crond.schedule.job import Job
from celery_crond.util.times import DAY, SECOND, find_zone, name_zone, to_datetime

_CURE = (
    "so it is not clear in which zone this file's times are; put CRON_TZ=ZONE at its top, "
    "or give --timezone (in a Celery app, the setting timezone)"
)
# The days ahead on which a zone is compared with UTC, so that its summer time is seen.
_DAYS_COMPARED = range(0, 366, 30)


class ZoneCheck(NamedTuple):
    is_zone_given: bool
    # The machine's zone, if that counts and is not UTC.
    machine_zone: str | None = None

    @classmethod
    def for_scheduling(cls, app: Any) -> Self:
        times = [time.localtime(instant // SECOND) for instant in _instants_compared()]
        is_utc = not any(local.tm_gmtoff for local in times)
        abbreviations = "/".join(dict.fromkeys(local.tm_zone for local in times))
        return cls(bool(app.conf.timezone), None if is_utc else abbreviations)

    @classmethod
    def for_running(cls, app: Any) -> Self:
        """A worker runs what it is sent, so the zone of its own machine does not matter."""
        return cls(bool(app.conf.timezone))

    def find_doubt(self, job: Job) -> str | None:
        if self.is_zone_given or job.entry["timezone"] or not job.timing.zone:
            return None
        if (files_zone := job.entry["env"].get("TZ")) and not _is_utc(files_zone):
            return f"the file sets TZ={files_zone:.80} and no zone for its schedule, {_CURE}"
        if self.machine_zone:
            return f"this machine's zone is {self.machine_zone} and no zone is given, {_CURE}"
        return None


def _is_utc(name: str) -> bool:
    try:
        zone = find_zone(name_zone(name.removeprefix(":")))
    except ConfigError:
        return name in ("UTC0", "GMT0")
    return not any(to_datetime(instant, zone).utcoffset() for instant in _instants_compared())


def _instants_compared() -> list[int]:
    now = int(time.time()) * SECOND
    return [now + days * DAY for days in _DAYS_COMPARED]
