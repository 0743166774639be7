"""The steps that a beat takes in the store.

Each call says what this beat last heard from the store. If the store knows less than that, it has
lost data, and the beat must join again.
"""

import os
import secrets
import socket
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

from celery_crond.runs.ending import Ending
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.progress import CLAIM_TTL
from celery_crond.store.claims import Claim, ClaimResult, EachHost, read_claim_result, write_claims
from celery_crond.store.line import ReleasedRun
from celery_crond.store.maintenance import ClosedRun, read_closed_runs
from celery_crond.store.store import Store
from celery_crond.util.times import SECOND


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
    # When a beat with another roster was last seen.
    rivals_seen: int
    # Changes whenever a job is paused or resumed.
    pauses_revision: str
    has_overdue: bool
    has_parked: bool
    # Whether the store hands out nothing, as it is finding out if it has lost data.
    is_on_hold: bool
    # A source that no beat reads any more, and whose jobs are still stored.
    abandoned_source: str | None


class Joined(NamedTuple):
    # Whether the store has forgotten something that it told this beat.
    has_forgotten: bool
    # How many of the jobs that programs had added are gone.
    added_lost: int


class Offer(NamedTuple):
    """A job that a beat declares, with the state that it gets if the store has none."""

    name: str
    delay: int
    state: str
    is_crontab_line: bool = False


class Declared(NamedTuple):
    # Those that are now in effect.
    states: list[str]
    # The jobs whose stored checkpoints were behind what the beat remembers, each with that.
    moved_on: dict[str, int]


class MessageTimes(TypedDict, total=False):
    """When a message with a countdown is due, and when one with `expires` expires."""

    due: int
    expires: int


class Confirmation(NamedTuple):
    """A job none of whose claimed runs needs sending again."""

    name: str
    # Without the pending part.
    state: str
    # As text, which Lua passes on with no conversion.
    wake: str
    spec_stamp: str = ""


class BeatSession:
    def __init__(
        self,
        store: Store,
        *,
        is_standing: bool = True,
        sources: Sequence[str] = (),
        report_to: str | None = None,
        delivers: Sequence[str] = (),
    ) -> None:
        """Workers rely on a standing beat to send parked runs, and not on a single pass.

        `report_to` is the one of the beat's sources that keeps a record of the runs. The store
        keeps events and mail only while some beat `delivers` them.
        """
        self._sources, self._report_to = sources, report_to
        self._delivers = delivers
        self._added_count = self._resets = 0
        self.store = store
        self.is_standing = is_standing
        self.id = secrets.token_hex(8)
        self.epoch = ""
        self._seen = 0
        self._seen_at = 0.0

    def now(self) -> int:
        """The store's time. It errs early, so that nothing is sent before its slot."""
        return self._seen + int((time.monotonic() - self._seen_at) * SECOND)

    def join(
        self,
        roster: str,
        version: str,
        job_count: int,
        history_limit: int,
        *,
        edition: str | None = None,
        refusal: str | None = None,
    ) -> Joined:
        record = {"roster": roster, "version": version, "jobs": job_count}
        if edition:
            record["edition"] = edition
        if refusal:
            record["refusal"] = refusal
        record |= {"host": socket.gethostname(), "pid": os.getpid(), "sources": self._sources}
        record["delivers"] = self._delivers
        reply = self._run(
            "beat/join",
            record=record,
            history_limit=history_limit,
            new_epoch=secrets.token_hex(6),
            added_count=self._added_count,
            resets=self._resets,
        )
        self.epoch, self._resets = reply["epoch"], reply["resets"]
        return Joined(bool(reply["forgot"]), reply["added_lost"])

    def declare(self, offers: Sequence[Offer], *, restoring: bool) -> Declared:
        reply = self._run("beat/declare", jobs=offers, restoring=restoring)
        states = [text or offer.state for text, offer in zip(reply["states"], offers, strict=True)]
        return Declared(states, dict(reply["moved_on"]))

    def restore_added(self, states: Sequence[tuple[str, str]]) -> dict[str, int]:
        """Moves added jobs on to these states. Returns the checkpoint of each that was behind."""
        reply = self._run("beat/restore", added=states, pauses=(), pauses_known_at=0)
        return dict(reply["moved_on"])

    def reopen(self, job: str, slots: Sequence[int], each_host: EachHost | None = None) -> None:
        """Has the store account for runs that it claimed and then forgot."""
        self._run("beat/reopen", job=job, slots=[str(slot) for slot in slots], each_host=each_host)

    def restore_pauses(self, pauses: Sequence[tuple[str, str | None]], known_at: int) -> None:
        """None is no pause. One that has changed in the store since `known_at` stays."""
        rows = [(name, text or False) for name, text in pauses]
        self._run("beat/restore", added=(), pauses=rows, pauses_known_at=known_at)

    def poll(self, limit: int) -> Poll:
        reply = self._run(
            "beat/poll", limit=limit, claim_ttl=CLAIM_TTL, is_standing=self.is_standing
        )
        self._added_count = reply["added_count"]
        names = reply.get("names", ())
        blank = [""] * len(names)
        columns = (reply.get(column, blank) for column in ("states", "specs", "paused"))
        return Poll(
            now=reply["now"],
            due=[
                DueJob(name, state or "", spec or "", pause or "")
                for name, state, spec, pause in zip(names, *columns, strict=True)
            ],
            are_added="specs" in reply,
            earliest=reply["earliest"],
            wake=reply["wake"],
            contested=frozenset(reply.get("contested", ())),
            settled=reply["settled"],
            peers=frozenset(reply["peers"]),
            rivals_seen=reply["rivals_seen"],
            pauses_revision=reply["pauses_at"] or "",
            has_overdue=reply["has_overdue"],
            has_parked=reply["has_parked"],
            is_on_hold=reply["is_on_hold"],
            abandoned_source=reply.get("abandoned_source"),
        )

    def claim(self, claims: Sequence[Claim], *, are_added: bool) -> ClaimResult:
        given = write_claims(claims)
        reply = self._run("beat/claim", added=are_added, report_to=self._report_to, **given)
        return read_claim_result(reply)

    def confirm(
        self,
        jobs: Sequence[Confirmation],
        timed: Sequence[tuple[Ticket, MessageTimes]] = (),
        ended: Sequence[tuple[Ticket, Ending]] = (),
        *,
        are_added: bool,
    ) -> None:
        """`ended` are the runs that no worker will see: they can't be sent, or ran eagerly."""
        self._run(
            "beat/confirm",
            added=are_added,
            jobs=jobs,
            timed=[(ticket.job, ticket.key, times) for ticket, times in timed],
            ended=[(ticket.job, ticket.key, ending.to_json_data()) for ticket, ending in ended],
        )

    def release(self, limit: int) -> tuple[list[ReleasedRun], list[ClosedRun]]:
        """The runs for this beat to send now, and those that can't be sent any more."""
        reply = self._run("beat/release", limit=limit)
        return [ReleasedRun(**run) for run in reply["released"]], read_closed_runs(reply["closed"])

    def leave(self) -> None:
        self.store.run("beat/leave", beat=self.id)

    def _run(self, script: str, /, **given: object) -> Any:
        reply = self.store.run(script, beat=self.id, epoch=self.epoch, seen=self._seen, **given)
        if "rejoin" in reply:
            raise NotRegistered
        self._seen, self._seen_at = reply["now"], time.monotonic()
        return reply
