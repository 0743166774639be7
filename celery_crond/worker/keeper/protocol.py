"""What a process and its keeper tell each other, and in which files. Times are monotonic."""

import json
import math
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

from celery_crond.runs.ending import Ending, NextAttempt, read_result, write_result
from celery_crond.store.runs import Delivery
from celery_crond.store.store import Store
from celery_crond.util.times import SECOND

# A process's files are named `pid-start-token`, with these suffixes. Each record of the journal is
# a list of entries. The status is one record. Credentials go through a pipe, so no file has them.
JOURNAL, STATUS, CREDENTIALS = ".journal", ".status", ".credentials"
# The seconds that a body has to end, once it is asked to stop.
STOP_GRACE = 5.0


class StoreRef(NamedTuple):
    """Names a store without its address, which may hold a password."""

    connection_id: str
    namespace: str
    host_ttl: int

    @classmethod
    def of(cls, store: Store) -> Self:
        return cls(store.connection.id, store.namespace, store.host_ttl)


class LockResource(NamedTuple):
    """A lock in Redis. The keeper renews it, and frees it when its process dies."""

    store: StoreRef
    name: str
    value: str
    lease: int | None
    taken_at: float


class RunResource(NamedTuple):
    """An attempt of a run. The keeper records how it ended if its process can't."""

    store: StoreRef
    delivery: Delivery
    # When Celery's hard time limit ends it.
    time_limit_at: float


class MarkerResource(NamedTuple):
    """The worker's marker in a store's host registry. The keeper renews it by its heartbeat."""

    store: StoreRef


class CommandResource(NamedTuple):
    """A shell command. The keeper kills it when its process dies, or loses one of these locks."""

    run_id: str
    lock_tokens: list[str]


class TimerResource(NamedTuple):
    """A timeout. The keeper kills its process if it still runs at that time."""

    kill_at: float


StoredResource = LockResource | RunResource | MarkerResource
Resource = StoredResource | CommandResource | TimerResource
_RESOURCE_TYPES = {kind.__name__: kind for kind in get_args(Resource)}


class Phase(StrEnum):
    # A lock or an admission that has been asked for. The store may or may not have granted it.
    TAKING = "taking"
    ACTIVE = "active"
    # Its process is freeing the lock, or recording the run.
    RELEASING = "releasing"
    # Its process could not reach the store, so the keeper frees or records it.
    HANDED_OVER = "handed_over"
    # A run that its process has recorded. The keeper remembers it, in case the store forgets.
    RECORDED = "recorded"
    # A marker that stays for as long as its worker lives.
    PERMANENT = "permanent"
    REMOVED = "removed"


class JournalEntry(NamedTuple):
    """One resource of a process. In the journal, a later entry replaces one with its token."""

    token: str
    phase: Phase
    # What was not known at first: a lock's fencing token, a command's pid, or a run's result.
    detail: int | Ending | NextAttempt | None
    resource: Resource
    # Only a prefork pool's process is replaced when it is killed.
    is_killable: bool


class KeeperStatus(NamedTuple):
    # When the holder of each lock must stop, unless it is renewed first.
    stop_times: dict[str, float]
    # The tokens of resources that were left to the keeper, and that it has dealt with.
    done: list[str]
    # Since when each of these attempts and holders is asked to stop.
    requested_stops: dict[str, float]
    needs_credentials: bool = False


def write_resource(resource: Resource, is_killable: bool) -> str:
    """The part of an entry that never changes, which is therefore written only once."""
    return json.dumps([type(resource).__name__, resource, is_killable])


def write_journal_entry(
    token: str, phase: Phase, detail: int | Ending | NextAttempt | None, resource_text: str
) -> str:
    data = write_result(detail) if isinstance(detail, Ending | NextAttempt) else detail
    return f'["{token}","{phase}",{json.dumps(data)},{resource_text}]'


def write_removal(token: str) -> str:
    return f'["{token}","{Phase.REMOVED}",null,null]'


def read_journal_entry(data: list[Any]) -> JournalEntry | None:
    """None for a removal. The token is the first item either way."""
    token, phase, detail, written_resource = data
    if phase == Phase.REMOVED:
        return None
    type_name, fields, is_killable = written_resource
    resource = _RESOURCE_TYPES[type_name](*fields)
    if isinstance(resource, StoredResource):
        resource = resource._replace(store=StoreRef(*resource.store))
    if isinstance(resource, RunResource):
        resource = resource._replace(delivery=Delivery(*resource.delivery))
    detail = read_result(detail) if isinstance(detail, dict) else detail
    return JournalEntry(token, Phase(phase), detail, resource, is_killable)


def remove_files(journal: Path) -> None:
    for suffix in (JOURNAL, STATUS, CREDENTIALS):
        with suppress(OSError):
            journal.with_suffix(suffix).unlink()


def stop_time(renewed_at: float, lease: int | None) -> float:
    """When a holder is told to stop: a fifth of its lease before that ends, and at most 5 s.

    The lease counts from when its last renewal was asked for.
    """
    if lease is None:
        return math.inf
    return renewed_at + lease / SECOND - min(0.2 * lease / SECOND, 5.0)


def kill_grace(lease: int | None) -> float:
    """How long it then has before it is killed, which is still before its lease ends."""
    return 4.0 if lease is None else min(0.13 * lease / SECOND, 4.0)
