"""Shows a job's schedule to Sentry's monitors, which know only Celery's own two classes."""

import re
import sys
from datetime import timedelta
from typing import Any

from celery.schedules import schedule

from celery_crond.adapters.schedules import make_crontab_for_show
from celery_crond.schedule.job import Job
from celery_crond.schedule.plain_cron import find_cron_fields, find_period
from celery_crond.util.times import MINUTE


def is_sentry_loaded() -> bool:
    return "sentry_sdk.integrations.celery" in sys.modules


def describe_for_sentry(job: Job, app: Any) -> Any:
    """Text makes Sentry set up no monitor, which is better than one that raises false alarms."""
    zone, period = _name_for_sentry(job.zone), find_period(job.timing)
    if job.policy.exclusions:
        return job.timing.text
    if zone and (cron_fields := find_cron_fields(job.timing)):
        described = make_crontab_for_show(cron_fields, app)
    elif period and period % MINUTE == 0:
        described = schedule(timedelta(milliseconds=period), app=app)
    else:
        return job.timing.text
    described.tz = zone or "UTC"
    return described


def _name_for_sentry(zone: str) -> str | None:
    """It takes only IANA names, in which a fixed offset has whole hours and the other sign."""
    if not (offset := re.fullmatch(r"UTC([+-]\d\d):(\d\d)", zone)):
        return zone
    return f"Etc/GMT{-int(offset[1]):+d}" if offset[2] == "00" else None
