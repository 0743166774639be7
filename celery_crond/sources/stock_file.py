"""Reads when each job last ran from the file that stock beat keeps."""

import os
import shelve
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.sources.catalog import Catalog, stable_name
from celery_crond.util.text import describe_error
from celery_crond.util.times import parse_instant

# Python's dbm modules add these to the name that they are given.
_SUFFIXES = (".db", ".dat", ".dir", ".bak")


def read_last_runs(path: str | os.PathLike[str]) -> dict[str, int]:
    """The file is a pickle, so reading it runs whatever code it names."""
    given = Path(path).expanduser()
    stem = given.with_suffix("") if given.suffix in _SUFFIXES else given
    if not any(Path(f"{given}{suffix}").is_file() for suffix in ("", *_SUFFIXES)):
        raise ConfigError(f"there is no file {str(given)!r}")
    # GNU's dbm adds nothing, so a name that ends in .db may be the whole name.
    for name in dict.fromkeys([given, stem]):
        try:
            with shelve.open(str(name), "r") as shelf:
                return _find_last_runs(shelf["entries"])
        except Exception as error:
            cause = describe_error(error)
    raise ConfigError(
        f"{str(given)!r} can't be read as stock beat's file ({cause}); stop that beat first, "
        "and use the Python that it ran on"
    )


def _find_last_runs(entries: Mapping[str, Any]) -> dict[str, int]:
    last_runs, seen = {}, Catalog()
    for key, entry in entries.items():
        name = stable_name(key, dict(entry), seen)
        last_runs[name] = parse_instant(entry.last_run_at, "last_run_at", "UTC")
    return last_runs
