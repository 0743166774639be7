"""Sends runs on an operator's word: `trigger`, `rerun`, `backfill` and `tick`."""

from collections.abc import Callable
from itertools import islice

from celery_crond.beat.loop import BeatLoop
from celery_crond.beat.manual import send_runs
from celery_crond.control.coverage import Coverage
from celery_crond.control.forecast import MOST_SLOTS, read_span, read_time, slots_of
from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import SentRun
from celery_crond.errors import ConfigError, CrondError
from celery_crond.runs.states import Cause
from celery_crond.schedule.job import Job
from celery_crond.schedule.slots import Slots, walk
from celery_crond.schedule.timing import TimingKind
from celery_crond.sources.django.ignored_rows import find_ignored_rows
from celery_crond.util.times import NEVER, SECOND, to_iso, whole_seconds

# In seconds: how long `tick` waits for a schedule's `is_due`, and how soon that is asked again.
_IS_DUE_PATIENCE = 30.0
_LONGEST_IS_DUE_WAIT = 1.0
_MOST_SUGGESTED = 3


def trigger(inventory: Inventory, name: str) -> SentRun:
    job, _ = inventory.find_defined(name)
    now = inventory.now()
    slot = whole_seconds(now)
    return _send_one(inventory, job, slot, Cause.TRIGGER)


def rerun(inventory: Inventory, name: str, when: object) -> SentRun:
    job, known = inventory.find_defined(name)
    now, coverage = inventory.now(), Coverage(inventory, name)
    has_calendar = job.timing.kind not in (TimingKind.IS_DUE, TimingKind.REBOOT)
    slots = slots_of(job, known, now) if has_calendar else None
    if when is None:
        wanted_slots = slots and job.policy.without_excluded(slots)
        if (slot := coverage.find_newest_missing(wanted_slots)) is None:
            raise CrondError(f"history has no slot of {name!r} that did not succeed; name a slot")
        return _send_one(inventory, job, slot, Cause.RERUN)

    slot = _match_slot(job, slots, coverage, *read_span(when, job.zone, now))
    if slot > now:
        raise ConfigError(f"{to_iso(slot, job.zone)} is still to come; `trigger` runs a job now")
    if slot in coverage.open:
        raise CrondError(f"the run of {name!r} for {to_iso(slot, job.zone)} has not ended yet")
    return _send_one(inventory, job, slot, Cause.RERUN)


def _match_slot(job: Job, slots: Slots | None, coverage: Coverage, first: int, last: int) -> int:
    """The job's one slot from `first` to `last`."""
    is_whole_day = last - first >= SECOND
    scheduled = set(islice(walk(slots, first - 1, last), _MOST_SUGGESTED)) if slots else set()
    recorded = set(coverage.find_recorded(first, last))
    # A date means the slot of the schedule, and not a run that was triggered on that day.
    found = scheduled if is_whole_day and scheduled else scheduled | recorded
    if len(found) == 1 or (first in found and not is_whole_day):
        return min(found)
    if found:
        choices = ", ".join(to_iso(slot, job.zone) for slot in sorted(found)[:_MOST_SUGGESTED])
        raise ConfigError(f"{job.name!r} has several slots then, such as {choices}; name one")
    after = slots.after(last) if slots else NEVER
    hint = "" if after == NEVER else f"; the next is {to_iso(after, job.zone)}"
    raise ConfigError(f"{job.name!r} has no slot at {to_iso(first, job.zone)}{hint}")


def _send_one(inventory: Inventory, job: Job, slot: int, cause: Cause) -> SentRun:
    (ticket,) = send_runs(inventory.settings, inventory.store, job, [slot], cause)
    return {"job": job.name, "slot": to_iso(slot, job.zone), "id": ticket.id}


def backfill(
    inventory: Inventory,
    name: str,
    start: object,
    end: object,
    *,
    missing: bool,
    dry_run: bool,
    progress: Callable[[int, int], object] | None,
) -> list[SentRun]:
    job, known = inventory.find_defined(name)
    now = inventory.now()
    first = read_time(start, "the start", job.zone, now)
    last = read_time(end, "the end", job.zone, now, is_end=True)
    if last < first:
        raise ConfigError("the range ends before it starts")
    all_slots, last = job.policy.without_excluded(slots_of(job, known, now)), min(last, now)
    if all_slots.count(first - 1, last, MOST_SLOTS + 1) > MOST_SLOTS:
        raise ConfigError(f"{name!r} has more than {MOST_SLOTS} slots in that range")
    slots = list(walk(all_slots, first - 1, last))
    if missing:
        slots = Coverage(inventory, name).find_missing(slots)
    if dry_run:
        return [{"job": name, "slot": to_iso(slot, job.zone), "id": None} for slot in slots]
    sent: list[SentRun] = []
    try:
        for ticket in send_runs(inventory.settings, inventory.store, job, slots, Cause.BACKFILL):
            sent.append({"job": name, "slot": to_iso(ticket.slot, job.zone), "id": ticket.id})
            if progress:
                progress(len(sent), len(slots))
    except CrondError as error:
        reached = f"the last is {sent[-1]['slot']}" if sent else "none"
        raise type(error)(f"{error} ({len(sent)} of {len(slots)} sent: {reached})") from None
    return sent


def tick(inventory: Inventory) -> int:
    jobs = inventory.catalog.checked().jobs
    if error := find_ignored_rows(inventory.settings, jobs).error:
        raise ConfigError(error)
    loop = BeatLoop(inventory.settings, jobs, _LONGEST_IS_DUE_WAIT, is_standing=False)
    try:
        loop.run_once(_IS_DUE_PATIENCE)
    finally:
        loop.stop()
    return loop.sent
