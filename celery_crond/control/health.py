"""The answer for a probe."""

import socket
from collections.abc import Iterable

from celery_crond.alerts.holdup import find_holdup
from celery_crond.control.channels import report_failing_channels
from celery_crond.control.crontabs import report_refusals
from celery_crond.control.inventory import Inventory
from celery_crond.control.jobs import AT_REST, RECENT, summarise
from celery_crond.control.locks import list_locks
from celery_crond.control.reports import JobSummary, Problem, error_of
from celery_crond.control.sources import report_lost_jobs, report_sources
from celery_crond.control.suspects import walk_held_up_jobs
from celery_crond.locks.verdict import Verdict
from celery_crond.sources.known_jobs import KnownJob
from celery_crond.store.names import sort_key
from celery_crond.store.reading import read_broken_names, read_overview
from celery_crond.store.suspects import find_unserved, walk_ahead
from celery_crond.util.times import format_duration, whole_seconds


def check_beats(inventory: Inventory, within: int, *, local: bool) -> list[Problem]:
    overview = read_overview(inventory.store)
    ticked_at = overview.polled_at
    if local:
        here = (beat for beat in overview.beats if beat.get("host") == socket.gethostname())
        ticked_at = max((beat["seen"] for beat in here if beat.get("ready")), default=None)
    where = " on this host" if local else ""
    if ticked_at is None:
        return [error_of("no_beat", f"no beat has run{where}")]
    silence = overview.now - ticked_at
    if silence <= within:
        return []
    span = format_duration(whole_seconds(silence))
    return [error_of("no_beat", f"no beat has been at work{where} for {span}")]


def check_jobs(inventory: Inventory, overdue_after: int, most_skips: int) -> list[Problem]:
    found, now = check_origins(inventory), inventory.now()
    suspects = _find_suspects(inventory, now, overdue_after, most_skips)
    for known in inventory.read(suspects, RECENT, brief=True):
        job = summarise(known, now, overdue_after)
        for problem in diagnose_job(known, job, now, overdue_after, most_skips):
            found.append(error_of(problem["code"], f"{known.name!r} {problem['message']}"))
    return [*found, *check_locks(inventory), *report_failing_channels(inventory)]


def _find_suspects(
    inventory: Inventory, now: int, overdue_after: int, most_skips: int
) -> Iterable[str]:
    """In alphabetical order. `diagnose_job` would find nothing wrong with any other job."""
    if most_skips < 1:
        return inventory.names()  # Even a job that was never skipped has reached that.
    store, since = inventory.store, now - overdue_after
    suspects = {
        *read_broken_names(store),
        *walk_held_up_jobs(inventory, since),
        *walk_ahead(store, now + overdue_after),
        # Their jitter is not known here, so they can be behind before their beat finds them due.
        *find_unserved(store, inventory.find_foreign_names(), since).behind,
    }
    return sorted(suspects, key=sort_key)


def check_origins(inventory: Inventory) -> list[Problem]:
    """What is wrong with the places that jobs come from."""
    refusals = [error_of(each["code"], each["message"]) for each in report_refusals(inventory)]
    return [*report_lost_jobs(inventory), *report_sources(inventory), *refusals]


def check_locks(inventory: Inventory) -> list[Problem]:
    found = []
    for lock in list_locks(inventory):
        if lock["verdict"] == Verdict.DEAD:
            message = f"the lock {lock['name']!r} has a dead holder ({lock['reason']})"
            found.append(error_of("dead_lock", message))
    return found


def diagnose_job(
    known: KnownJob, job: JobSummary, now: int, overdue_after: int, most_skips: int
) -> list[Problem]:
    """Each message follows the job's name."""
    found, skips = [], job["skipped_in_a_row"]
    if job["state"] == "broken":
        found.append(error_of("job_broken", f"is broken: {job['problem']}"))
    if job["overdue"] and (holdup := find_holdup(known, now, overdue_after)):
        found.append(error_of(holdup.kind.value, holdup.explanation))
    if skips >= most_skips and job["state"] not in AT_REST:
        found.append(error_of("job_starved", f"was skipped as busy {skips} times in a row"))
    return found
