"""What a process and its keeper tell each other, and in which files. Times are monotonic."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from celery_crond.util.times import SECOND

# A process's files are named `pid-start-token`, with these suffixes. Each record of the journal is
# a list of entries. The status is one record. Credentials go through a pipe, so no file has them.
JOURNAL, STATUS, CREDENTIALS = ".journal", ".status", ".credentials"

# A lock is TAKING until the store has answered. A LEFT hold is the keeper's to see through.
TAKING, HELD, RELEASING, LEFT, DROPPED = "taking", "held", "releasing", "left", "dropped"
# A worker's wish for a marker, for as long as it lives.
STANDING = "standing"


class JournalEntry(NamedTuple):
    """One hold of a process: its `spec` never changes, its `detail` comes with the phase."""

    token: str
    phase: str
    detail: Any
    spec: dict[str, Any]


class KeeperStatus(NamedTuple):
    # When the holder of each lock must stop, unless it is renewed first.
    stops: dict[str, float]
    # The LEFT holds that the keeper has seen through.
    done: list[str]
    needs_credentials: bool = False


def remove_files(journal: Path) -> None:
    for suffix in (JOURNAL, STATUS, CREDENTIALS):
        with suppress(OSError):
            journal.with_suffix(suffix).unlink()


def stop_time(renewed_at: float, lease: int | None) -> float:
    """When a holder is told to stop, counted from when its last renewal was asked for."""
    if lease is None:
        return math.inf
    return renewed_at + lease / SECOND - min(0.2 * lease / SECOND, 5.0)


def kill_grace(lease: int | None) -> float:
    """How long it then has before it is killed, which is still before its lease ends."""
    return 4.0 if lease is None else min(0.13 * lease / SECOND, 4.0)
