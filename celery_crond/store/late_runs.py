"""The steps for a run whose message has not arrived in time."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

from celery_crond.runs.ending import Ending
from celery_crond.runs.states import RunState
from celery_crond.store.store import Store

_BATCH = 100


class LateRun(NamedTuple):
    job: str
    key: str
    state: str
    # When its newest message was due, and how long ago that is.
    since: int
    age: int
    resends: int
    # Whether a worker has had an earlier message of it, or it has waited in its job's line.
    is_under_way: bool
    # Whether its task made the message, which then no beat can make again.
    is_tasks_own: bool
    # Where the task sent that.
    queue: str | None

    @classmethod
    def of(cls, job: str, key: str, run: Mapping[str, Any], now: int) -> Self:
        since = run.get("due", run["sent"])
        is_tasks_own = run.get("stays_in_broker") or run.get("retries")
        return cls(
            job=job,
            key=key,
            state=run["state"],
            since=since,
            age=now - since,
            resends=run.get("resends", 0),
            is_under_way="attempt" in run or "was_parked" in run,
            is_tasks_own=run["state"] == RunState.RETRYING
            or bool(is_tasks_own and run["state"] == RunState.REQUEUED),
            queue=run.get("queue"),
        )


class Resend(NamedTuple):
    """The store hands the run out again, as it does a parked one."""


class GiveUp(NamedTuple):
    ending: Ending
    # Whether the job's `retries` apply.
    may_retry: bool = False


class Wait(NamedTuple):
    span: int


Remedy = Resend | GiveUp | Wait


class FleetMemory(NamedTuple):
    # When the store last found that it had lost data.
    lost_at: int
    # By queue, until when a worker with no gate may have served it.
    unsafe_until: dict[str, int]
    # By lane, when the newest of its messages that has reached a gate was sent.
    arrived_until: dict[str, int]


def note_gates(
    store: Store, ungated: Collection[str], gated: Collection[str], lanes: Sequence[str] = ()
) -> FleetMemory:
    """Notes which queues have a worker with no gate now, and which have only others."""
    reply = store.run("beat/note_gates", ungated=[*ungated], gated=[*gated], lanes=lanes)
    arrived_until = dict(zip(lanes, reply["lanes"], strict=True))
    return FleetMemory(reply["lost_at"], reply["unsafe_until"], arrived_until)


def settle(store: Store, remedies: Sequence[tuple[LateRun, Remedy]]) -> list[int]:
    """Returns the indexes of the runs that are now sent again or closed."""
    settled = []
    for start in range(0, len(remedies), _BATCH):
        rows = [_write_remedy(*pair) for pair in remedies[start : start + _BATCH]]
        settled += [start + number - 1 for number in store.run("beat/settle_late", runs=rows)]
    return settled


def _write_remedy(run: LateRun, remedy: Remedy) -> dict[str, object]:
    row: dict[str, object] = {"job": run.job, "key": run.key, "state": run.state}
    row["since"] = run.since
    if isinstance(remedy, GiveUp):
        return row | {"ending": remedy.ending.to_json_data(), "may_retry": remedy.may_retry}
    return row | ({"look_again_in": remedy.span} if isinstance(remedy, Wait) else {"resend": True})
