"""Sends runs on an operator's word: `trigger`, `backfill` and `tick`."""

from collections.abc import Callable

from celery_crond.beat.loop import BeatLoop
from celery_crond.beat.manual import send_runs
from celery_crond.control.forecast import MOST_SLOTS, read_time, slots_of
from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import SentRun
from celery_crond.errors import ConfigError, CrondError
from celery_crond.runs.states import Cause
from celery_crond.schedule.slots import walk
from celery_crond.util.times import SECOND, to_iso

# In seconds: how long `tick` waits for a schedule's `is_due`, and how soon that is asked again.
_IS_DUE_PATIENCE = 30.0
_LONGEST_IS_DUE_WAIT = 1.0


def trigger(inventory: Inventory, name: str) -> SentRun:
    job, _ = inventory.find_defined(name)
    now = inventory.now()
    slot = now - now % SECOND
    (ticket,) = send_runs(inventory.settings, inventory.store, job, [slot], Cause.TRIGGER)
    return {"job": name, "slot": to_iso(slot, job.zone), "id": ticket.id}


def backfill(
    inventory: Inventory,
    name: str,
    start: object,
    end: object,
    *,
    dry_run: bool,
    progress: Callable[[int, int], object] | None,
) -> list[SentRun]:
    job, known = inventory.find_defined(name)
    now = inventory.now()
    first = read_time(start, "the start", job.zone, now)
    last = read_time(end, "the end", job.zone, now, is_end=True)
    if last < first:
        raise ConfigError("the range ends before it starts")
    all_slots, last = slots_of(job, known, now), min(last, now)
    if all_slots.count(first - 1, last, MOST_SLOTS + 1) > MOST_SLOTS:
        raise ConfigError(f"{name!r} has more than {MOST_SLOTS} slots in that range")
    slots = list(walk(all_slots, first - 1, last))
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
    loop = BeatLoop(inventory.settings, inventory.catalog.checked().jobs, _LONGEST_IS_DUE_WAIT)
    try:
        loop.run_once(_IS_DUE_PATIENCE)
    finally:
        loop.stop()
    return loop.sent
