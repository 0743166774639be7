"""Parked runs, as the store hands them out to be sent."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from celery_crond.runs.rules import RunRules
from celery_crond.runs.ticket import Ticket
from celery_crond.store.store import Store


class Parking(StrEnum):
    """Whether the runs of a job that follow the first of a batch are parked without being sent."""

    NEVER = "never"
    # If a worker has found that they take turns.
    IF_LOCKED = "if_locked"
    ALWAYS = "always"


class ReleasedRun(NamedTuple):
    """A run that needs a message now. A beat sends it again unless that is confirmed in 3 s."""

    job: str
    key: str
    # The number that its message must have.
    attempt: int
    sent_at: int
    epoch: str
    late: bool
    waits_its_turn: bool
    # When its first message would have expired.
    expires: int | None = None
    # The stored spec of a job that was added at run time.
    spec: str = ""

    def make_ticket(self, namespace: str, zone: str, jitter: int, rules: RunRules) -> Ticket:
        return Ticket.from_key(namespace, self.job, self.key, zone)._replace(
            epoch=self.epoch,
            late=self.late,
            waits_its_turn=self.waits_its_turn,
            jitter=jitter,
            rules=rules,
            hops=self.attempt,
            sent_at=self.sent_at,
        )


def confirm_release(store: Store, runs: Sequence[ReleasedRun]) -> None:
    """The broker has the message of each."""
    rows = [(run.job, run.key, run.sent_at, run.expires or False) for run in runs]
    store.run("run/confirm_release", runs=rows)
