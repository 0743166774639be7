"""A beat's part in alerts, mails and pings. All of it is done off the tick's thread."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

from celery_crond.alerts.configured import find_url_problem
from celery_crond.alerts.courier import Courier
from celery_crond.alerts.deliveries import Deliveries, FindConfigured
from celery_crond.alerts.lookout import Lookout
from celery_crond.errors import StoreError
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.sources.known_jobs import KnownJobReader
from celery_crond.store.outboxes import OutboxKind
from celery_crond.store.store import Store
from celery_crond.util.logs import log, logger

# All of these are in seconds.
_DELIVERY_INTERVAL = 0.5
# Also the time that a beat gets to catch up, at its start and after an outage of the store.
_LOOK_INTERVAL = 10.0
_PATIENCE_OF_A_PASS = 30.0
_PATIENCE_AT_STOP = 2.0

# A look at very many jobs is followed by a pause that is so many times as long.
_REST_FACTOR = 10


class Alerter:
    def __init__(self, settings: Settings, store: Store, find_configured: FindConfigured) -> None:
        self._find_configured = find_configured
        self._is_started = False
        self._stopped = threading.Event()
        reader = KnownJobReader(settings, store.namespace)
        self._deliveries = Deliveries(settings, store, reader, find_configured)
        self._courier = Courier(store, self._deliveries, self._stopped)
        self._lookout = Lookout(store, reader)
        self._store_failed_at = -_LOOK_INTERVAL
        for name, channel in self._deliveries.channels.items():
            if problem := find_url_problem(channel):
                template = "The channel {channel} gets no alerts, as {error}"
                log(logging.ERROR, "channel_unusable", template, channel=name, error=problem)

    @property
    def delivers(self) -> list[str]:
        """What the store is to keep for this beat. Pings it keeps in any case."""
        kinds = [OutboxKind.EVENTS.value] if self._deliveries.channels else []
        return [*kinds, OutboxKind.MAIL.value] if self._deliveries.mailer else kinds

    def start_if_needed(self, new_jobs: Iterable[Job]) -> None:
        if self._is_started or not self._is_needed(new_jobs):
            return
        self._is_started = True
        self._repeat(self._deliver, _DELIVERY_INTERVAL, "courier")
        if self._deliveries.channels:
            self._repeat(self._look, _LOOK_INTERVAL, "lookout")

    def run_once(self) -> None:
        """For a single pass of a beat. What takes too long is left to the next."""
        if not self._is_needed(self._find_configured().values()):
            return
        if self._deliveries.channels:
            self._lookout.look(self._find_configured())
        deadline = time.monotonic() + _PATIENCE_OF_A_PASS
        for _ in range(2):  # The first round moves the events to their channels.
            self._courier.start_due(skips_gathering=True)
            while not self._courier.await_deliveries(1.0) and time.monotonic() < deadline:
                self._courier.renew_leases()

    def stop(self) -> None:
        """It waits a moment for what is on its way, which another beat would send again."""
        self._stopped.set()
        self._courier.await_deliveries(_PATIENCE_AT_STOP)

    def _is_needed(self, jobs: Iterable[Job]) -> bool:
        return bool(self._deliveries.channels) or any(job.ping for job in jobs)

    def _deliver(self) -> float:
        self._courier.renew_leases()
        self._courier.start_due()
        return _DELIVERY_INTERVAL

    def _look(self) -> float:
        started = time.monotonic()
        if started - self._store_failed_at >= _LOOK_INTERVAL:
            self._lookout.look(self._find_configured())
        return max(_LOOK_INTERVAL, (time.monotonic() - started) * _REST_FACTOR)

    def _repeat(self, step: Callable[[], float], interval: float, name: str) -> None:
        """`step` returns the seconds until its next call."""

        def run() -> None:
            wait = interval
            while not self._stopped.wait(wait):
                wait = interval
                try:
                    wait = step()
                except StoreError:  # The beat's loop reports an outage.
                    self._store_failed_at = time.monotonic()
                except Exception:
                    logger.error(
                        "The %s failed", name, exc_info=True, extra={"event": "tick_error"}
                    )

        threading.Thread(target=run, name=name, daemon=True).start()
