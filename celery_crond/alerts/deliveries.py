"""What a beat does with each kind of outbox, once it has the lease."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress

from celery_crond.alerts.configured import load_channels
from celery_crond.alerts.notice import NotDelivered, Notice
from celery_crond.alerts.pings import PingRefused, send_ping
from celery_crond.alerts.wording import Wording
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.sources.known_jobs import KnownJobReader
from celery_crond.store.incidents import AlertEvent, IncidentKind
from celery_crond.store.outboxes import Lease, LeaseLost, Outbox, OutboxKind, Pace
from celery_crond.store.reading import read_jobs, read_overview
from celery_crond.store.store import Store
from celery_crond.util.logs import log
from celery_crond.util.times import MINUTE

# A channel gets a burst of so many messages, and then one in each interval.
_BURST, _INTERVAL = 10, MINUTE
# More alerts than this at once become a digest.
_MOST_SENT_SINGLY = 3
_OF_JOBS = (IncidentKind.FAILING, IncidentKind.OVERDUE, IncidentKind.BROKEN)

FindConfigured = Callable[[], Mapping[str, Job]]


class Deliveries:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        reader: KnownJobReader,
        find_configured: FindConfigured,
    ) -> None:
        self._store, self._reader, self._find_configured = store, reader, find_configured
        self.channels = load_channels(settings)
        # Finding the secrets takes a pass over the whole schedule.
        self._wording = Wording(store.namespace, settings.secrets if self.channels else ())
        self.mailer = next((each for each in self.channels.values() if each.is_mail), None)

    def can_deliver(self, outbox: Outbox) -> bool:
        """During a deploy, another beat may have a channel or a job that this one lacks."""
        if outbox.kind == OutboxKind.EVENTS:
            return bool(self.channels)
        if outbox.kind == OutboxKind.CHANNEL:
            return outbox.recipient in self.channels
        if outbox.kind == OutboxKind.MAIL:
            return self.mailer is not None
        return outbox.kind == OutboxKind.PING and self._find_ping(outbox.recipient) is not None

    def deliver(self, lease: Lease) -> None:
        """Delivers some of it, and ends the lease. What is not confirmed is tried again."""
        kind, recipient = lease.outbox
        send = {
            OutboxKind.EVENTS.value: self._route_events,
            OutboxKind.CHANNEL.value: self._send_alerts,
            OutboxKind.MAIL.value: self._send_mail,
            OutboxKind.PING.value: self._send_pings,
        }[kind]
        try:
            with suppress(LeaseLost):
                send(lease)
        except NotDelivered as error:
            if lease.release(str(error)):
                template = "A delivery to {recipient} ({kind}) failed, and is tried again: {error}"
                fields = {"kind": kind, "recipient": recipient, "error": str(error)}
                log(logging.WARNING, "delivery_failed", template, **fields)
        else:
            lease.release()

    def _route_events(self, lease: Lease) -> None:
        events: list[AlertEvent] = [item.content for item in lease.first_page]
        names = {event["subject"] for event in events if event["kind"] in _OF_JOBS}
        configured = self._find_configured()
        known = {
            stored.name: self._reader.define(stored, configured)
            for stored in read_jobs(self._store, names, 1, brief=True)
        }
        # No one can tell any more which channels the dropped events were for.
        of_dropped = [self._wording.word_dropped(lease.dropped)] if lease.dropped else []
        notices = {name: of_dropped.copy() for name in self.channels}
        for event in events:
            about = known[event["subject"]] if event["kind"] in _OF_JOBS else None
            notice = self._word(event, about.zone if about else "UTC")
            for name in self._pick_channels(about.job if about else None):
                notices[name].append(notice)
        forward = {
            Outbox(OutboxKind.CHANNEL, name): [notice._asdict() for notice in its_notices]
            for name, its_notices in notices.items()
            if its_notices
        }
        lease.confirm(lease.first_page[-1], forward)

    def _word(self, event: AlertEvent, zone: str) -> Notice:
        if event["kind"] == IncidentKind.STORE:
            return self._wording.word_store_loss(event, read_overview(self._store).added_lost)
        return self._wording.word_event(event, zone)

    def _pick_channels(self, job: Job | None) -> list[str]:
        """If a job's channels are gone, all others get its alert rather than none."""
        if job is None or job.notify is None:
            return list(self.channels)
        if not job.notify:
            return []
        return [name for name in job.notify if name in self.channels] or list(self.channels)

    def _send_alerts(self, lease: Lease) -> None:
        name, rested_at = lease.outbox.recipient, max(lease.rested_at, lease.taken_at)
        left_of_burst = _BURST - (rested_at - lease.taken_at) // _INTERVAL
        most_singly = max(min(left_of_burst, _MOST_SENT_SINGLY), 1)
        items = list(lease.read_all())
        messages = [(item, Notice(**item.content)) for item in items]
        if lease.dropped or len(items) > most_singly:
            digest = self._wording.word_digest((notice for _, notice in messages), lease.dropped)
            messages = [(items[-1], digest)]
        for last, notice in messages:
            self.channels[name].send(notice)
            log(
                logging.INFO,
                "alert_sent",
                "Told {channel}: {title}",
                channel=name,
                title=notice.title,
            )
            rested_at += _INTERVAL
            lease.confirm(last, pace=Pace(rested_at, rested_at - (_BURST - 1) * _INTERVAL))

    def _send_mail(self, lease: Lease) -> None:
        assert self.mailer is not None
        (item,) = lease.first_page
        mail = item.content
        if lease.dropped:
            note = f"[{lease.dropped:,} earlier mail(s) were dropped, as too many were waiting]"
            mail["body"] = f"{note}\n{mail['body']}"
        self.mailer.send_mail(lease.outbox.recipient, mail["sender"], mail["subject"], mail["body"])
        lease.confirm(item)

    def _send_pings(self, lease: Lease) -> None:
        job = lease.outbox.recipient
        if (url := self._find_ping(job)) is None:
            return
        for item in lease.first_page:
            try:
                send_ping(url, item.content)
            except PingRefused as error:
                template = "The monitor of {job} has refused a ping: {error}"
                log(logging.WARNING, "ping_refused", template, job=job, error=str(error))
            lease.confirm(item)

    def _find_ping(self, name: str) -> str | None:
        job = self._find_configured().get(name)
        return job.ping if job else None
