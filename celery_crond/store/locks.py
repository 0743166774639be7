"""The steps of locks and of the host registry."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from celery_crond.store.store import Store

Renewal = Literal["held", "forgotten", "retaken", "lost"]


class WorkerIdentity(NamedTuple):
    """What a marker in the host registry stands for: a worker, or a script that holds a lock."""

    id: str
    host: str
    pid: int


class Presence(NamedTuple):
    presence: Literal["present", "absent", "unsettled"]
    seen: int


def take(
    store: Store, name: str, value: str, lease: int | None, worker: WorkerIdentity | None
) -> int | None:
    """The fencing number, or None if the lock is another's."""
    fence = store.run(
        "lock/take", name=name, value=value, lease=lease, worker=worker and worker._asdict()
    )
    return int(fence) if fence else None


def release(store: Store, name: str, value: str, *, evict: bool = False) -> bool:
    return bool(store.run("lock/release", name=name, value=value, evict=evict))


def read_holder(store: Store, name: str) -> str | None:
    return store.run("lock/holder", name=name) or None


def renew(
    store: Store,
    worker: WorkerIdentity,
    locks: Sequence[Mapping[str, Any]],
    *,
    leaving: bool = False,
) -> list[Renewal]:
    return list(store.run("lock/renew", worker=worker._asdict(), locks=locks, leaving=leaving))


def find_worker(store: Store, worker_id: str, lifetime: int) -> Presence:
    return Presence(**store.run("lock/presence", id=worker_id, lifetime=lifetime))
