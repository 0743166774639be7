"""The steps in the life of a run, after it is sent."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Self

from celery_crond.runs.ending import Ending, NextAttempt, Stop, write_result
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import Ticket
from celery_crond.store.line import Parking, ReleasedRun
from celery_crond.store.locks import WorkerIdentity
from celery_crond.store.store import Store
from celery_crond.util.times import DAY
from celery_crond.util.tokens import new_token

# Workers renew the record, so this is how long a host may be without one and not run them again.
_BOOT_KEPT = 30 * DAY


class Delivery(NamedTuple):
    """One message of a run, as it arrives at one worker."""

    job: str
    key: str
    epoch: str
    is_unclaimed: bool
    # The message's number. It grows with each further message of the run, and a copy has the same.
    attempt: int
    # How often the task has asked for a retry itself.
    retries: int
    # New for each delivery, so that the store can tell a repeated call from a copy.
    token: str
    max_retries: int
    retry_delay: int
    acks_late: bool
    is_pinged: bool

    @classmethod
    def of(cls, ticket: Ticket, attempt: int = 0, retries: int = 0, *, acks_late: bool) -> Self:
        return cls(
            job=ticket.job,
            key=ticket.key,
            epoch=ticket.epoch,
            is_unclaimed=not ticket.is_claimed_by_a_beat,
            attempt=attempt,
            retries=retries,
            token=new_token(),
            max_retries=ticket.rules.retries,
            retry_delay=ticket.rules.retry_delay,
            acks_late=acks_late,
            is_pinged=ticket.rules.is_pinged,
        )


class Arrival(NamedTuple):
    """What else the gate tells the store of a message."""

    # Whether it may start only when its job's earlier runs are over.
    takes_turns: bool = False
    # Whether the store could not have it sent again, as with a task's own retry.
    stays_in_broker: bool = False
    # The same for two messages of which each can be made from the other.
    shape: str | None = None
    # Its queue and its priority. The messages of one lane arrive in order.
    lane: str | None = None
    # From its ticket.
    waits_its_turn: bool = False
    late: bool = False
    sent_at: int | None = None
    # Of earlier deliveries of this message that asked the store, and got no answer.
    abandoned_tokens: Sequence[str] = ()
    # The key of a broadcast run that this worker's own copy stands for.
    replaces: str | None = None
    is_crontab_line: bool = False
    # Its slot and its jitter, if a beat claimed it.
    due_at: int | None = None


class GateDecision(StrEnum):
    """What to do with a message. `lua/run/admit.lua` has the table that decides it."""

    ADMIT = "admit"
    # It is a copy of an attempt that has started already.
    DROP = "drop"
    # It is too early to tell, so the message must come again.
    REQUEUE = "requeue"
    # The store keeps the run until it is its turn. The message is not needed any more.
    PARK = "park"


class Admission(NamedTuple):
    decision: GateDecision
    # When the job's last other run that really started ended.
    ended_at: int = 0
    # How long after it was sent its message was due.
    countdown: int = 0
    # Whether an earlier attempt has failed.
    is_retry: bool = False
    # When it first found its lock busy.
    waiting_since: int | None = None
    # Whether a beat is running, which would send it again if it were parked.
    has_beat: bool = False
    # The lock that it takes in place of its job's, while another version of its line has runs.
    family_lock: str | None = None


class Finished(NamedTuple):
    """What the store made of an attempt's result."""

    is_retried: bool = False
    # If the run has ended as stopped.
    stop: Stop | None = None
    # The job's next run, which the caller is to send.
    released: ReleasedRun | None = None


class Death(NamedTuple):
    """What it means for a run that the process of one of its attempts has died."""

    # Until the keeper has told the store, `ending` is what the store would make of a plain loss.
    is_recorded: bool
    # None if the run goes on with another attempt.
    ending: Ending | None


class OpenedRuns(NamedTuple):
    epoch: str
    # The caller sends this many, from the first on. The others are parked.
    sent: int


class NonceStatus(StrEnum):
    FRESH = "fresh"
    REPLAYED = "replayed"
    EXPIRED = "expired"


def open_runs(
    store: Store,
    job: str,
    keys: Sequence[str],
    parking: Parking = Parking.NEVER,
    leaders: int = 1,
    queue: str | None = None,
) -> OpenedRuns:
    """Opens runs that no beat claims. The first `leaders` are never parked.

    `queue` is the job's, if all of the runs are for one of its hosts.
    """
    reply = store.run("run/open", job=job, keys=keys, parking=parking, leaders=leaders, queue=queue)
    return OpenedRuns(**reply)


def admit(
    store: Store, delivery: Delivery, arrival: Arrival, worker: WorkerIdentity, pid: int
) -> Admission:
    reply = store.run(
        "run/admit",
        delivery=delivery._asdict(),
        arrival={name: value for name, value in arrival._asdict().items() if value is not None},
        worker=worker._asdict(),
        pid=pid,
    )
    return Admission(GateDecision(reply.pop("decision")), **reply)


def finish(
    store: Store,
    delivery: Delivery,
    result: Ending | NextAttempt,
    worker: WorkerIdentity,
    pid: int,
    *,
    shape: str | None = None,
) -> Finished:
    """Records how a delivery ended. With `shape`, the caller offers to send the job's next run."""
    reply = store.run(
        "run/finish",
        delivery=delivery._asdict(),
        worker=worker._asdict(),
        pid=pid,
        shape=shape,
        **write_result(result),
    )
    stop, released = reply.get("stop"), reply.get("released")
    return Finished(
        is_retried=reply.get("is_retried", False),
        stop=stop and Stop(Reason(stop["reason"]), stop["by"]),
        released=released and ReleasedRun(**released),
    )


def read_death(store: Store, ticket: Ticket, attempt: int) -> Death:
    reply = store.run("run/read_death", job=ticket.job, key=ticket.key, attempt=attempt)
    if (ending := reply.get("ending")) is None:
        return Death(reply["is_recorded"], None)
    outcome, reason = Outcome(ending["outcome"]), Reason(ending["reason"])
    return Death(reply["is_recorded"], Ending(outcome, reason, by=ending.get("by")))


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


def show_output(store: Store, delivery: Delivery, text: str, size: int) -> None:
    """`text` is the end of a command's output so far, which has `size` characters in all."""
    job, key, token = delivery.job, delivery.key, delivery.token
    store.run("run/show_output", job=job, key=key, token=token, text=text, size=size)


def spend_nonce(store: Store, nonce: str, token: str, expires: int) -> NonceStatus:
    return NonceStatus(store.run("run/spend_nonce", nonce=nonce, token=token, expires=expires))


def claim_boot(store: Store, boot: str, token: str, jobs: Sequence[str]) -> tuple[int, list[str]]:
    """Returns the store's time, and those of the `@reboot` jobs that this worker is to run."""
    reply = store.run("run/claim_boot", boot=boot, token=token, jobs=jobs, lifetime=_BOOT_KEPT)
    return reply["now"], list(reply["jobs"])
