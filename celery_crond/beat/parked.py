"""Sends the runs that the store has kept back, once they may start."""

import time
from collections.abc import Sequence

from celery_crond.beat.message import OutgoingRun
from celery_crond.beat.publisher import BatchResult, Publisher
from celery_crond.runs import announce
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import CLAIM_TTL
from celery_crond.store import runs
from celery_crond.store.line import ReleasedRun, confirm_release
from celery_crond.store.store import Store
from celery_crond.util.times import SECOND


def send_released(
    released: Sequence[tuple[Job, ReleasedRun]], store: Store, publisher: Publisher
) -> BatchResult:
    """What is not confirmed here is handed out again."""
    outgoing = [
        OutgoingRun(job, _make_ticket(job, run, store), run.expires) for job, run in released
    ]
    published = publisher.publish(outgoing, time.monotonic() + CLAIM_TTL / SECOND, singly=True)
    taken = []
    for (_, run), message, result in zip(released, outgoing, published.results, strict=True):
        if result and result.ending:
            if runs.discard(store, message.ticket, run.attempt, result.ending, final=True):
                announce.ended(message.ticket, result.ending, result.exception)
        elif result:
            announce.sent(message.ticket)
            taken.append(run._replace(expires=result.times.get("expires")))
    if taken:
        confirm_release(store, taken)
    return published


def _make_ticket(job: Job, run: ReleasedRun, store: Store) -> Ticket:
    ticket = run.make_ticket(store.namespace, job.zone, job.policy.delay, job.rules)
    return ticket._replace(waits_its_turn=job.waits_its_turn or ticket.is_for_a_past_slot)
