"""Reads when each job last ran from the file that stock beat keeps."""

import os
import shelve
from pathlib import Path

from celery_crond.errors import ConfigError
from celery_crond.sources.catalog import Catalog, stable_name
from celery_crond.util.text import describe_error
from celery_crond.util.times import assume_utc, to_ms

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
                entries = shelf["entries"]
            break
        except Exception as error:
            cause = describe_error(error)
    else:
        raise ConfigError(
            f"{str(given)!r} can't be read as stock beat's file ({cause}); stop that beat first, "
            "and use the Python that it ran on"
        )
    last_runs, seen = {}, Catalog()
    for key, entry in entries.items():
        last_runs[stable_name(key, dict(entry), seen)] = to_ms(assume_utc(entry.last_run_at))
    return last_runs
