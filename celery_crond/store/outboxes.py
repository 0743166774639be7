"""Where alerts, mails and pings wait until a beat has delivered them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, NotRequired, TypedDict

from celery_crond.store.scan import scan
from celery_crond.store.store import Store
from celery_crond.util.times import SECOND
from celery_crond.util.tokens import new_token

# What a killed beat was delivering goes to another after this long.
LEASE = 10 * SECOND
_PAGE = 200


class OutboxKind(StrEnum):
    """The values are stored."""

    # What has happened. A beat words each event, and passes it on to its channels.
    EVENTS = "events"
    CHANNEL = "channel"
    MAIL = "mail"
    PING = "ping"


class Outbox(NamedTuple):
    kind: str
    # A channel's name, a mail address, or a job's name.
    recipient: str = ""

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.recipient}" if self.recipient else self.kind


class OutboxStatus(TypedDict):
    waiting: int
    # If its last delivery failed.
    error: NotRequired[str]
    failing_since: NotRequired[int]


class Item(NamedTuple):
    id: str
    content: Any


class Pace(NamedTuple):
    # When the channel may have a whole burst of messages again, and when it may have its next.
    rested_at: int
    quiet_until: int


class LeaseLost(Exception):
    """Another beat has the outbox now, or the store has lost it."""


class Lease:
    """The sole right to deliver what is in one outbox. It begins with `take`."""

    def __init__(self, store: Store, outbox: Outbox) -> None:
        self.outbox, self.token = outbox, new_token()
        self._store = store
        self.first_page: list[Item] = []
        # How many did not fit into the outbox.
        self.dropped = 0
        self.taken_at = self.rested_at = 0

    def take(self, *, skips_gathering: bool) -> bool:
        """False if it is not due. With `skips_gathering`, it does not wait for more to come in."""
        if not (reply := self._read_page(skips_gathering=skips_gathering)):
            return False
        self.first_page, self.dropped = _read_items(reply), reply["dropped"]
        self.taken_at, self.rested_at = reply["now"], reply.get("rested_at", 0)
        return bool(self.first_page)

    def read_all(self) -> Iterator[Item]:
        page = self.first_page
        yield from page
        while len(page) == _PAGE:
            if not (reply := self._read_page(after=page[-1].id)):
                raise LeaseLost
            page = _read_items(reply)
            yield from page

    def confirm(
        self,
        last: Item,
        forward: Mapping[Outbox, Sequence[object]] | None = None,
        pace: Pace | None = None,
    ) -> None:
        """Removes the items up to `last`, and in the same step fills the outboxes of `forward`."""
        posts = [
            (outbox.name, [json.dumps(content) for content in contents])
            for outbox, contents in (forward or {}).items()
        ]
        paced = pace._asdict() if pace else {}
        if not self._run("confirm", last=last.id, dropped=self.dropped, forward=posts, **paced):
            raise LeaseLost
        self.dropped = 0

    def release(self, error: str | None = None) -> bool:
        """Returns whether the error differs from that of the try before."""
        return bool(self._run("release", error=error))

    def _read_page(self, **given: object) -> Any:
        size = 1 if self.outbox.kind == OutboxKind.MAIL else _PAGE  # A mail may be large.
        return self._run("take", lease=LEASE, limit=size, **given)

    def _run(self, script: str, **given: object) -> Any:
        given |= {"outbox": self.outbox.name, "token": self.token}
        return self._store.run(f"alert/{script}", **given)


def _read_items(reply: Mapping[str, Any]) -> list[Item]:
    return [Item(item_id, json.loads(text)) for item_id, text in reply["items"]]


def list_outboxes(store: Store, *, only_due: bool = False) -> list[Outbox]:
    """Those that have something in them. The one that has been due longest comes first."""
    scores, now = scan(store, "outboxes", is_set=True)
    due_times = sorted((float(score), name) for name, score in scores.items())
    return [Outbox(*name.split(":", 1)) for due, name in due_times if due <= now or not only_due]


def renew_leases(store: Store, leases: Sequence[Lease]) -> None:
    rows = [(lease.outbox.name, lease.token) for lease in leases]
    store.run("alert/renew", leases=rows, lease=LEASE)


def read_waiting(store: Store, kind: OutboxKind) -> dict[str, OutboxStatus]:
    """By recipient, for the outboxes of that kind that have something in them."""
    outboxes = sorted(outbox for outbox in list_outboxes(store) if outbox.kind == kind)
    statuses = store.run("alert/read", outboxes=[outbox.name for outbox in outboxes])
    return {outbox.recipient: status for outbox, status in zip(outboxes, statuses, strict=True)}
