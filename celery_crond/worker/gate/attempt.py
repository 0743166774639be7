"""One attempt of a scheduled run on this worker, from its admission to its recorded outcome."""

import json
import logging
import math
import os
import time
from contextvars import ContextVar
from typing import Any

from celery.exceptions import SoftTimeLimitExceeded

from celery_crond import errors
from celery_crond.locks.host import this_worker
from celery_crond.runs import announce
from celery_crond.runs.ticket import Ticket, active_ticket
from celery_crond.store import runs
from celery_crond.store.runs import Admission, Attempt
from celery_crond.store.store import Store
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error
from celery_crond.util.times import SECOND
from celery_crond.util.tokens import new_token
from celery_crond.worker.gate.requeue import wait_for_store
from celery_crond.worker.keeper import protocol as files
from celery_crond.worker.keeper.journal import Hold, journal
from celery_crond.worker.stopping.watchdog import watchdog

# The first that fits an exception gives its outcome and reason.
_FAILURES: tuple[tuple[type[BaseException], str, str], ...] = (
    (errors.TimedOut, "timed_out", "timeout"),
    (errors.CommandTimedOut, "timed_out", "timeout"),
    (SoftTimeLimitExceeded, "timed_out", "time_limit"),
    (errors.LockLost, "lost", "lock_lost"),
    (errors.CommandExited, "failed", "exit_code"),
    (errors.CommandKilled, "failed", "signal"),
    (errors.CommandNotStarted, "failed", "not_started"),
    (errors.LockBusy, "failed", "lock_busy"),
    (errors.JobRefused, "failed", "refused"),
    (BaseException, "failed", "exception"),
)
_DETAILS = ("reason", "exit_code", "signal", "output")


class RunAttempt:
    def __init__(
        self, store: Store, ticket: Ticket, task_id: str, attempt: int = 0, retries: int = 0
    ) -> None:
        self.store = store
        self.ticket = ticket
        self.task_id = task_id
        self.attempt = Attempt(ticket, attempt, retries, new_token())
        self.admission = Admission(0, "duplicate")
        # Set from inside, when there is more to say than that the task returned or raised.
        self.details: dict[str, Any] = {}
        self.next: dict[str, Any] | None = None
        self.limit_at = math.inf

    def admit(self, *, acks_late: bool = False, replaces: str | None = None) -> str:
        """Waits for the store. An admitted run must be ended with `finish`."""
        ticket, token = self.ticket, self.attempt.token
        try:
            journal.attach(self.store.connection, wait=False)
        except errors.KeeperError as error:
            log(logging.ERROR, "keeper_failed", "{error}", error=str(error))
        self._hold = Hold(
            token, "run", self.store, job=ticket.job, key=ticket.key, limit_at=self.limit_at
        )
        journal.put(self._hold, files.HELD)
        watchdog.wake()
        worker, pid = this_worker(), os.getpid()
        try:
            self.admission = wait_for_store(
                lambda: runs.admit(self.store, self.attempt, worker, pid, acks_late, replaces)
            )
        except BaseException:
            died = {"outcome": "lost", "reason": "worker_died", "died": True}
            journal.put(self._hold, files.LEFT, json.dumps({"ending": died}))
            raise
        if self.admission.verdict != "admitted":
            journal.drop(self._hold)
            return self.admission.verdict
        self._started = time.monotonic()
        self._outer = active_ticket.set(ticket), active_attempt.set(self)
        announce.started(ticket, pid)
        return self.admission.verdict

    def postpone(self, state: str, wait: float, **details: Any) -> None:
        """Another attempt follows, so this one leaves the run open."""
        self.next = {"state": state, "wait": max(round(wait * SECOND), 0), **details}

    def finish(self, error: BaseException | None = None) -> None:
        active_ticket.reset(self._outer[0])
        active_attempt.reset(self._outer[1])
        duration = round((time.monotonic() - self._started) * SECOND)
        ending = {"outcome": "succeeded", "pid": os.getpid(), "duration": duration}
        ending |= (_describe_failure(error) if error else {}) | self.details
        ending = {name: value for name, value in ending.items() if value not in (None, "")}
        result = {"next": self.next} if self.next else {"ending": ending}
        # Journalled first: if the store is down, or this process dies, the keeper records it.
        detail, ticket = json.dumps(result), self.ticket
        journal.put(self._hold, files.RELEASING, detail)
        try:
            runs.finish(self.store, ticket.job, ticket.key, self.attempt.token, result)
        except errors.StoreError:
            journal.put(self._hold, files.LEFT, detail)
        else:
            journal.drop(self._hold)
        if not self.next:
            announce.ended(ticket, ending, error)


active_attempt: ContextVar[RunAttempt | None] = ContextVar("crond_attempt", default=None)


def _describe_failure(error: BaseException) -> dict[str, Any]:
    outcome, reason = next(named for kind, *named in _FAILURES if isinstance(error, kind))
    ending = {"outcome": outcome, "reason": reason, "error": describe_error(error)}
    if isinstance(error, errors.CommandFailed):
        ending |= {name: error.details[name] for name in _DETAILS if name in error.details}
    return ending
