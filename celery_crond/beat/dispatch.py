"""Claim, publish, confirm: takes one batch of jobs through the three steps."""

import logging
import time
from collections.abc import Sequence

from celery_crond.beat.message import OutgoingRun
from celery_crond.beat.planning import PlannedStep
from celery_crond.beat.publisher import BatchResult, Publisher
from celery_crond.runs import announce
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome
from celery_crond.runs.ticket import Ticket, host_of_key, slot_of_key
from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import CLAIM_TTL, JobState
from celery_crond.schedule.timing import read_timing
from celery_crond.store.beat_session import BeatSession, Confirmation
from celery_crond.store.claims import Claim, ClaimResult, ClaimTerms, Takeover
from celery_crond.store.records import write_state
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND

# A run that is sent later than this after it was due is `late`.
LATE = 5 * SECOND


def dispatch(
    batch: Sequence[PlannedStep],
    session: BeatSession,
    publisher: Publisher,
    known_states: dict[str, str],
    *,
    are_added: bool,
) -> BatchResult:
    """Claims the steps, publishes the runs of those that were granted, and confirms them.

    It notes each job's new state in `known_states`, from which a beat restores the store.
    """
    claims = [_make_claim(planned, publisher) for planned in batch]
    claimed = session.claim(claims, are_added=are_added)
    deadline = time.monotonic() + CLAIM_TTL / SECOND

    sending, runs, now = [], [], session.now()
    for index, planned in enumerate(batch):
        if index in claimed.refused:
            continue
        job, step = planned.job, planned.step
        if step.gaps or step.replaced_timing:
            _announce_changes(planned, index, claimed, session)
        if not step.sends:
            known_states[job.name] = write_state(step.state)
            continue
        sending.append(planned)
        for slot, host in _list_runs_to_send(planned, index, claimed):
            late = _is_late(slot, step.state, now - job.policy.delay)
            runs.append(OutgoingRun(job, _make_ticket(job, slot, late, session, host)))
    for index, key, reason in claimed.missed:
        ticket = _make_ticket(batch[index].job, slot_of_key(key), False, session, host_of_key(key))
        announce.ended(ticket, Ending(Outcome.MISSED, reason))
    for takeover in claimed.takeovers:
        _log_takeover(takeover)

    published = BatchResult([], None)
    if runs:
        # A batch can fail as a whole. What is sent again goes singly, so that one bad message
        # stops no other.
        has_resends = any(planned.step.is_resend for planned in sending)
        published = publisher.publish(runs, deadline, singly=has_resends)
    _confirm(sending, runs, published, session, known_states, are_added)
    return published


def _make_claim(planned: PlannedStep, publisher: Publisher) -> Claim:
    job, expected_state, spec_stamp, step, each_host = planned
    terms: ClaimTerms = {}
    if len(step.state.pending) > 1:
        terms["parking"] = publisher.find_parking(job)
    if job.crontab_line:
        terms["version"] = job.crontab_line.version
    if each_host:
        terms["each_host"] = each_host
    return Claim(job.name, expected_state, step, spec_stamp, terms)


def _list_runs_to_send(
    planned: PlannedStep, index: int, claimed: ClaimResult
) -> list[tuple[int, str]]:
    """Each as its slot and its host."""
    if planned.each_host:
        return [(slot_of_key(key), host_of_key(key)) for key in claimed.host_runs.get(index, ())]
    slots = planned.step.state.pending
    return [(slot, "") for slot in slots if (index, slot) not in claimed.withheld]


def _confirm(
    sending: Sequence[PlannedStep],
    runs: Sequence[OutgoingRun],
    published: BatchResult,
    session: BeatSession,
    known_states: dict[str, str],
    are_added: bool,
) -> None:
    unfinished_jobs, with_times, ended = set(), [], []
    for (job, ticket, _), result in zip(runs, published.results, strict=True):
        if result is None:
            unfinished_jobs.add(job.name)
        elif result.ending:
            ended.append((ticket, result.ending))
            announce.ended(ticket, result.ending, result.exception)
        else:
            announce.sent(ticket)
            if result.times:
                with_times.append((ticket, result.times))

    confirmations = []
    # Like jobs share a step, and so the text of their state.
    written_states: dict[int, str] = {}
    for job, _, spec_stamp, step, _ in sending:
        if job.name not in unfinished_jobs:
            if id(step) not in written_states:
                written_states[id(step)] = write_state(step.state._replace(pending=()))
            state = known_states[job.name] = written_states[id(step)]
            confirmations.append(Confirmation(job.name, state, str(step.wake), spec_stamp))
    if confirmations or with_times or ended:
        session.confirm(confirmations, with_times, ended, are_added=are_added)


def _is_late(slot: int, state: JobState, due_until: int) -> bool:
    """The job's slots up to `due_until` are due."""
    is_a_later_slot_due = slot < state.checkpoint or state.next <= due_until
    return is_a_later_slot_due or due_until - slot > LATE


def _make_ticket(job: Job, slot: int, late: bool, session: BeatSession, host: str = "") -> Ticket:
    return Ticket(
        namespace=session.store.namespace,
        job=job.name,
        slot=slot,
        zone=job.zone,
        epoch=session.epoch,
        late=late,
        waits_its_turn=job.waits_its_turn,
        jitter=job.policy.delay,
        rules=job.rules,
        host=host,
    )


def _announce_changes(
    planned: PlannedStep, index: int, claimed: ClaimResult, session: BeatSession
) -> None:
    job, step = planned.job, planned.step
    for gap in step.gaps:
        # A run that was claimed earlier may have started after all.
        if not step.is_resend or (index, gap.first) in claimed.dropped:
            announce.passed_over(_make_ticket(job, gap.last, late=True, session=session), gap)
    if step.replaced_timing:
        _log_new_timing(job, step.replaced_timing)


def _log_takeover(takeover: Takeover) -> None:
    level, template = logging.INFO, "{job} is taken for an edit of {former}, and replaces it"
    if takeover.is_paused:
        level, template = logging.WARNING, f"{template}; it is paused, as that one was"
    log(level, "line_replaced", template, job=takeover.job, former=takeover.former)


def _log_new_timing(job: Job, old: str) -> None:
    if not job.timing.is_enabled:
        log(logging.INFO, "job_disabled", "{job} is disabled", job=job.name)
    elif not read_timing(old).is_enabled:
        log(logging.INFO, "job_enabled", "{job} is enabled", job=job.name)
    else:
        # A reminder is given a new time as a matter of course.
        level = logging.WARNING if job.one_off_time is None else logging.INFO
        template = "The timing of {job} changed from {old} to {new}; it starts from now"
        log(level, "timing_changed", template, job=job.name, old=old, new=job.timing.text)
