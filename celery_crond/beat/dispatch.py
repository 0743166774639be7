"""Claim, publish, confirm: takes one batch of jobs through the three steps."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from celery_crond.beat.message import OutgoingRun
from celery_crond.beat.planning import PlannedStep
from celery_crond.beat.publisher import BatchResult, Publisher
from celery_crond.runs import announce
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import Job
from celery_crond.schedule.planner import Gap
from celery_crond.schedule.progress import CLAIM_TTL, Step
from celery_crond.store.beat_session import BeatSession, Claimed
from celery_crond.store.records import write_state
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND

# A run that is sent later than this after it was due is `late`.
LATE = 5 * SECOND


def dispatch(
    moves: Sequence[PlannedStep],
    session: BeatSession,
    publisher: Publisher,
    memory: dict[str, str],
    *,
    are_added: bool,
) -> BatchResult:
    """`memory` gets the state of each job as far as this beat knows it to be true."""
    rows = [(move.job.name, move.expected, move.step, move.stamp) for move in moves]
    claimed = session.claim(rows, are_added=are_added)
    deadline = time.monotonic() + CLAIM_TTL / SECOND
    sends, senders = _collect(moves, claimed, session, memory)
    if not senders:
        return BatchResult([], None)
    # A batch fails as a whole, so what is sent again goes singly: one bad message stops no other.
    singly = any(move.step.is_resend for move in senders)
    report = publisher.publish(sends, deadline, singly=singly) if sends else BatchResult([], None)

    unfinished, timed, ended = set(), [], []
    for (job, ticket), result in zip(sends, report.results, strict=True):
        if result is None:
            unfinished.add(job.name)
        elif result.ending:
            ended.append((job.name, ticket.key, result.ending))
            announce.ended(ticket, result.ending, result.exception)
        else:
            announce.sent(ticket)
            if result.times:
                timed.append((job.name, ticket.key, result.times))
    done, settled = [], dict[int, tuple[str, str]]()
    for job, _, stamp, step in senders:
        if job.name not in unfinished:
            if (after := settled.get(id(step))) is None:
                state = step.state._replace(pending=())
                after = settled[id(step)] = write_state(state), str(step.wake)
            memory[job.name] = after[0]
            done.append((job.name, *after, stamp))
    if done or timed or ended:
        session.confirm(done, timed, ended, are_added=are_added)
    return report


def _collect(
    moves: Sequence[PlannedStep], claimed: Claimed, session: BeatSession, memory: dict[str, str]
) -> tuple[list[OutgoingRun], list[PlannedStep]]:
    sends, senders, now = [], [], session.now()
    for at, move in enumerate(moves):
        if at in claimed.refused:
            continue
        job, step = move.job, move.step
        if step.gaps or step.replaced_timing:
            gaps = [g for g in step.gaps if not step.is_resend or (at, g.first) in claimed.dropped]
            _tell_of_changes(job, step, gaps, session)
        if not step.sends:
            memory[job.name] = write_state(step.state)
            continue
        senders.append(move)
        due_until = now - job.policy.delay
        is_behind = step.state.next <= due_until
        for slot in step.state.pending:
            if not claimed.withheld or (at, slot) not in claimed.withheld:
                late = is_behind or slot < step.state.checkpoint or due_until - slot > LATE
                sends.append(OutgoingRun(job, _ticket(job, slot, late, session)))
    return sends, senders


def _ticket(job: Job, slot: int, late: bool, session: BeatSession) -> Ticket:
    policy, namespace = job.policy, session.store.namespace
    waits = policy.catch_up == "all"
    return Ticket(namespace, session.epoch, job.name, slot, job.zone, late, waits, policy.delay)


def _tell_of_changes(job: Job, step: Step, gaps: Sequence[Gap], session: BeatSession) -> None:
    for gap in gaps:
        announce.passed_over(_ticket(job, gap.last, True, session), gap)
    if step.replaced_timing:
        timings: dict[str, Any] = {"old": step.replaced_timing, "new": step.state.timing}
        template = "The timing of {job} changed from {old} to {new}; it starts from now"
        log(logging.WARNING, "timing_changed", template, job=job.name, **timings)
