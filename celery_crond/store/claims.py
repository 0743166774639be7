"""What a beat asks of the store when it claims some jobs' steps, and what it is told."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from celery_crond.runs.outcomes import Reason
from celery_crond.schedule.progress import Step
from celery_crond.store.line import Parking
from celery_crond.store.records import write_state
from celery_crond.util.times import NEVER


class EachHost(TypedDict):
    """A slot gets a run for each host that served the queue `delay` after it."""

    queue: str
    delay: int


class ClaimTerms(TypedDict, total=False):
    """What only some jobs tell the store with a claim."""

    parking: Parking
    # Of a crontab line. The claim is refused unless that is in force.
    version: str
    each_host: EachHost


class Claim(NamedTuple):
    """A step, which applies only if the job's state and spec are still those that it rests on."""

    name: str
    expected_state: str
    step: Step
    spec_stamp: str = ""
    terms: ClaimTerms | None = None


class Takeover(NamedTuple):
    """A crontab line has come into force in place of one with another name."""

    job: str
    former: str
    is_paused: bool


class ClaimResult(NamedTuple):
    """A job is given by its index among the claims, and a run by that and its slot."""

    # Jobs that another beat has moved first, or of which another version is in force.
    refused: frozenset[int]
    # Runs that need no sending, because they are parked or a worker has had them already.
    withheld: frozenset[tuple[int, int]]
    # Runs that were claimed earlier, and that the catch-up policy has now given up.
    dropped: frozenset[tuple[int, int]]
    # Of jobs with `each_host`: the keys of the runs to send, and of those that are missed and why.
    host_runs: dict[int, list[str]]
    missed: list[tuple[int, str, Reason]]
    takeovers: list[Takeover]


def write_claims(claims: Sequence[Claim]) -> dict[str, object]:
    """The `steps` and `jobs` that `lua/beat/claim.lua` takes."""
    # Like jobs share a step, which is sent once. Lua counts from 1.
    step_numbers: dict[int, int] = {}
    steps, rows = [], []
    for name, expected_state, step, spec_stamp, terms in claims:
        if id(step) not in step_numbers:
            steps.append(_write_step(step))
            step_numbers[id(step)] = len(steps)
        row = (name, expected_state, step_numbers[id(step)], spec_stamp)
        rows.append((*row, terms) if terms else row)
    return {"steps": steps, "jobs": rows}


def read_claim_result(reply: Mapping[str, Any]) -> ClaimResult:
    host_runs = defaultdict(list)
    for number, key in reply["host_runs"]:
        host_runs[number - 1].append(key)
    return ClaimResult(
        refused=frozenset(number - 1 for number in reply["refused"]),
        withheld=frozenset((number - 1, int(slot)) for number, slot in reply["withheld"]),
        dropped=frozenset((number - 1, int(slot)) for number, slot in reply["dropped"]),
        host_runs=dict(host_runs),
        missed=[(number - 1, key, Reason(reason)) for number, key, reason in reply["closed"]],
        takeovers=[Takeover(*row) for row in reply["takeovers"]],
    )


def _write_step(step: Step) -> dict[str, object]:
    written: dict[str, object] = {"state": write_state(step.state), "wake": str(step.wake)}
    if step.sends:
        written["slots"] = [str(slot) for slot in step.state.pending]
        # Should this beat die, another must look when the claim ends. The poll has seen to that,
        # unless the job's `is_due` was asked since.
        written["wake"] = str(step.state.claimed_until) if step.state.follows_is_due else False
    if step.gaps:
        written["gaps"] = [
            {"key": str(gap.first), "last": gap.last, "slots": gap.slots}
            | {"outcome": gap.outcome, "reason": gap.reason}
            for gap in step.gaps
        ]
    if step.is_resend:
        written["resend"] = True
    if step.replaced_timing:
        written["edit"] = {"old": step.replaced_timing, "new": step.state.timing}
    if step.state.next == NEVER:
        written["is_last"] = True
    return written
