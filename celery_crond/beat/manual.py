"""Sends runs that an operator asks for. They pass the gate like others, and move no checkpoint."""

import math
import secrets
from collections.abc import Iterator, Sequence

from celery_crond.beat.message import OutgoingRun
from celery_crond.beat.publisher import Publisher
from celery_crond.errors import BrokerError
from celery_crond.runs import announce
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.store import runs
from celery_crond.store.reading import read_overview
from celery_crond.store.store import Store
from celery_crond.worker.locking.exclusive import BACKFILL

_BATCH = 50


def send_runs(
    settings: Settings, store: Store, job: Job, slots: Sequence[int], cause: str
) -> Iterator[Ticket]:
    """Yields each run once the broker has it. Raises BrokerError at the first that it has not."""
    now, manual = 0, f"{cause}-{secrets.token_hex(4)}"
    publisher = Publisher(settings, lambda: now, is_beat=False)
    is_backfill = cause == BACKFILL
    waits = is_backfill or job.policy.catch_up == "all"
    try:
        publisher.broker.producer()
        for at in range(0, len(slots), _BATCH):
            now = read_overview(store).now
            tickets = [
                Ticket(store.namespace, "", job.name, slot, job.zone, is_backfill, waits, 0, manual)
                for slot in slots[at : at + _BATCH]
            ]
            epoch = runs.open_runs(store, job.name, [ticket.key for ticket in tickets])
            sends = [OutgoingRun(job, ticket._replace(epoch=epoch)) for ticket in tickets]
            yield from _publish(publisher, store, sends)
    finally:
        publisher.broker.close()


def _publish(publisher: Publisher, store: Store, sends: Sequence[OutgoingRun]) -> Iterator[Ticket]:
    report, failure = publisher.publish(sends, math.inf, singly=True), None
    for (_, ticket), result in zip(sends, report.results, strict=True):
        cause = str(report.outage or "the broker did not take the message")
        unsure = {"outcome": "failed", "reason": "not_sent", "error": cause}
        if ending := result.ending if result else unsure:
            # A message whose reply was lost may still arrive, and is then let through.
            runs.discard(store, ticket, 0, ending, final=result is not None)
            announce.ended(ticket, ending)
        else:
            announce.sent(ticket)
        if ending and ending["reason"] == "not_sent":
            failure = failure or ending["error"]
        else:
            yield ticket
    if failure:
        raise BrokerError(failure)
