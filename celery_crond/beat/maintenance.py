"""What a beat does between its sends, so that every run ends and the store stays bounded."""

import logging
import time
from collections.abc import Mapping

from celery_crond.runs import announce
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import Job
from celery_crond.store.beat_session import BeatSession, Poll
from celery_crond.store.maintenance import close_overdue_runs, retire_jobs, sweep_beats
from celery_crond.util.logs import log

_SWEEP_INTERVAL = 30.0


class Maintenance:
    def __init__(self, session: BeatSession) -> None:
        self._session = session
        self._sweep_at = 0.0
        self.has_more = False

    def do_some(self, poll: Poll, jobs: Mapping[str, Job]) -> bool:
        """Returns whether more is left."""
        self.has_more = poll.has_overdue and self._close_overdue(jobs)
        if time.monotonic() >= self._sweep_at:
            if self._sweep():
                self.has_more = True
            else:
                self._sweep_at = time.monotonic() + _SWEEP_INTERVAL
        return self.has_more

    def _close_overdue(self, jobs: Mapping[str, Job]) -> bool:
        store = self._session.store
        closed, more = close_overdue_runs(store)
        for name, key, ending in closed:
            zone = jobs[name].zone if name in jobs else "UTC"
            ticket = Ticket.from_key(store.namespace, name, key, zone)
            announce.ended(ticket, ending)
        return more

    def _sweep(self) -> bool:
        more_beats = sweep_beats(self._session.store)
        retired, more_jobs = retire_jobs(self._session.store)
        for name in retired:
            template = "{job} is retired: nothing has scheduled it for a day"
            log(logging.INFO, "job_retired", template, job=name)
        return more_beats or more_jobs
