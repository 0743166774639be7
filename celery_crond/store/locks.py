"""The steps of locks and of the host registry."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from celery_crond.errors import StoreError
from celery_crond.store.store import Store
from celery_crond.store.turns import Turn


class StoreOnHold(StoreError):
    """The store holds a roll call, in which it grants no lock."""


class Lease(NamedTuple):
    """A lock as its keeper renews it."""

    name: str
    value: str
    fence: int
    # In milliseconds. None is for ever.
    duration: int | None


class Grant(NamedTuple):
    fence: int
    # Of the run whose turn came with the call.
    has_piled_up: bool


class Renewal(StrEnum):
    HELD = "held"
    # The store has lost the lock, and no one else has taken it.
    FORGOTTEN = "forgotten"
    # It was forgotten, and has been written again with its old fencing token.
    RETAKEN = "retaken"
    # Another has it, or it was released for its holder.
    LOST = "lost"


class WorkerIdentity(NamedTuple):
    """What a marker in the host registry stands for: a worker, or a script that holds a lock."""

    id: str
    host: str
    pid: int


class Presence(StrEnum):
    """Whether a worker has a marker in the host registry."""

    PRESENT = "present"
    ABSENT = "absent"
    # It has none, but the store has not been reachable for long enough to tell by that.
    UNSETTLED = "unsettled"


class Sighting(NamedTuple):
    presence: Presence
    # The time of the worker's last heartbeat, if it is present.
    seen: int


class Place(NamedTuple):
    """A waiter's place in a lock's line."""

    # When it first came, which is what orders the line.
    since: int
    ahead: int
    # It keeps the place if it comes back after this many milliseconds.
    wait: int


def take(
    store: Store,
    name: str,
    value: str,
    lease: int | None,
    worker: WorkerIdentity | None,
    turn: Turn | None = None,
) -> Grant | None:
    """None if the lock is another's. Otherwise it also notes the turn. Raises StoreOnHold."""
    reply = store.run(
        "lock/take",
        name=name,
        value=value,
        lease=lease,
        worker=worker and worker._asdict(),
        turn=turn and turn.to_json_data(),
    )
    if reply and "on_hold" in reply:
        raise StoreOnHold("Redis: it may have lost data, and grants no lock for a few seconds")
    return Grant(int(reply["fence"]), reply["piled_up"]) if reply else None


def release(
    store: Store, name: str, value: str, *, evict: bool = False, turn: Turn | None = None
) -> bool:
    """Frees the lock if it has this value. With `evict`, the value can never take it again."""
    noted = turn and turn.to_json_data()
    return bool(store.run("lock/release", name=name, value=value, evict=evict, turn=noted))


def wait_in_line(store: Store, name: str, waiter: str, since: int | None) -> Place:
    return Place(**store.run("lock/wait", name=name, waiter=waiter, since=since))


def join_line_if_any(store: Store, name: str, waiter: str, since: int | None) -> Place | None:
    reply = store.run("lock/wait", name=name, waiter=waiter, since=since, if_any=True)
    return Place(**reply) if reply else None


def leave_line(store: Store, name: str, waiter: str) -> None:
    store.run("lock/wait", name=name, waiter=waiter, leaving=True)


def stop_holder(store: Store, worker_id: str, token: str) -> None:
    store.run("lock/stop_holder", worker=worker_id, token=token)


def read_value(store: Store, name: str) -> str | None:
    return store.run("lock/holder", name=name) or None


def renew(
    store: Store, worker: WorkerIdentity, leases: Sequence[Lease] = (), *, retake: bool = False
) -> list[Renewal]:
    """The worker's heartbeat: renews its marker, and each lease."""
    locks = [
        {"name": name, "value": value, "fence": str(fence), "lease": duration or False}
        for name, value, fence, duration in leases
    ]
    answers = store.run("lock/renew", worker=worker._asdict(), locks=locks, retake=retake)
    return [Renewal(answer) for answer in answers]


def remove_marker(store: Store, worker: WorkerIdentity) -> None:
    store.run("lock/renew", worker=worker._asdict(), locks=(), leaving=True)


def find_worker(store: Store, worker_id: str, lifetime: int) -> Sighting:
    reply = store.run("lock/presence", id=worker_id, lifetime=lifetime)
    return Sighting(Presence(reply["presence"]), reply["seen"])
