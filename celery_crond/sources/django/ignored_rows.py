"""Finds the rows that would stop in silence, because `crond_sources` is not set."""

from collections.abc import Collection
from typing import NamedTuple

from celery_crond.settings import Settings
from celery_crond.sources.django.configuration import DJANGO_SOURCE, is_installed
from celery_crond.sources.source import SourceFailed

# In seconds.
_PATIENCE = 5.0


class IgnoredRows(NamedTuple):
    error: str | None = None
    notice: str | None = None


def find_ignored_rows(settings: Settings, configured: Collection[str]) -> IgnoredRows:
    if settings.sources is not None or not is_installed():
        return IgnoredRows()
    from celery_crond.sources.django.table import PeriodicTaskTable

    table = PeriodicTaskTable(settings)
    choices = f"Set crond_sources to [{DJANGO_SOURCE!r}] to use its rows, or to [] to ignore them"
    try:
        own, switched_off = table.call(_PATIENCE, lambda: table.find_rows_that_matter(configured))
    except SourceFailed as error:
        return IgnoredRows(notice=f"django-celery-beat's rows were not checked: {error}. {choices}")
    if own:
        found = f"{len(own)} enabled row(s) that would not run, such as {own[0]!r}"
        return IgnoredRows(error=f"django-celery-beat has {found}. {choices}")
    if switched_off:
        found = f"{len(switched_off)} job(s) that will run, such as {switched_off[0]!r}"
        return IgnoredRows(notice=f"django-celery-beat's rows disable {found}. {choices}")
    return IgnoredRows()
