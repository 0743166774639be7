"""Shows a job's schedule to Sentry's monitors, which know only Celery's own two classes."""

import re
import sys
from datetime import timedelta
from functools import lru_cache
from typing import Any

from celery.schedules import schedule

from celery_crond.adapters.schedules import make_crontab_for_show
from celery_crond.schedule.job import Job
from celery_crond.schedule.plain_cron import find_cron_fields, find_period
from celery_crond.schedule.read_schedule import CRONTAB_FIELDS
from celery_crond.schedule.timing import Timing
from celery_crond.util.times import MINUTE


def is_sentry_loaded() -> bool:
    return "sentry_sdk.integrations.celery" in sys.modules


def describe_for_sentry(job: Job, app: Any) -> Any:
    """A Celery schedule, or else text, for which Sentry sets up no monitor."""
    if job.policy.exclusions:
        return job.timing.text  # A monitor would raise a false alarm on each excluded day.
    return _describe_timing(job.timing, _name_for_sentry(job.zone), app)


@lru_cache(maxsize=4096)  # Each send asks.
def _describe_timing(timing: Timing, zone: str | None, app: Any) -> Any:
    if zone and (cron_fields := find_cron_fields(timing)):
        described = make_crontab_for_show(dict(zip(CRONTAB_FIELDS, cron_fields, strict=True)), app)
    elif (period := find_period(timing)) and period % MINUTE == 0:
        described = schedule(timedelta(milliseconds=period), app=app)
    else:
        return timing.text
    described.tz = zone or "UTC"
    return described


def _name_for_sentry(zone: str) -> str | None:
    """It takes only IANA names, in which a fixed offset has whole hours and the other sign."""
    if not (offset := re.fullmatch(r"UTC([+-]\d\d):(\d\d)", zone)):
        return zone
    return f"Etc/GMT{-int(offset[1]):+d}" if offset[2] == "00" else None
