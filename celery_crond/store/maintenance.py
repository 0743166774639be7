"""The steps that keep the store bounded. Each does a small part, and says if more is left."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store.late_runs import LateRun
from celery_crond.store.store import Store


class ClosedRun(NamedTuple):
    job: str
    key: str
    ending: Ending


class Overdue(NamedTuple):
    closed: list[ClosedRun]
    # Runs whose messages have not arrived in `crond_host_ttl`. Only the broker can tell why.
    late: list[LateRun]
    has_more: bool


def close_overdue_runs(store: Store, *, is_standing: bool = True) -> Overdue:
    """Ends the attempts whose worker is gone, and the runs that have expired."""
    reply = store.run("beat/close_overdue", limit=100, is_standing=is_standing)
    late = [LateRun.of(job, key, run, reply["now"]) for job, key, run in reply["late"]]
    return Overdue(read_closed_runs(reply["closed"]), late, reply["more"])


def read_closed_runs(rows: Iterable[Sequence[str]]) -> list[ClosedRun]:
    return [
        ClosedRun(job, key, Ending(Outcome(outcome), Reason(reason)))
        for job, key, outcome, reason in rows
    ]


def sweep_beats(store: Store) -> bool:
    return bool(store.run("beat/sweep", limit=500)["more"])


def reindex_jobs(store: Store) -> bool:
    return bool(store.run("beat/reindex", limit=100)["more"])


def retire_jobs(store: Store) -> tuple[list[str], bool]:
    reply = store.run("beat/retire", limit=100)
    return list(reply["retired"]), reply["more"]
