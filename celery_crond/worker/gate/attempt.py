"""One attempt of a scheduled run on this worker, from its admission to its recorded outcome."""

import logging
import math
import os
import time
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from celery_crond.errors import KeeperError, StoreError
from celery_crond.locks.host import this_worker
from celery_crond.locks.verdict import JudgementSummary
from celery_crond.runs import announce
from celery_crond.runs.current import active_ticket
from celery_crond.runs.ending import Ending, Mail, NextAttempt
from celery_crond.runs.failures import ending_for
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import Ticket
from celery_crond.store import runs
from celery_crond.store.line import ReleasedRun
from celery_crond.store.runs import Admission, Arrival, Delivery, Finished, GateDecision
from celery_crond.store.store import Store
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND
from celery_crond.worker.keeper.journal import TrackedResource, journal, log_keeper_failure
from celery_crond.worker.keeper.protocol import Phase, RunResource, StoreRef
from celery_crond.worker.stopping.watchdog import watchdog

# Without it, a run whose message never comes again would look as if it were running for ever.
_WITHDRAWAL = NextAttempt(RunState.REQUEUED, 0, has_same_number=True, is_withdrawal=True)


class RunAttempt:
    """Call `admit`, and if that admits it, run the body and call `finish`.

    In between, the code around the body finds it in `active_attempt`, and can note what neither a
    return nor an exception would say.
    """

    def __init__(
        self,
        store: Store,
        ticket: Ticket,
        task_id: str,
        delivery: Delivery,
        arrival: Arrival,
        time_limit_at: float = math.inf,
    ) -> None:
        self.store = store
        self.ticket = ticket
        self.task_id = task_id
        self.delivery = delivery
        self.arrival = arrival
        self.admission = Admission(GateDecision.DROP)
        self.has_entered_task = False
        # The name of the lock that its task's entry has it hold.
        self.entry_lock: str | None = None
        self._time_limit_at = time_limit_at
        resource = RunResource(StoreRef.of(store), delivery, time_limit_at)
        self._resource = TrackedResource(delivery.token, resource)
        self._next_attempt: NextAttempt | None = None
        self._skip: tuple[Reason, JudgementSummary | None] | None = None
        self._command_output: str | None = None
        self._mail: Mail | None = None
        self._is_ignored = False
        self._stop_reason: Reason | None = None
        self._death: Ending | None = None

    def admit(self) -> GateDecision:
        """Raises StoreError, in which case the store may have admitted it all the same."""
        try:
            journal.attach(self.store.connection, wait=False)
        except KeeperError as error:
            log_keeper_failure(error)
        journal.put(self._resource, Phase.TAKING)
        watchdog.wake()
        pid = os.getpid()
        try:
            self.admission = runs.admit(self.store, self.delivery, self.arrival, this_worker(), pid)
        except StoreError:
            journal.put(self._resource, Phase.HANDED_OVER, _WITHDRAWAL)
            raise
        except BaseException:
            died = Ending(Outcome.LOST, Reason.WORKER_DIED, died=True)
            journal.put(self._resource, Phase.HANDED_OVER, died)
            raise
        if self.admission.decision is GateDecision.ADMIT:
            journal.put(self._resource, Phase.ACTIVE)
            self._started_at = time.monotonic()
            self._outer_ticket = active_ticket.set(self.ticket)
            self._outer_attempt = active_attempt.set(self)
            announce.started(self.ticket, pid)
        else:
            journal.remove(self._resource)
        return self.admission.decision

    def postpone(self, next_attempt: NextAttempt) -> None:
        """Another attempt follows, so this one leaves the run open."""
        self._next_attempt = next_attempt

    def note_retry_cause(self, cause: str) -> None:
        if self._next_attempt:
            self._next_attempt = self._next_attempt._replace(error=cause)

    @property
    def is_postponed(self) -> bool:
        return self._next_attempt is not None

    def note_skip(self, reason: Reason, refusal: JudgementSummary | None) -> None:
        self._skip = reason, refusal

    def note_command_output(self, output: str, mail: Mail | None) -> None:
        self._command_output, self._mail = output, mail

    def note_ignored(self) -> None:
        self._is_ignored = True

    def note_stopped(self, reason: Reason) -> None:
        """If the store knows who asked, and why, that counts."""
        self._stop_reason = reason

    def note_death(self) -> None:
        """The process is being ended: by Celery's hard time limit, or by something else."""
        if time.monotonic() >= self._time_limit_at:
            self._death = Ending(Outcome.TIMED_OUT, Reason.TIME_LIMIT)
        else:
            self._death = Ending(Outcome.LOST, Reason.WORKER_DIED)

    def finish(
        self, error: BaseException | None = None, shape: str | None = None
    ) -> ReleasedRun | None:
        """With the `shape` of its message, it may return the job's next run for sending."""
        active_ticket.reset(self._outer_ticket)
        active_attempt.reset(self._outer_attempt)
        result = self._next_attempt or self._make_ending(error)
        # Journalled first: if the store is down, or this process dies, the keeper records it.
        journal.put(self._resource, Phase.RELEASING, result)
        try:
            finished = runs.finish(
                self.store, self.delivery, result, this_worker(), os.getpid(), shape=shape
            )
        except StoreError as outage:
            finished = Finished()
            journal.put(self._resource, Phase.HANDED_OVER, result)
            template = "The keeper will record {job} for {slot} when the store is back: {error}"
            fields = {**self.ticket.log_fields(), "error": str(outage)}
            log(logging.WARNING, "run_record_deferred", template, **fields)
        else:
            if stop := finished.stop:
                duration = result.duration if isinstance(result, Ending) else None
                result = Ending(Outcome.STOPPED, stop.reason, by=stop.by, duration=duration)
            journal.leave_for_keeper(self._resource, result)
        if isinstance(result, Ending) and finished.is_retried:
            announce.retrying(self.ticket, result)
        elif isinstance(result, Ending):
            announce.ended(self.ticket, result, error)
        return finished.released

    def _make_ending(self, error: BaseException | None) -> Ending:
        if error is not None:
            ending = ending_for(error)
        elif self._stop_reason:
            ending = Ending(Outcome.STOPPED, self._stop_reason)
        else:
            ending = Ending(Outcome.SUCCEEDED, Reason.IGNORED if self._is_ignored else None)
        if self._command_output is not None:
            exit_code = 0 if ending.outcome is Outcome.SUCCEEDED else ending.exit_code
            ending = replace(
                ending, exit_code=exit_code, output=self._command_output, mail=self._mail
            )
        if self._skip:
            reason, refusal = self._skip
            ending = replace(ending, outcome=Outcome.SKIPPED, reason=reason)
            if refusal:
                ending = replace(ending, verdict=refusal["verdict"], holder=refusal["holder"])
        if death := self._death:
            ending = replace(ending, outcome=death.outcome, reason=death.reason, died=True)
        duration = round((time.monotonic() - self._started_at) * SECOND)
        return replace(ending, pid=os.getpid(), duration=duration)


active_attempt: ContextVar[RunAttempt | None] = ContextVar("crond_attempt", default=None)


def attempt_of(task: Any) -> RunAttempt | None:
    """None if the task is no scheduled run, as when it runs eagerly inside one."""
    attempt = active_attempt.get()
    return attempt if attempt and attempt.task_id == task.request.id else None
