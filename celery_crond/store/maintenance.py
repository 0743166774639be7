"""The steps that keep the store bounded. Each does a small part, and says if more is left."""

from typing import NamedTuple

from celery_crond.store.store import Store


class Closed(NamedTuple):
    job: str
    key: str
    outcome: str
    reason: str


def close_overdue_runs(store: Store) -> tuple[list[Closed], bool]:
    reply = store.run("beat/close_overdue", limit=100)
    return [Closed(*closed) for closed in reply["closed"]], reply["more"]


def sweep_beats(store: Store) -> bool:
    return bool(store.run("beat/sweep", limit=500)["more"])


def retire_jobs(store: Store) -> tuple[list[str], bool]:
    reply = store.run("beat/retire", limit=100)
    return list(reply["retired"]), reply["more"]
