"""How far a job has come, and the next step from there. Pure: the store applies the step."""

from typing import NamedTuple

from celery_crond.runs.ending import Gap
from celery_crond.runs.outcomes import Reason
from celery_crond.schedule.job import Job
from celery_crond.schedule.planner import find_gap, plan, replan
from celery_crond.schedule.slots import Once, Slots
from celery_crond.schedule.timing import Timing, TimingKind, read_timing
from celery_crond.util.times import NEVER, SECOND

# How long a beat has to send and confirm what it claimed, before another takes that over.
CLAIM_TTL = 3 * SECOND
# How overdue a slot may get before the beats that declare its timing count as not serving it.
STARVED = 5 * SECOND
RECHECK = SECOND
MOST_PER_CLAIM = 100
# Of a job with `each_host`, whose every slot is many runs.
MOST_PER_CLAIM_FOR_HOSTS = 10


class JobState(NamedTuple):
    """What the store keeps about a job's progress."""

    # The last slot that has been dealt with, and the first after it.
    checkpoint: int
    next: int
    # Where an interval's grid begins; for a schedule with `is_due`, its `last_run_at`.
    anchor: int
    timing: str
    # Slots that are claimed and not confirmed, and until when that claim stands.
    pending: tuple[int, ...] = ()
    claimed_until: int = 0

    @property
    def follows_is_due(self) -> bool:
        """Whether the schedule's own `is_due` decides, so that `next` is no real slot."""
        return self.timing.startswith(TimingKind.IS_DUE)


class Step(NamedTuple):
    """A job's new state, and what a beat does to get it there."""

    state: JobState
    # When a beat should look at the job again.
    wake: int
    gaps: tuple[Gap, ...] = ()
    # Whether `state.pending` is for this beat to send.
    sends: bool = False
    is_resend: bool = False
    replaced_timing: str | None = None


class Situation(NamedTuple):
    now: int
    # The slots up to here are skipped: NEVER during a pause, afterwards the time of the resume.
    paused_until: int | None = None
    # Whether a live beat declares the stored timing.
    contested: bool = False
    # When this beat's timing takes effect, if it differs from the stored one.
    edited_at: int = 0


def begin(job: Job, checkpoint: int, anchor: int | None = None) -> JobState:
    """The state of a job whose slots count from `checkpoint`."""
    anchor = checkpoint if anchor is None else anchor
    if not job.timing.is_enabled:
        return JobState(checkpoint, NEVER, anchor, job.timing.text)
    if job.timing.kind == TimingKind.IS_DUE:
        return JobState(checkpoint, checkpoint, anchor, job.timing.text)
    anchor = anchor if job.timing.is_anchored_by_store else 0
    return JobState(checkpoint, job.timing.slots(anchor).after(checkpoint), anchor, job.timing.text)


def wake_for(job: Job, state: JobState) -> int:
    return min(state.next + job.policy.delay, NEVER)


def advance(job: Job, state: JobState, situation: Situation) -> Step | None:
    """The next step, or None when the job's own `is_due` has to be asked."""
    if state.pending:
        return _resend(job, state, situation)
    if state.timing != job.timing.text:
        return _change_timing(job, state, situation)
    if not job.timing.is_enabled:
        return Step(state, NEVER)
    if job.timing.kind == TimingKind.IS_DUE:
        return _before_asking(job, state, situation)
    return _claim(job, job.timing.slots(state.anchor), state, situation, None)


def answered(state: JobState, now: int, last_run_at: int | None, wait: int) -> Step:
    """The step for an answer of `is_due`, with `last_run_at` if the job is due."""
    if last_run_at is None:
        return Step(state, now + wait)
    slot = max(now, state.checkpoint + 1)
    state = JobState(
        slot, min(slot + wait, NEVER), last_run_at, state.timing, (slot,), now + CLAIM_TTL
    )
    return Step(state, state.next, sends=True)


def find_reason_to_drop(job: Job, state: JobState, slot: int, now: int) -> Reason | None:
    """Why the catch-up policy would not send a claimed slot now, if it would not."""
    slots = Once(state.checkpoint) if state.follows_is_due else stored_slots(job, state)
    _, dropped = replan(slots, job.policy, [slot], now)
    return dropped[0].reason if dropped else None


