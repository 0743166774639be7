"""Checks entries that are to be stored, one by one, so that a bad one stops no other."""

from collections.abc import Mapping
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.schedule.labels import read_name
from celery_crond.sources.catalog import Catalog, describe_twin
from celery_crond.sources.preparing import CheckedEntry, Preparer
from celery_crond.util.text import printable


def sort_out_names(
    entries: Mapping[Any, object], configured: Mapping[str, str]
) -> tuple[dict[str, object], list[str]]:
    """The entries that may have their names, and what is wrong with each of the others.

    `configured` has the name of each configured job, by that name in lower case.
    """
    named, problems, spellings = {}, [], dict[str, str]()
    for name, entry in entries.items():
        try:
            folded = read_name(name, "a job's name").casefold()
            if folded in configured:
                raise ConfigError(f"the configuration declares {configured[folded]!r}")
            if (twin := spellings.setdefault(folded, name)) != name:
                raise ConfigError(describe_twin(twin))
            named[name] = entry
        except ConfigError as error:
            problems.append(printable(f"{name!r:.200}: {error}"))
    return named, problems


def check_entries(
    preparer: Preparer, entries: Mapping[Any, object], configured: Catalog
) -> tuple[list[CheckedEntry], list[str]]:
    """The entries that can be used, and what is wrong with each of the others."""
    named, problems = sort_out_names(entries, configured.spellings)
    checked = []
    for name, entry in named.items():
        try:
            checked.append(preparer.read(name, entry))
        except ConfigError as error:
            problems.append(printable(f"{name!r:.200}: {error}"))
    return checked, problems
