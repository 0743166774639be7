"""The steps in the life of a run, after it is sent."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from celery_crond.runs.ticket import Ticket
from celery_crond.store.locks import WorkerIdentity
from celery_crond.store.store import Store
from celery_crond.util.times import DAY

# Workers renew the record, so this is how long a host may be without one and not run them again.
_BOOT_KEPT = 30 * DAY


class Attempt(NamedTuple):
    """One delivery of a run. `number` grows with each retry and each requeue."""

    ticket: Ticket
    number: int
    retries: int
    token: str


class Admission(NamedTuple):
    now: int
    verdict: Literal["admitted", "duplicate", "running"]
    # When the job's last other run that really started ended.
    ended_at: int = 0
    # How many earlier runs of a job whose runs wait their turn are still open.
    ahead: int = 0
    # About how long one of the job's runs holds its lock.
    pace: int = 0


def admit(
    store: Store,
    attempt: Attempt,
    worker: WorkerIdentity,
    pid: int,
    acks_late: bool,
    replaces: str | None,
) -> Admission:
    ticket = attempt.ticket
    reply = store.run(
        "run/admit",
        job=ticket.job,
        key=ticket.key,
        epoch=ticket.epoch,
        manual=bool(ticket.manual),
        waits=ticket.waits,
        attempt=attempt.number,
        retries=attempt.retries,
        token=attempt.token,
        worker=worker._asdict(),
        pid=pid,
        acks_late=acks_late,
        replaces=replaces,
    )
    return Admission(**reply)


def finish(store: Store, job: str, key: str, token: str, result: Mapping[str, Any]) -> None:
    """`result` has either `ending` or `next`."""
    store.run("run/finish", job=job, key=key, token=token, **result)


def discard(
    store: Store, ticket: Ticket, attempt: int, ending: Mapping[str, Any], *, final: bool
) -> bool:
    given = {"job": ticket.job, "key": ticket.key, "attempt": attempt}
    return bool(store.run("run/discard", **given, ending=ending, final=final)["closed"])


def begin_turn(store: Store, ticket: Ticket, due: int | None) -> bool:
    """False if the run was due before the job's last real run ended."""
    return not _turn(store, ticket, begins=True, due=due)["piled_up"]


def end_turn(store: Store, ticket: Ticket) -> None:
    _turn(store, ticket, begins=False)


def _turn(store: Store, ticket: Ticket, **given: Any) -> Any:
    return store.run(
        "run/turn", job=ticket.job, key=ticket.key, manual=bool(ticket.manual), **given
    )


def open_runs(store: Store, job: str, keys: Sequence[str]) -> str:
    """Returns the store's epoch."""
    return str(store.run("run/open", job=job, keys=keys)["epoch"])


def spend_nonce(
    store: Store, nonce: str, token: str, expires: int
) -> Literal["fresh", "replayed", "expired"]:
    return store.run("run/spend_nonce", nonce=nonce, token=token, expires=expires)["verdict"]  # type: ignore[no-any-return]


def claim_boot(store: Store, boot: str, token: str, jobs: Sequence[str]) -> tuple[int, list[str]]:
    reply = store.run("run/claim_boot", boot=boot, token=token, jobs=jobs, lifetime=_BOOT_KEPT)
    return reply["now"], list(reply["jobs"])
