"""Sends runs on an operator's word: `trigger`, `rerun`, `backfill` and `tick`."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice

from celery_crond.beat.loop import BeatLoop
from celery_crond.beat.manual import send_runs
from celery_crond.control.actions import record_action
from celery_crond.control.coverage import Coverage
from celery_crond.control.forecast import MOST_SLOTS, read_span, read_time, slots_of
from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import SentRun
from celery_crond.control.runs import describe_sent
from celery_crond.errors import ConfigError, CrondError
from celery_crond.preflight.job_warning import name_some
from celery_crond.runs.states import Cause
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import Job
from celery_crond.schedule.slots import Slots, walk
from celery_crond.schedule.timing import TimingKind
from celery_crond.sources.django.ignored_rows import find_ignored_rows
from celery_crond.util.times import NEVER, SECOND, to_iso, whole_seconds

# In seconds: how long `tick` waits for a schedule's `is_due`, and how soon that is asked again.
_IS_DUE_PATIENCE = 30.0
_LONGEST_IS_DUE_WAIT = 1.0
_MOST_SUGGESTED = 3


def trigger(inventory: Inventory, name: str, host: str | None, by: str) -> SentRun:
    job, _ = inventory.find_defined(name)
    hosts = _pick_hosts(inventory, job, host)
    sent = _send_slot(inventory, job, whole_seconds(inventory.now()), Cause.TRIGGER, hosts)
    record_action(inventory.store, "trigger", name, by, ", ".join(sent.get("hosts", ())))
    return sent


def rerun(inventory: Inventory, name: str, when: object, host: str | None, by: str) -> SentRun:
    sent = _rerun(inventory, name, when, host)
    record_action(inventory.store, "rerun", name, by, sent["slot"])
    return sent


def _rerun(inventory: Inventory, name: str, when: object, host: str | None) -> SentRun:
    job, known = inventory.find_defined(name)
    now, hosts = inventory.now(), _pick_hosts(inventory, job, host)
    has_calendar = job.timing.kind not in (TimingKind.IS_DUE, TimingKind.REBOOT)
    slots = slots_of(job, known, now) if has_calendar else None
    if when is None:
        return _rerun_newest_missing(inventory, job, slots, hosts)

    coverage = Coverage(inventory, name, host or "")
    slot = _match_slot(job, slots, coverage, *read_span(when, job.zone, now))
    if slot > now:
        raise ConfigError(f"{to_iso(slot, job.zone)} is still to come; `trigger` runs a job now")
    if slot in coverage.open:
        raise CrondError(f"the run of {name!r} for {to_iso(slot, job.zone)} has not ended yet")
    return _send_slot(inventory, job, slot, Cause.RERUN, hosts)


def _rerun_newest_missing(
    inventory: Inventory, job: Job, slots: Slots | None, hosts: Iterable[str]
) -> SentRun:
    """With `each_host`, only on the hosts on which that slot did not succeed."""
    wanted_slots = slots and job.policy.without_excluded(slots)
    hosts_by_slot = defaultdict(list)
    for host in hosts:
        slot = Coverage(inventory, job.name, host).find_newest_missing(wanted_slots)
        if slot is not None:
            hosts_by_slot[slot].append(host)
    if not hosts_by_slot:
        raise CrondError(f"history has no slot of {job.name!r} that did not succeed; name a slot")
    newest = max(hosts_by_slot)
    return _send_slot(inventory, job, newest, Cause.RERUN, hosts_by_slot[newest])


def _pick_hosts(inventory: Inventory, job: Job, wanted: str | None) -> dict[str, int]:
    """Those that get a run, each with when it joined. A job for any host has one, with no name."""
    if not job.policy.each_host:
        if wanted:
            raise ConfigError(f"{job.name!r} has no each_host, so no host can be picked for it")
        return {"": -NEVER}
    if not (hosts := inventory.find_hosts(job)):
        raise CrondError(f"{job.name!r} has each_host, and no host has a worker for its queue")
    if wanted and wanted not in hosts:
        known = name_some([*hosts])
        raise CrondError(f"{wanted!r:.80} has no worker for {job.name!r}; its hosts are {known}")
    return {wanted: hosts[wanted]} if wanted else hosts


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


def _send_slot(
    inventory: Inventory, job: Job, slot: int, cause: Cause, hosts: Iterable[str]
) -> SentRun:
    settings, store = inventory.settings, inventory.store
    return describe_sent(
        [
            ticket
            for host in hosts
            for ticket in send_runs(settings, store, job, [slot], cause, host)
        ]
    )


def backfill(
    inventory: Inventory,
    name: str,
    start: object,
    end: object,
    by: str,
    *,
    host: str | None,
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
    slots_by_host = {
        each: _find_missing(Coverage(inventory, name, each), slots, since) if missing else slots
        for each, since in _pick_hosts(inventory, job, host).items()
    }
    if not dry_run:
        return _send_backfill(inventory, job, slots_by_host, by, progress)
    return [
        {**describe_sent([Ticket("", name, slot, job.zone, host=each)]), "id": None}
        for each, own_slots in slots_by_host.items()
        for slot in own_slots
    ]


def _find_missing(coverage: Coverage, slots: list[int], joined_at: int) -> list[int]:
    """A host does not miss the slots from before it joined, unless a record says that it did."""
    recorded = set(coverage.find_recorded(-NEVER, joined_at))
    return coverage.find_missing([slot for slot in slots if slot >= joined_at or slot in recorded])


def _send_backfill(
    inventory: Inventory,
    job: Job,
    slots_by_host: dict[str, list[int]],
    by: str,
    progress: Callable[[int, int], object] | None,
) -> list[SentRun]:
    settings, store = inventory.settings, inventory.store
    sent, total = list[SentRun](), sum(map(len, slots_by_host.values()))
    try:
        for host, slots in slots_by_host.items():
            for ticket in send_runs(settings, store, job, slots, Cause.BACKFILL, host):
                sent.append(describe_sent([ticket]))
                if progress:
                    progress(len(sent), total)
    except CrondError as error:
        reached = f"the last is {sent[-1]['slot']}" if sent else "none"
        raise type(error)(f"{error} ({len(sent)} of {total} sent: {reached})") from None
    finally:
        if sent:
            detail = f"{sent[0]['slot']} to {sent[-1]['slot']}, {len(sent)} in all"
            record_action(store, "backfill", job.name, by, detail)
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
