"""Finds the runs that have piled up: those that were due before their job's last real run ended.

A run notes its turn with its job's lock held, before and after its body.
"""

from typing import NamedTuple, Self

from celery_crond.runs.ticket import Ticket
from celery_crond.store.store import Store


class Turn(NamedTuple):
    store: Store
    job: str
    key: str
    # When the run was due, if it is dropped for having piled up.
    due: int | None

    @classmethod
    def of(cls, store: Store, ticket: Ticket, due: int | None = None) -> Self | None:
        """None for an operator's run, which must not cost the job a scheduled one."""
        return cls(store, ticket.job, ticket.key, due) if ticket.is_claimed_by_a_beat else None

    def at_end(self) -> Self:
        return self._replace(due=None)

    def note(self) -> bool:
        """Returns whether the run has piled up instead."""
        return bool(self.store.run("run/turn", turn=self.to_json_data())["piled_up"])

    def to_json_data(self) -> dict[str, object]:
        return {"job": self.job, "key": self.key, "due": self.due or False}
