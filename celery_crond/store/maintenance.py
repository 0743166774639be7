"""The steps that keep the store bounded. Each does a small part, and says if more is left."""

from typing import NamedTuple

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store.store import Store


class ClosedRun(NamedTuple):
    job: str
    key: str
    ending: Ending


def close_overdue_runs(store: Store) -> tuple[list[ClosedRun], bool]:
    """Gives up the runs whose message or worker is gone."""
    reply = store.run("beat/close_overdue", limit=100)
    closed = [
        ClosedRun(job, key, Ending(Outcome(outcome), Reason(reason)))
        for job, key, outcome, reason in reply["closed"]
    ]
    return closed, reply["more"]


def sweep_beats(store: Store) -> bool:
    return bool(store.run("beat/sweep", limit=500)["more"])


def retire_jobs(store: Store) -> tuple[list[str], bool]:
    reply = store.run("beat/retire", limit=100)
    return list(reply["retired"]), reply["more"]
