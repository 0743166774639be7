"""The value of a lock: who holds it."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from celery_crond.locks.host import host_id, this_worker
from celery_crond.locks.probe import ProcessProbe
from celery_crond.runs.ending import HolderSummary
from celery_crond.util.times import SECOND, to_iso
from celery_crond.util.tokens import new_token

_start_times: dict[tuple[int, type], float | None] = {}


class Holder(NamedTuple):
    host: str
    pid: int
    since: int
    task_id: str | None
    token: str
    host_id: str
    # As the process probe gives it; None if the probe could not.
    started: float | None
    worker: str
    host_ttl: int
    # Counts the task's retries and requeues.
    attempt: int = 0
    # An operator's run, for which a scheduled run waits and is not dropped.
    is_backfill: bool = False
    # The path of the scheduled run that it is part of.
    run: Sequence[str] | None = None

    def to_value(self) -> str:
        return json.dumps(self._asdict())

    def summary(self) -> HolderSummary:
        since = to_iso(self.since)
        return {"host": self.host, "pid": self.pid, "since": since, "task_id": self.task_id}


def new_holder(
    probe: ProcessProbe,
    host_ttl: int,
    task_id: str | None,
    *,
    attempt: int = 0,
    is_backfill: bool = False,
    run: Sequence[str] | None = None,
) -> Holder:
    """This process, with a token that no other attempt on a lock has."""
    worker, pid = this_worker(), os.getpid()
    return Holder(
        host=worker.host,
        pid=pid,
        started=_own_start_time(probe, pid),
        since=int(time.time() * SECOND),
        task_id=task_id,
        token=new_token(),
        host_id=host_id(),
        worker=worker.id,
        host_ttl=host_ttl,
        attempt=attempt,
        is_backfill=is_backfill,
        run=run,
    )


def _own_start_time(probe: ProcessProbe, pid: int) -> float | None:
    key = (pid, type(probe))
    if key not in _start_times:
        with suppress(Exception):  # A probe that fails costs a verdict, not the lock.
            _start_times[key] = probe.start_time(pid) if probe.is_usable() else None
    return _start_times.get(key)


def read_holder(value: str | bytes) -> Holder | None:
    """None for a value that this package did not write."""
    try:
        fields = json.loads(value)
        holder = Holder(**{name: fields[name] for name in Holder._fields if name in fields})
        holder.summary()  # Raises if `since` is no time.
    except (ValueError, TypeError, OverflowError):
        return None
    return holder if isinstance(holder.pid, int) and holder.pid > 0 else None
