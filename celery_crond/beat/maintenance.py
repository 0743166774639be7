"""What a beat does between its sends, so that every run ends and the store stays bounded."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from celery_crond.beat.departed_hosts import DepartedHosts
from celery_crond.beat.late_messages import FindJob, LateMessages
from celery_crond.beat.removed_lines import RemovedLines
from celery_crond.errors import BrokerError, StoreError
from celery_crond.runs import announce
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import Job
from celery_crond.store.beat_session import BeatSession, Poll
from celery_crond.store.late_runs import LateRun
from celery_crond.store.maintenance import (
    ClosedRun,
    close_overdue_runs,
    reindex_jobs,
    retire_jobs,
    sweep_beats,
)
from celery_crond.store.sources import drop_some_jobs
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND

_SWEEP_INTERVAL = 30.0
# The store names a late run again after `crond_host_ttl`, so none is lost beyond these.
_MOST_LATE_KEPT = 100_000
_MOST_LATE_PER_ROUND = 5000
_INQUIRIES_PER_HOST_TTL = 4


class Maintenance:
    def __init__(self, app: Any, session: BeatSession, find_job: FindJob) -> None:
        self._app = app
        self._session = session
        self._late_messages = LateMessages(
            app, session.store, find_job, may_probe=session.is_standing
        )
        self._late_runs: deque[LateRun] = deque(maxlen=_MOST_LATE_KEPT)
        self._inquiry: threading.Thread | None = None
        self._inquired_at = -math.inf
        self._sweep_at = 0.0
        self.departed_hosts = DepartedHosts(app, session.store)
        self.removed_lines = RemovedLines(session.store)
        self.has_more = False

    @property
    def is_inquiring(self) -> bool:
        """Whether it is still finding out what became of some late messages."""
        return self._inquiry is not None and self._inquiry.is_alive()

    @property
    def has_late_runs(self) -> bool:
        return self.is_inquiring or bool(self._late_runs)

    def do_some(self, poll: Poll, jobs: Mapping[str, Job]) -> bool:
        """Returns whether more is left."""
        self.has_more = poll.has_overdue and self._close_overdue(jobs)
        if poll.abandoned_source:
            self._drop_source(poll.abandoned_source)
        if self.removed_lines.end_some(poll.now):
            self.has_more = True
        if poll.earliest > poll.now:
            self.departed_hosts.look()
        if self._is_inquiry_due():
            self._inquired_at = time.monotonic()
            # In a thread, as it asks the workers, and no run may wait for that.
            self._inquiry = threading.Thread(target=self._inquire, name="inquiry", daemon=True)
            self._inquiry.start()
        if time.monotonic() >= self._sweep_at:
            if self._sweep():
                self.has_more = True
            else:
                self._sweep_at = time.monotonic() + _SWEEP_INTERVAL
        return self.has_more

    def announce_closed(self, closed: Iterable[ClosedRun], jobs: Mapping[str, Job]) -> None:
        for name, key, ending in closed:
            zone = jobs[name].zone if name in jobs else "UTC"
            announce.ended(Ticket.from_key(self._session.store.namespace, name, key, zone), ending)

    def _close_overdue(self, jobs: Mapping[str, Job]) -> bool:
        overdue = close_overdue_runs(self._session.store, is_standing=self._session.is_standing)
        self.announce_closed(overdue.closed, jobs)
        self._late_runs += overdue.late
        return overdue.has_more

    def _drop_source(self, name: str) -> None:
        self.has_more = True
        if drop_some_jobs(self._session.store, name):
            template = "No beat reads the source {source} any more, so its jobs have stopped"
            log(logging.WARNING, "source_dropped", template, source=name)

    def _is_inquiry_due(self) -> bool:
        if not self._late_runs or self.is_inquiring:
            return False
        # Workers that are far behind must not be asked all the time.
        interval = self._session.store.host_ttl / SECOND / _INQUIRIES_PER_HOST_TTL
        is_urgent = len(self._late_runs) >= _MOST_LATE_PER_ROUND or not self._session.is_standing
        return is_urgent or time.monotonic() - self._inquired_at >= interval

    def _inquire(self) -> None:
        self._app.set_current()
        count = min(len(self._late_runs), _MOST_LATE_PER_ROUND)
        late = {run[:2]: run for run in (self._late_runs.popleft() for _ in range(count))}
        with suppress(StoreError, BrokerError):  # The beat's loop reports an outage.
            self._late_messages.settle(list(late.values()))

    def _sweep(self) -> bool:
        more_beats = sweep_beats(self._session.store)
        retired, more_jobs = retire_jobs(self._session.store)
        for name in retired:
            template = "{job} is retired: nothing has scheduled it for a day"
            log(logging.INFO, "job_retired", template, job=name)
        more_names = reindex_jobs(self._session.store)
        return more_beats or more_jobs or more_names
