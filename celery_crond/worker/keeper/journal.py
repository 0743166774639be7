"""A process's side of the keeper: the journal of its resources."""

import logging
import os
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from celery_crond.errors import KeeperError
from celery_crond.locks.host import this_worker
from celery_crond.runs.ending import Ending, NextAttempt
from celery_crond.store.connection import StoreConnection
from celery_crond.util.logs import log
from celery_crond.util.platforms import IS_POSIX, after_fork
from celery_crond.util.pool_process import is_pool_process
from celery_crond.util.unpatched import unpatched
from celery_crond.worker.keeper.channel import Channel
from celery_crond.worker.keeper.home import possible_homes
from celery_crond.worker.keeper.protocol import (
    Phase,
    Resource,
    write_journal_entry,
    write_removal,
    write_resource,
)

_START_PATIENCE = 30.0
# While no keeper reads the journal, no more than this many finished runs wait in it.
_MOST_LEFT_FOR_KEEPER = 1000


class StopOrders(NamedTuple):
    """Each has monotonic times by token, as a `KeeperStatus` does."""

    stop_times: dict[str, float]
    requested: dict[str, float]


class TrackedResource:
    """A resource under its token, ready to be put in the journal."""

    __slots__ = ("text", "token")

    def __init__(self, token: str, resource: Resource) -> None:
        self.token = token
        self.text = write_resource(resource, is_killable=is_pool_process())


class Journal:
    def __init__(self) -> None:
        self._channels: dict[str | None, Channel] = {}
        self.reset()

    def reset(self) -> None:
        for channel in self._channels.values():
            channel.close()
        self._channels = {}
        # The entry of each resource as JSON, by its token.
        self._lines: dict[str, str] = {}
        self._permanent: set[str] = set()
        self._left_for_keeper: set[str] = set()
        self._lock = unpatched("_thread", "allocate_lock")()
        self._logged_failure = ""

    @property
    def is_empty(self) -> bool:
        return len(self._lines) == len(self._permanent)

    def attach(self, connection: StoreConnection | None, *, wait: bool) -> None:
        """Before each new resource: makes sure of room for it, and of a keeper for the store.

        With `wait`, that keeper is at work when this returns. Raises KeeperError.
        """
        if not IS_POSIX:
            raise KeeperError("the keeper process needs a POSIX system")
        key, lines = connection.id if connection else None, self._lines.values()
        deadline, pause = time.monotonic() + _START_PATIENCE, 0.002
        while True:
            with self._lock:
                if (channel := self._channels.get(key)) is None:
                    channel = self._channels[key] = Channel(connection, lines)
                is_at_work = channel.maintain(lines, needs_room=True)
                needs_credentials = is_at_work and wait and channel.needs_credentials()
            if is_at_work or not wait:
                break
            if time.monotonic() > deadline:
                raise KeeperError(f"the keeper process did not start in {_START_PATIENCE:.0f} s")
            time.sleep(pause)
            pause = min(pause * 1.3, 0.05)
        if needs_credentials:
            channel.send_credentials()  # Now, as the task may not let go of the GIL again.

    def adopt(self, connection: StoreConnection) -> None:
        """Looks after a keeper for the store from now on, if a pool process has started one."""
        homes = (
            () if connection.id in self._channels else possible_homes(this_worker(), connection.id)
        )
        if any(map(os.path.exists, homes)):
            with suppress(KeeperError):  # The pool process has said so.
                self.attach(connection, wait=False)

    def put(
        self,
        resource: TrackedResource,
        phase: Phase,
        detail: int | Ending | NextAttempt | None = None,
    ) -> None:
        line = write_journal_entry(resource.token, phase, detail, resource.text)
        with self._lock:
            self._lines[resource.token] = line
            if phase is Phase.PERMANENT:
                self._permanent.add(resource.token)
            self._write(line)

    def remove(self, resource: TrackedResource) -> None:
        with self._lock:
            self._remove(resource.token)

    def leave_for_keeper(self, run: TrackedResource, result: Ending | NextAttempt) -> None:
        """For a run that is recorded. It stays until the keeper has seen it."""
        if not self._channels or len(self._left_for_keeper) >= _MOST_LEFT_FOR_KEEPER:
            return self.remove(run)
        self._left_for_keeper.add(run.token)
        brief = (
            replace(result, output=None, traceback=None) if isinstance(result, Ending) else result
        )
        return self.put(run, Phase.RECORDED, brief)

    def poll(self) -> StopOrders:
        """Reads the statuses, and replaces a keeper that is gone."""
        orders = StopOrders({}, {})
        for channel in list(self._channels.values()):
            with self._lock:
                status = channel.read_status()
                orders.stop_times.update(status.stop_times)
                orders.requested.update(status.requested_stops)
                for token in status.done:
                    self._remove(token)
                if channel.needs_credentials():
                    channel.send_credentials_soon()
            self._maintain(channel)
        return orders

    def _maintain(self, channel: Channel) -> None:
        try:
            with self._lock:
                if channel.maintain(self._lines.values()):
                    self._logged_failure = ""
        except KeeperError as error:
            if str(error) != self._logged_failure:
                self._logged_failure = str(error)
                log_keeper_failure(error)

    def _remove(self, token: str) -> None:
        self._left_for_keeper.discard(token)
        if self._lines.pop(token, None):
            self._write(write_removal(token))

    def _write(self, change: str) -> None:
        for channel in self._channels.values():
            channel.write(change, self._lines.values())


def log_keeper_failure(error: KeeperError) -> None:
    log(logging.ERROR, "keeper_failed", "{error}", error=str(error))


journal = Journal()
after_fork(journal.reset)
