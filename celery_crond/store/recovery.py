"""The steps by which a keeper stays in touch, and heals a store that has gone back in time."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from celery_crond.runs.ending import Ending, NextAttempt, write_result
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import Ticket
from celery_crond.store.locks import WorkerIdentity
from celery_crond.store.runs import Delivery
from celery_crond.store.scan import scan
from celery_crond.store.store import Store

_MICROSECONDS = 1000


class CheckIn(NamedTuple):
    now: int
    # The tokens of the attempts and the locks' holders that must stop.
    stops: list[str]
    # When a roll call began that the keeper has still to answer, and its last check-in before it.
    roll_call: int | None = None
    known_until: int = 0


class KnownAttempt(NamedTuple):
    delivery: Delivery
    pid: int
    # None while it runs.
    result: Ending | NextAttempt | None


class HeldLock(NamedTuple):
    name: str
    value: str
    token: str


def check_in(
    store: Store,
    worker: WorkerIdentity,
    *,
    seen: int | None = None,
    answered: int | None = None,
    fetched: Collection[str] = (),
    has_had_runs: bool = False,
) -> CheckIn:
    """A roll call misses only those that have had runs, and not a script that holds a lock."""
    reply = store.run(
        "run/check_in",
        worker=worker._asdict(),
        seen=seen,
        answered=answered,
        fetched=[*fetched],
        has_had_runs=has_had_runs,
    )
    return CheckIn(**{**reply, "stops": list(reply["stops"])})


def recall(
    store: Store, worker: WorkerIdentity, known_at: int, attempts: Sequence[KnownAttempt]
) -> None:
    """Tells the store of attempts that it may have forgotten since `known_at`."""
    rows = [
        {"delivery": delivery._asdict(), "pid": pid, **(write_result(result) if result else {})}
        for delivery, pid, result in attempts
    ]
    store.run("run/recall", worker=worker._asdict(), known_at=known_at, attempts=rows)


def find_locks(store: Store, worker: WorkerIdentity, *, before: int) -> list[HeldLock]:
    """Those that the store has as taken by the worker before that time."""
    found = []
    for name, text in scan(store, "locks", containing=[f'"{worker.id}"']).values.items():
        _, fence, value = text.split(" ", 2)
        if int(fence) < before * _MICROSECONDS:  # A fencing token is the time of its take.
            found.append(HeldLock(name, value, json.loads(value)["token"]))
    return found


def find_running(store: Store, worker: WorkerIdentity, *, before: int) -> list[Delivery]:
    """The attempts that the store has as running on the worker since before that time."""
    found = []
    for field, text in scan(store, "runs", containing=[f'"{worker.id}"']).values.items():
        (key, _, job), run = field.partition(" "), json.loads(text)
        if run["state"] == RunState.RUNNING and run["started"] < before:
            ticket = Ticket.from_key(store.namespace, job, key, "UTC")
            delivery = Delivery.of(ticket, run["attempt"], acks_late=False)
            found.append(delivery._replace(token=run["token"]))
    return found
