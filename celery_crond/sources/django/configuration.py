"""What django-celery-beat means for an app's configuration. It imports nothing of Django."""

import sys
from collections.abc import Mapping
from typing import Any

from celery_crond.settings import Settings
from celery_crond.util.text import printable

DJANGO_SOURCE = "django_celery_beat"


def is_installed() -> bool:
    """Django loads the models of each installed app, and Celery sets Django up."""
    return "django_celery_beat.models" in sys.modules


def is_one_off(entry: object) -> bool:
    """Such an entry of `beat_schedule` is left to its row, which remembers that it has run."""
    return isinstance(entry, Mapping) and bool(entry.get("one_off"))


def find_rowless_one_offs(entries: Mapping[Any, Any], settings: Settings) -> list[str]:
    if DJANGO_SOURCE in (settings.sources or ()):
        return []
    cause = f"one_off needs a row; put {DJANGO_SOURCE!r} in crond_sources, or schedule a time"
    return [printable(f"{name!r}: {cause}") for name, entry in entries.items() if is_one_off(entry)]


def adapt_entries(entries: Mapping[Any, Any]) -> dict[Any, Any]:
    """`DatabaseScheduler` takes the fields of a row as keys of an entry."""
    return {
        name: _adapt(entry) if isinstance(entry, Mapping) else entry
        for name, entry in entries.items()
        if not is_one_off(entry)
    }


def _adapt(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    options = entry.get("options") or {}
    if not isinstance(options, Mapping):
        return entry
    adapted, options = dict(entry), dict(options)
    adapted.pop("one_off", None)
    if seconds := options.pop("expire_seconds", None):
        options["expires"] = seconds
    if start := adapted.pop("start_time", None):
        adapted["start"] = start
    if end := adapted.pop("expires", None):
        adapted["end"] = options["expires"] = end
    return adapted | {"options": options}
