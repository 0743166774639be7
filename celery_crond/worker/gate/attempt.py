"""One attempt of a scheduled run on this worker, from its admission to its recorded outcome."""

import math
import os
import time
from contextvars import ContextVar
from dataclasses import replace

from celery_crond.errors import KeeperError, StoreError
from celery_crond.locks.host import this_worker
from celery_crond.locks.verdict import JudgementSummary
from celery_crond.runs import announce
from celery_crond.runs.current import active_ticket
from celery_crond.runs.ending import Ending, NextAttempt
from celery_crond.runs.failures import ending_for
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import Ticket
from celery_crond.store import runs
from celery_crond.store.runs import Admission, Delivery, GateDecision
from celery_crond.store.store import Store
from celery_crond.store.waiting import wait_for_store
from celery_crond.util.times import SECOND
from celery_crond.util.tokens import new_token
from celery_crond.worker.keeper.journal import TrackedResource, journal, log_keeper_failure
from celery_crond.worker.keeper.protocol import Phase, RunResource, StoreRef
from celery_crond.worker.stopping.watchdog import watchdog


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
        *,
        number: int = 0,
        retries: int = 0,
        time_limit_at: float = math.inf,
    ) -> None:
        self.store = store
        self.ticket = ticket
        self.task_id = task_id
        self.delivery = Delivery(ticket, number, retries, new_token())
        self.admission = Admission(GateDecision.DROP)
        self._time_limit_at = time_limit_at
        resource = RunResource(StoreRef.of(store), ticket.job, ticket.key, time_limit_at)
        self._resource = TrackedResource(self.delivery.token, resource)
        self._next_attempt: NextAttempt | None = None
        self._skip: tuple[Reason, JudgementSummary | None] | None = None
        self._command_output: str | None = None
        self._is_ignored = False
        self._death: Ending | None = None

    def admit(self, *, acks_late: bool = False, replaces: str | None = None) -> GateDecision:
        """Waits for the store, for as long as it takes."""
        try:
            journal.attach(self.store.connection, wait=False)
        except KeeperError as error:
            log_keeper_failure(error)
        journal.put(self._resource, Phase.ACTIVE)
        watchdog.wake()
        worker, pid = this_worker(), os.getpid()
        try:
            self.admission = wait_for_store(
                lambda: runs.admit(
                    self.store, self.delivery, worker, pid, acks_late=acks_late, replaces=replaces
                )
            )
        except BaseException:
            # The store may have admitted it all the same.
            died = Ending(Outcome.LOST, Reason.WORKER_DIED, died=True)
            journal.put(self._resource, Phase.HANDED_OVER, died)
            raise
        if self.admission.decision is GateDecision.ADMIT:
            self._started_at = time.monotonic()
            self._outer_ticket = active_ticket.set(self.ticket)
            self._outer_attempt = active_attempt.set(self)
            announce.started(self.ticket, pid)
        else:
            journal.remove(self._resource)
        return self.admission.decision

    def postpone(
        self,
        state: RunState,
        seconds: float,
        *,
        reason: Reason | None = None,
        error: str | None = None,
        has_same_number: bool = False,
    ) -> None:
        """Another attempt follows, so this one leaves the run open."""
        wait = max(round(seconds * SECOND), 0)
        self._next_attempt = NextAttempt(state, wait, reason, error, has_same_number)

    def note_skip(self, reason: Reason, refusal: JudgementSummary | None) -> None:
        self._skip = reason, refusal

    def note_command_success(self, output: str) -> None:
        self._command_output = output

    def note_ignored(self) -> None:
        self._is_ignored = True

    def note_death(self) -> None:
        """The process is being ended: by Celery's hard time limit, or by something else."""
        if time.monotonic() >= self._time_limit_at:
            self._death = Ending(Outcome.TIMED_OUT, Reason.TIME_LIMIT)
        else:
            self._death = Ending(Outcome.LOST, Reason.WORKER_DIED)

    def finish(self, error: BaseException | None = None) -> None:
        active_ticket.reset(self._outer_ticket)
        active_attempt.reset(self._outer_attempt)
        ticket, result = self.ticket, self._next_attempt or self._make_ending(error)
        # Journalled first: if the store is down, or this process dies, the keeper records it.
        journal.put(self._resource, Phase.RELEASING, result)
        try:
            runs.finish(self.store, ticket.job, ticket.key, self.delivery.token, result)
        except StoreError:
            journal.put(self._resource, Phase.HANDED_OVER, result)
        else:
            journal.remove(self._resource)
        if isinstance(result, Ending):
            announce.ended(ticket, result, error)

    def _make_ending(self, error: BaseException | None) -> Ending:
        if error is not None:
            ending = ending_for(error)
        else:
            ending = Ending(Outcome.SUCCEEDED, Reason.IGNORED if self._is_ignored else None)
        if self._command_output is not None:
            ending = replace(ending, exit_code=0, output=self._command_output)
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
