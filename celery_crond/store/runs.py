"""The steps in the life of a run, after it is sent."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from celery_crond.runs.ending import Ending, NextAttempt, write_result
from celery_crond.runs.ticket import Ticket
from celery_crond.store.locks import WorkerIdentity
from celery_crond.store.store import Store
from celery_crond.util.times import DAY

# Workers renew the record, so this is how long a host may be without one and not run them again.
_BOOT_KEPT = 30 * DAY


class Delivery(NamedTuple):
    """One message of a run, as it arrives at one worker."""

    ticket: Ticket
    # The attempt's number. It grows with each retry and each requeue, and a copy has the same.
    attempt: int
    retries: int
    # New for each delivery, so that the store can tell a repeated call from a copy.
    token: str


class GateDecision(StrEnum):
    """What to do with a message. `lua/run/admit.lua` has the table that decides it."""

    ADMIT = "admit"
    # It is a copy of an attempt that has started already.
    DROP = "drop"
    # It is a copy too, but the only one that the broker still has. Its first worker may yet die.
    REQUEUE = "requeue"


class Admission(NamedTuple):
    decision: GateDecision
    # When the job's last other run that really started ended.
    ended_at: int = 0
    # How many earlier runs of a job whose runs wait their turn are still open.
    ahead: int = 0
    # About how long one of the job's runs holds its lock.
    pace: int = 0


class NonceStatus(StrEnum):
    FRESH = "fresh"
    REPLAYED = "replayed"
    EXPIRED = "expired"


def open_runs(store: Store, job: str, keys: Sequence[str]) -> str:
    """Opens runs that no beat claims. Returns the store's epoch."""
    return str(store.run("run/open", job=job, keys=keys)["epoch"])


def admit(
    store: Store,
    delivery: Delivery,
    worker: WorkerIdentity,
    pid: int,
    *,
    acks_late: bool = False,
    replaces: str | None = None,
) -> Admission:
    ticket = delivery.ticket
    reply = store.run(
        "run/admit",
        job=ticket.job,
        key=ticket.key,
        epoch=ticket.epoch,
        is_unclaimed=not ticket.is_claimed_by_a_beat,
        waits_its_turn=ticket.waits_its_turn,
        attempt=delivery.attempt,
        retries=delivery.retries,
        token=delivery.token,
        worker=worker._asdict(),
        pid=pid,
        acks_late=acks_late,
        replaces=replaces,
    )
    return Admission(GateDecision(reply.pop("decision")), **reply)


def finish(store: Store, job: str, key: str, token: str, result: Ending | NextAttempt) -> None:
    """Records how the delivery with this token ended."""
    store.run("run/finish", job=job, key=key, token=token, **write_result(result))


def discard(store: Store, ticket: Ticket, attempt: int, ending: Ending, *, final: bool) -> bool:
    """Closes a run whose message did not reach the gate. False if another copy did.

    Unless `final`, a copy that arrives later is still admitted.
    """
    reply = store.run(
        "run/discard",
        job=ticket.job,
        key=ticket.key,
        attempt=attempt,
        ending=ending.to_json_data(),
        final=final,
    )
    return bool(reply["closed"])


def begin_turn(store: Store, ticket: Ticket, *, may_drop: bool) -> bool:
    """Call it with the job's lock held.

    With `may_drop`, it returns False if the run was due before the job's last real run ended.
    """
    return _note_turn(store, ticket, begins=True, due=ticket.due_at if may_drop else None)


def end_turn(store: Store, ticket: Ticket) -> None:
    _note_turn(store, ticket, begins=False, due=None)


def _note_turn(store: Store, ticket: Ticket, *, begins: bool, due: int | None) -> bool:
    reply = store.run(
        "run/turn",
        job=ticket.job,
        key=ticket.key,
        is_unclaimed=not ticket.is_claimed_by_a_beat,
        begins=begins,
        due=due,
    )
    return not reply["piled_up"]


def spend_nonce(store: Store, nonce: str, token: str, expires: int) -> NonceStatus:
    return NonceStatus(store.run("run/spend_nonce", nonce=nonce, token=token, expires=expires))


def claim_boot(store: Store, boot: str, token: str, jobs: Sequence[str]) -> tuple[int, list[str]]:
    """Returns the store's time, and those of the `@reboot` jobs that this worker is to run."""
    reply = store.run("run/claim_boot", boot=boot, token=token, jobs=jobs, lifetime=_BOOT_KEPT)
    return reply["now"], list(reply["jobs"])
