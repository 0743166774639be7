"""Which hosts serve which queues, for the jobs that run on each of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from celery_crond.runs.ticket import read_host, write_host
from celery_crond.store.locks import WorkerIdentity
from celery_crond.store.records import WorkerRecord, read_record
from celery_crond.store.scan import scan
from celery_crond.store.store import Store

# A worker checks in every two seconds or sooner.
_SILENCE = 5000
_MOST_FORGOTTEN = 200


class HostQueue(NamedTuple):
    """A host's share of a queue."""

    queue: str
    host: str


class CheckedIn(NamedTuple):
    # Those of the worker's queues of which its host has a share.
    host_queues: list[str]
    lacks_edition: bool


def check_in(
    store: Store,
    worker: WorkerIdentity,
    queue_ages: Mapping[str, int],
    *,
    edition: str | None = None,
    refusal: str | None = None,
    is_expected: bool = True,
) -> CheckedIn:
    """Unless the worker `is_expected`, nothing is written to a store that no one has used."""
    reply = store.run(
        "host/check_in",
        worker=worker._asdict(),
        host=write_host(worker.host),
        queues=queue_ages,
        edition=edition,
        refusal=refusal,
        is_expected=is_expected,
    )
    return CheckedIn(list(reply["host_queues"]), reply.get("lacks_edition", False))


def check_out(store: Store, worker: WorkerIdentity) -> None:
    store.run("host/check_in", worker=worker._asdict(), leaving=True)


def read_hosts(store: Store, queue: str) -> dict[str, int]:
    """Since when each host that serves the queue has done so, sorted by name."""
    return {read_host(host): since for host, since in sorted(store.run("host/read", queue=queue))}


def read_live_workers(store: Store) -> list[WorkerRecord]:
    found, now = scan(store, "workers")
    records = map(read_record, found.values())
    return [record for record in records if now - record.get("seen", 0) < _SILENCE]


def forget_hosts(store: Store, deleted: Sequence[HostQueue] = ()) -> list[HostQueue]:
    """Forgets hosts that have gone. It returns those whose queues must be `deleted` first."""
    rows = [(queue, write_host(host)) for queue, host in deleted]
    reply = store.run("host/forget", limit=_MOST_FORGOTTEN, deleted=rows)
    return [HostQueue(queue, read_host(host)) for queue, host in reply]
