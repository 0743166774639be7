"""The files through which a worker's processes and their keeper talk. Times are monotonic."""

import json
import math
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from ...times import SECOND

JOURNAL_SUFFIX = ".journal"

# A lock is TAKING until the store has answered. A LEFT hold is the keeper's to see through.
TAKING, HELD, RELEASING, LEFT = "taking", "held", "releasing", "left"
# A worker's wish for a marker, for as long as it lives.
STANDING = "standing"


class Entry(NamedTuple):
    """One hold of a process: its `spec` never changes, its `detail` comes with the phase."""

    token: str
    phase: str
    detail: Any
    spec: dict[str, Any]


class Report(NamedTuple):
    # When the holder of each lock must stop, unless it is renewed first.
    stops: dict[str, float]
    done: list[str]


def write_journal(descriptor: int, text: str) -> None:
    # One write, never truncated: the length and the checksum tell a reader what is whole.
    data = text.encode()
    os.pwrite(descriptor, b"%d %d " % (len(data), zlib.crc32(data)) + data, 0)


def read_journal(descriptor: int) -> list[Entry] | None:
    """None if it was caught in the middle of a write."""
    try:
        size, checksum, rest = os.pread(descriptor, os.fstat(descriptor).st_size, 0).split(b" ", 2)
        data = rest[: int(size)]
        if zlib.crc32(data) != int(checksum):
            return None
    except ValueError:
        return None
    return [Entry(*entry) for entry in json.loads(data)]


def write_report(home: Path, report: Report) -> None:
    draft = home / "report.new"
    draft.write_text(json.dumps(report))
    draft.replace(home / "report")


def read_report(home: Path) -> Report | None:
    try:
        return Report(*json.loads((home / "report").read_bytes()))
    except (OSError, ValueError):
        return None


def stop_time(renewed_at: float, lease: int | None) -> float:
    """When a holder is told to stop, counted from when its last renewal was asked for."""
    if lease is None:
        return math.inf
    return renewed_at + lease / SECOND - min(0.2 * lease / SECOND, 5.0)


def stop_grace(lease: int | None) -> float:
    """How long it then has before it is killed, which is still before its lease ends."""
    return 4.0 if lease is None else min(0.13 * lease / SECOND, 4.0)
