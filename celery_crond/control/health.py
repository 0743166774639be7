"""The answer for a probe."""

import socket

from celery_crond.control.crontabs import report_refusals
from celery_crond.control.holdup import find_holdup
from celery_crond.control.inventory import Inventory
from celery_crond.control.jobs import RECENT, summarise
from celery_crond.control.locks import list_locks
from celery_crond.control.reports import Problem, error_of
from celery_crond.control.sources import report_lost_jobs, report_sources
from celery_crond.locks.verdict import Verdict
from celery_crond.store.reading import read_overview
from celery_crond.util.times import format_duration, whole_seconds

_AT_REST = ("paused", "undeclared", "disabled", "standby", "replaced")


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
    return [error_of("no_beat", f"no beat's loop has turned{where} for {span}")]


def check_jobs(inventory: Inventory, overdue_after: int, most_skips: int) -> list[Problem]:
    found, now = [*report_lost_jobs(inventory), *report_sources(inventory)], inventory.now()
    found += [error_of(each["code"], each["message"]) for each in report_refusals(inventory)]
    for known in inventory.read(inventory.names(), RECENT, brief=True):
        job = summarise(known, now, overdue_after)
        if job["state"] == "broken":
            found.append(error_of("job_broken", f"{job['name']!r} is broken: {job['problem']}"))
        if job["overdue"] and (holdup := find_holdup(known, now, overdue_after)):
            found.append(error_of(holdup.kind.value, f"{job['name']!r} {holdup.explanation}"))
        if job["skipped_in_a_row"] >= most_skips and job["state"] not in _AT_REST:
            message = (
                f"{job['name']!r} was skipped as busy {job['skipped_in_a_row']} times in a row"
            )
            found.append(error_of("job_starved", message))
    for lock in list_locks(inventory):
        if lock["verdict"] == Verdict.DEAD:
            message = f"the lock {lock['name']!r} has a dead holder ({lock['reason']})"
            found.append(error_of("dead_lock", message))
    return found
