"""Decides what to do about a run whose message is late. Pure: the evidence is passed in."""

from typing import NamedTuple

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store.late_runs import GiveUp, LateRun, Remedy, Resend, Wait
from celery_crond.util.times import DAY

_WEEK = 7 * DAY
_NEVER_ARRIVED = Ending(Outcome.LOST, Reason.NEVER_ARRIVED)


class Evidence(NamedTuple):
    """What the broker, the workers and the store say of one run."""

    is_queue_empty: bool = False
    # A message that was sent after it, by the same route, has reached a worker.
    is_overtaken: bool = False
    # A worker has fetched it, and has not started it yet.
    is_held: bool = False
    # A worker whose gate works serves its queue now.
    has_gate: bool = False
    # A worker with no gate may have run it, which leaves no trace.
    may_have_run_unseen: bool = False
    predates_data_loss: bool = False
    # How its job's catch-up policy or a pause would end it, if that would not send it now.
    passed_over: Ending | None = None

    @property
    def is_gone(self) -> bool:
        return (self.is_queue_empty or self.is_overtaken) and not self.is_held


def find_remedy(run: LateRun, evidence: Evidence, host_ttl: int) -> Remedy:
    if evidence.may_have_run_unseen:
        # A fleet with no gate at all leaves every run open, and should hear little of that.
        is_past_hope = evidence.is_gone and (evidence.is_overtaken or run.age >= DAY)
        return GiveUp(_NEVER_ARRIVED) if is_past_hope or run.age >= _WEEK else Wait(run.age)
    if not evidence.is_gone or not evidence.has_gate:
        return Wait(host_ttl)
    if evidence.predates_data_loss:
        return GiveUp(Ending(Outcome.LOST, Reason.STORE_RESET))
    if run.is_tasks_own:
        return GiveUp(_NEVER_ARRIVED, may_retry=True)
    if evidence.passed_over and not run.is_under_way:
        return GiveUp(evidence.passed_over)
    # If its copies keep vanishing, each waits twice as long, so that they can't pile up.
    patience = host_ttl * 2 ** max(min(run.resends, 20) - 1, 0)
    return Resend() if run.age >= patience else Wait(patience - run.age)


def may_probe_with(run: LateRun, evidence: Evidence, host_ttl: int) -> bool:
    """Whether a copy of it may be sent to find out how far a busy queue has come."""
    if_gone = evidence._replace(is_overtaken=True)
    return not run.resends and isinstance(find_remedy(run, if_gone, host_ttl), Resend)
