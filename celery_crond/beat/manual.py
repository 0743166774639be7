"""Sends runs that an operator asks for. They pass the gate like others, and move no checkpoint."""

import math
import secrets
from collections.abc import Iterator, Sequence

from celery_crond.beat.message import OutgoingRun
from celery_crond.beat.publisher import Publisher
from celery_crond.errors import BrokerError
from celery_crond.preflight.routes import find_queue_of_hosts
from celery_crond.runs import announce
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import Cause
from celery_crond.runs.ticket import Ticket, key_suffix
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.store import runs
from celery_crond.store.admin import drop_runs
from celery_crond.store.reading import read_overview
from celery_crond.store.store import Store

_BATCH = 50


def send_runs(
    settings: Settings, store: Store, job: Job, slots: Sequence[int], cause: Cause, host: str = ""
) -> Iterator[Ticket]:
    """Yields each run once the broker has it, or once it is parked behind one that the broker has.

    Raises BrokerError at the first that is neither.
    """
    is_past = cause is not Cause.TRIGGER
    model = Ticket(
        namespace=store.namespace,
        job=job.name,
        slot=0,
        zone=job.zone,
        late=is_past,
        waits_its_turn=is_past or job.waits_its_turn,
        rules=job.rules,
        suffix=key_suffix(cause, secrets.token_hex(4)),
        host=host,
    )
    queue = find_queue_of_hosts(settings.app, job) if host else None
    now = 0  # The store's time, which is read again for each batch.
    publisher = Publisher(settings, lambda: now, is_beat=False)
    parking = publisher.find_parking(job)
    try:
        publisher.broker.producer()  # No run is opened unless the broker can be reached.
        for start in range(0, len(slots), _BATCH):
            now = read_overview(store).now
            tickets = [model._replace(slot=slot) for slot in slots[start : start + _BATCH]]
            keys = [ticket.key for ticket in tickets]
            # The very first run is always sent, as a worker makes the next from its message.
            leaders = 0 if start else 1
            epoch, sent = runs.open_runs(store, job.name, keys, parking, leaders, queue)
            batch = [OutgoingRun(job, ticket._replace(epoch=epoch)) for ticket in tickets[:sent]]
            try:
                yield from _publish(publisher, store, batch) if batch else ()
            except BrokerError as error:
                unsent = Ending(Outcome.FAILED, Reason.NOT_SENT, str(error))
                drop_runs(store, job.name, keys[sent:], unsent)
                raise
            yield from tickets[sent:]
    finally:
        publisher.broker.close()


def _publish(publisher: Publisher, store: Store, batch: Sequence[OutgoingRun]) -> Iterator[Ticket]:
    published = publisher.publish(batch, math.inf, singly=True)
    outage = str(published.outage or "the broker did not take the message")
    first_error = None
    for (_, ticket, _), result in zip(batch, published.results, strict=True):
        ending = result.ending if result else Ending(Outcome.FAILED, Reason.NOT_SENT, outage)
        if ending:
            # A message whose reply was lost may still arrive, and is then let through.
            runs.discard(store, ticket, 0, ending, final=result is not None)
            announce.ended(ticket, ending)
        else:
            announce.sent(ticket)
        if ending and ending.reason is Reason.NOT_SENT:
            first_error = first_error or ending.error
        else:
            yield ticket
    if first_error:
        raise BrokerError(first_error)
