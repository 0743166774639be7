"""The steps that a beat takes in the store, as one of its registered members."""

import os
import secrets
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from celery_crond.schedule.progress import CLAIM_TTL, Step
from celery_crond.schedule.timing import TimingKind
from celery_crond.store.records import write_state
from celery_crond.store.store import Store
from celery_crond.util.times import NEVER, SECOND


class NotRegistered(Exception):
    """The store does not know this beat as the beat knows itself: it must join again."""


class DueJob(NamedTuple):
    """A job that a poll handed out, with its records as text. A missing one is empty."""

    name: str
    state: str
    spec: str
    pause: str


class Poll(NamedTuple):
    now: int
    due: list[DueJob]
    are_added: bool
    # When the first of these jobs was due, and when the first of the others is.
    earliest: int
    wake: int
    # Jobs whose stored timing a live beat with another roster declares.
    contested: frozenset[str]
    # Whether every configured job is dealt with up to `now`.
    settled: bool
    peers: frozenset[str]
    rivals_seen: int
    pauses_revision: str
    has_overdue: bool


class Claimed(NamedTuple):
    """Jobs are given by their place in the claim."""

    refused: frozenset[int]
    withheld: frozenset[tuple[int, int]]
    dropped: frozenset[tuple[int, int]]


class BeatSession:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.id = secrets.token_hex(8)
        self.epoch = ""
        self._seen = 0
        self._seen_at = 0.0

    def now(self) -> int:
        """The store's time. It errs early, so that nothing is sent before its slot."""
        return self._seen + int((time.monotonic() - self._seen_at) * SECOND)

    def join(self, roster: str, version: str, job_count: int, history_limit: int) -> bool:
        """Returns whether the store has forgotten something that it told this beat."""
        record = {"roster": roster, "version": version, "jobs": job_count}
        record |= {"host": socket.gethostname(), "pid": os.getpid()}
        reply = self._run(
            "beat/join", record=record, history_limit=history_limit, new_epoch=secrets.token_hex(6)
        )
        self.epoch = reply["epoch"]
        return bool(reply["forgot"])

    def declare(
        self,
        jobs: Sequence[tuple[str, int, str]],
        pauses: Mapping[str, str] | None = None,
        *,
        restoring: bool,
    ) -> list[str]:
        """Takes each job's name, delay and state. Returns the states that are now in effect."""
        flat = [part for pause in (pauses or {}).items() for part in pause]
        stored = self._run("beat/declare", jobs=jobs, pauses=flat, restoring=restoring)["states"]
        return [text or job[2] for text, job in zip(stored, jobs, strict=True)]

    def poll(self, limit: int) -> Poll:
        reply = self._run("beat/poll", limit=limit, hold=CLAIM_TTL)
        names = reply.get("names", ())
        blank = [""] * len(names)
        columns = (reply.get(column, blank) for column in ("states", "specs", "paused"))
        return Poll(
            reply["now"],
            [
                DueJob(name, state or "", spec or "", pause or "")
                for name, state, spec, pause in zip(names, *columns, strict=True)
            ],
            "specs" in reply,
            reply["earliest"],
            reply["wake"],
            frozenset(reply.get("contested", ())),
            reply["settled"],
            frozenset(reply["peers"]),
            reply["rivals_seen"],
            reply["pauses_at"] or "",
            reply["has_overdue"],
        )

    def claim(self, jobs: Sequence[tuple[str, str, Step, str]], *, are_added: bool) -> Claimed:
        """Takes each job's name, the state that was read, its step, and its spec's stamp."""
        numbers: dict[int, int] = {}
        steps, rows = [], []
        for name, expected, step, stamp in jobs:
            if (number := numbers.get(id(step))) is None:
                steps.append(_write_step(step))
                number = numbers[id(step)] = len(steps)
            rows.append((name, expected, number, stamp))
        reply = self._run("beat/claim", added=are_added, steps=steps, jobs=rows)
        return Claimed(
            frozenset(number - 1 for number in reply["refused"]),
            frozenset((number - 1, int(slot)) for number, slot in reply["withheld"]),
            frozenset((number - 1, int(slot)) for number, slot in reply["dropped"]),
        )

    def confirm(
        self,
        jobs: Sequence[tuple[str, str, str, str]],
        timed: Sequence[tuple[str, str, Mapping[str, int]]],
        ended: Sequence[tuple[str, str, Mapping[str, str]]],
        *,
        are_added: bool,
    ) -> None:
        self._run("beat/confirm", added=are_added, jobs=jobs, timed=timed, ended=ended)

    def leave(self) -> None:
        self.store.run("beat/leave", beat=self.id)

    def _run(self, script: str, /, **given: Any) -> Any:
        reply = self.store.run(script, beat=self.id, epoch=self.epoch, seen=self._seen, **given)
        if "rejoin" in reply:
            raise NotRegistered
        self._seen, self._seen_at = reply["now"], time.monotonic()
        return reply


def _write_step(step: Step) -> dict[str, Any]:
    written: dict[str, Any] = {"state": write_state(step.state), "wake": str(step.wake)}
    if step.sends:
        written["slots"] = [str(slot) for slot in step.state.pending]
        # Should this beat die, another must look when the hold ends. The poll has seen to that,
        # unless the job was asked since.
        written["wake"] = step.state.timing.startswith(TimingKind.IS_DUE) and str(
            step.state.claimed_until
        )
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
