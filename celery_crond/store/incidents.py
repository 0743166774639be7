"""What is wrong with jobs and sources. `lua/shared/incidents.lua` says when that gives an event."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, Required, TypedDict

from celery_crond.store.scan import scan
from celery_crond.store.store import Store
from celery_crond.util.batches import batches

_BATCH = 100


class IncidentKind(StrEnum):
    """The values are stored."""

    # The script that records a run finds these. A beat has to look for the next three.
    FAILING = "failing"
    OVERDUE = "overdue"
    BROKEN = "broken"
    SOURCE = "source"
    # The store has lost data. That is one event, with no end.
    STORE = "store"


class Trouble(TypedDict, total=False):
    # Of the run, or the slot, that it is about.
    key: str
    host: str
    error: str
    # What to look at, in a sentence.
    advice: str
    # Of a run that has failed.
    outcome: str
    reason: str
    attempted: int
    output: str
    traceback: str
    is_recalled: bool


class AlertEvent(Trouble, total=False):
    """An incident has begun, or is over."""

    kind: Required[str]
    # The name of the job or the source.
    subject: Required[str]
    at: Required[int]
    is_flapping: bool
    is_over: bool
    # Of one that is over: when it began, and how often the trouble was seen.
    since: int
    count: int


class Observation(NamedTuple):
    kind: IncidentKind
    subject: str
    # None if it is well.
    trouble: Trouble | None


def report_observations(store: Store, observations: Iterable[Observation], seen_at: int) -> None:
    for batch in batches(observations, _BATCH):
        troubles = [each for each in batch if each.trouble is not None]
        well = [(each.kind, each.subject) for each in batch if each.trouble is None]
        store.run("alert/observe", troubles=troubles, well=well, seen_at=seen_at)


def read_subjects(store: Store, kind: IncidentKind) -> set[str]:
    """Of the incidents that are open, or were lately."""
    return set(scan(store, f"incidents:{kind}").values)