def _claim(
    job: Job, slots: Slots, state: JobState, situation: Situation, until: int | None
) -> Step:
    now, checkpoint = situation.now, state.checkpoint
    paused: tuple[Gap, ...] = ()
    if situation.paused_until is not None:
        skip_until = min(situation.paused_until, now - job.policy.delay if until is None else until)
        if slots.after(checkpoint) <= skip_until:
            paused = (find_gap(slots, checkpoint, skip_until, Reason.PAUSED),)
            checkpoint = paused[0].last
    most = MOST_PER_CLAIM_FOR_HOSTS if job.policy.each_host else MOST_PER_CLAIM
    send, gaps, checkpoint, upcoming = plan(
        slots, job.policy, checkpoint, now, until=until, most=most
    )
    state = JobState(
        checkpoint, upcoming, state.anchor, state.timing, send, now + CLAIM_TTL if send else 0
    )
    return Step(state, wake_for(job, state), paused + gaps, bool(send))


def _resend(job: Job, state: JobState, situation: Situation) -> Step:
    now = situation.now
    if now < state.claimed_until:
        return Step(state, min(state.claimed_until, now + RECHECK // 4))
    if state.pending[0] <= (situation.paused_until or 0):
        send, dropped = (), tuple(Gap(slot, slot, 1, Reason.PAUSED) for slot in state.pending)
        state = state._replace(pending=send, claimed_until=0)
    else:
        resend, dropped = replan(stored_slots(job, state), job.policy, state.pending, now)
        state = state._replace(pending=resend, claimed_until=now + CLAIM_TTL if resend else 0)
    return Step(state, now, dropped, bool(state.pending), is_resend=True)


def _change_timing(job: Job, state: JobState, situation: Situation) -> Step:
    now = situation.now
    # A schedule with `is_due` has no next slot by which to tell that it is starved.
    is_starved = now >= wake_for(job, state) + STARVED and not state.follows_is_due
    if situation.contested and not is_starved:
        return Step(state, now + RECHECK)
    edited_at = max(min(situation.edited_at, now), state.checkpoint)
    old_slots = stored_slots(job, state)
    if not job.timing.is_enabled:
        gaps = _skip_as_disabled(old_slots, state.checkpoint, edited_at)
        fresh = begin(job, gaps[0].last if gaps else state.checkpoint, state.anchor)
        return Step(fresh, NEVER, gaps, replaced_timing=state.timing)
    if old_slots.after(state.checkpoint) <= edited_at:
        owed = _claim(job, old_slots, state, situation, edited_at)
        return owed._replace(wake=now)
    anchor = state.anchor if _has_same_grid(read_timing(state.timing), job.timing) else None
    fresh, gaps = begin(job, _first_checkpoint(job, state, edited_at), anchor), ()
    if job.one_off_time is not None and state.timing == job.timing.disabled().text:
        # If its time passed while it was disabled, it would have no record at all.
        gaps = _skip_as_disabled(Once(job.one_off_time), state.checkpoint, fresh.checkpoint)
    return Step(fresh, wake_for(job, fresh), gaps, replaced_timing=state.timing)


def _skip_as_disabled(slots: Slots, after: int, until: int) -> tuple[Gap, ...]:
    return (find_gap(slots, after, until, Reason.DISABLED),) if slots.after(after) <= until else ()


def _has_same_grid(old: Timing, new: Timing) -> bool:
    """Whether no more than the `end` of an interval was edited."""
    is_same = (old.kind, old.zone, old.rule) == (new.kind, new.zone, new.rule)
    return is_same and old.is_enabled and old.is_anchored_by_store


def _first_checkpoint(job: Job, state: JobState, edited_at: int) -> int:
    """A one-off that is added for "now" has its time a moment before the edit, and must run."""
    time, old = job.one_off_time, read_timing(state.timing)
    if time is None or not job.is_added:
        return edited_at
    if (old.kind, old.rule) == (job.timing.kind, job.timing.rule):
        has_run = state.checkpoint == time
        # Enabling a job starts it from now.
        if has_run or not (old.is_enabled or job.runs_however_late):
            return edited_at
    return min(edited_at, time - 1)


def stored_slots(job: Job, state: JobState) -> Slots:
    """Those of the timing that is in force, which may not be the job's own, or may be disabled."""
    timing = job.timing if state.timing == job.timing.text else read_timing(state.timing)
    if not timing.is_enabled:
        return Once(NEVER)
    if timing.kind == TimingKind.TRIGGER and timing.source is None:
        return Once(state.next)  # All that is known of a trigger that only another beat had.
    return timing.slots(state.anchor)


def _before_asking(job: Job, state: JobState, situation: Situation) -> Step | None:
    now, paused_until, timing = situation.now, situation.paused_until, job.timing
    if timing.end is not None and now > timing.end:
        return Step(state, NEVER)
    if paused_until == NEVER:
        return Step(state, now + RECHECK)
    restart = max(paused_until or 0, timing.start or 0)
    if now < (earliest := max(state.next, restart)):
        return Step(state, earliest)
    if restart > state.checkpoint:
        return Step(begin(job, restart), now)
    return None
