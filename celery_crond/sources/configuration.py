"""Collects the jobs that an app's configuration declares."""

from collections.abc import Mapping
from typing import Any

from celery.backends.base import DisabledBackend
from celery.schedules import crontab

from celery_crond.errors import ScheduleError
from celery_crond.schedule.entries import Defaults
from celery_crond.settings import Settings
from celery_crond.sources.catalog import Catalog
from celery_crond.sources.crontab_files import read_crontab_files
from celery_crond.sources.crontab_jobs import with_crontabs
from celery_crond.sources.crontab_zone import ZoneCheck
from celery_crond.sources.django import configuration as django
from celery_crond.sources.message_check import MessageCheck
from celery_crond.util.times import SECOND, name_zone

# Celery's own job, which is named after its task.
CLEANUP_JOB = "celery.backend_cleanup"


def load_catalog(settings: Settings) -> Catalog:
    """The jobs that can be read. Call `checked()` on it to insist that all can."""
    app, configured = settings.app, load_entries(settings)
    files = read_crontab_files(settings)
    return with_crontabs(configured, files, entry_defaults(app), ZoneCheck.for_scheduling(app))


def load_entries(
    settings: Settings,
    extra_entries: Mapping[str, Any] | None = None,
    *,
    only_actions: bool = False,
) -> Catalog:
    """The jobs of `beat_schedule` alone."""
    catalog, defaults = Catalog(), entry_defaults(settings.app)
    entries = settings.app.conf.beat_schedule or {}
    if not isinstance(entries, Mapping):
        raise ScheduleError([f"beat_schedule is a mapping, not a {type(entries).__name__}"])
    if django.is_installed():
        catalog.problems += django.find_rowless_one_offs(entries, settings)
        entries = django.adapt_entries(entries)
    entries = {**_cleanup_entry(settings.app), **entries, **(extra_entries or {})}
    if only_actions:
        entries = {
            key: entry
            for key, entry in entries.items()
            if isinstance(entry, Mapping) and entry.get("task") is None
        }
    catalog.add_all(entries, defaults)
    return catalog


def entry_defaults(app: Any) -> Defaults:
    conf, deadline = app.conf, app.conf.beat_cron_starting_deadline
    channels = Settings(app).channels
    return Defaults(
        name_zone(conf.timezone or "UTC") if conf.timezone or conf.enable_utc else None,
        None if deadline is None else max(int(deadline * SECOND), SECOND),
        MessageCheck(app).refuse_what_must_fail,
        # A process that lacks a URL may not know its name either.
        frozenset(channels if all(channels.values()) else ()),
    )


def _cleanup_entry(app: Any) -> dict[str, Any]:
    backend = app.conf.result_expires and app.backend
    if not backend or backend.supports_autoexpire or isinstance(backend, DisabledBackend):
        return {}
    entry = {
        "task": CLEANUP_JOB,
        "schedule": crontab("0", "4", "*"),
        "options": {"expires": 12 * 3600},
        "timezone": app.conf.timezone or "UTC",
    }
    return {CLEANUP_JOB: entry}
