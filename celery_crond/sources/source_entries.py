"""Checks the entries of a source's reading, one by one, so that a bad one stops no other."""

from collections.abc import Collection, Mapping
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.schedule.labels import read_name
from celery_crond.sources.catalog import describe_twin
from celery_crond.sources.preparing import CheckedEntry, Preparer
from celery_crond.util.text import printable


def sort_out_names(
    entries: Mapping[Any, object], configured: Collection[str]
) -> tuple[dict[str, object], list[str]]:
    """The entries that may have their names, and what is wrong with each of the others."""
    spellings = {name.casefold(): name for name in configured}
    named, problems = {}, []
    for name, entry in entries.items():
        try:
            twin = spellings.setdefault(read_name(name, "a job's name").casefold(), name)
            if twin in configured:
                raise ConfigError(f"the configuration declares {twin!r}")
            if twin != name:
                raise ConfigError(describe_twin(twin))
            named[name] = entry
        except ConfigError as error:
            problems.append(printable(f"{name!r:.200}: {error}"))
    return named, problems


def read_source_entry(preparer: Preparer, name: str, entry: object) -> CheckedEntry:
    """Raises ConfigError if it is broken."""
    if isinstance(entry, ConfigError):
        raise entry
    return preparer.read(name, entry)
