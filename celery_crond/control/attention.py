"""What needs an operator's attention. It reads the jobs that may be in trouble, and no others."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import TypedDict

from celery_crond.alerts.holdup import MOST_SKIPS, OVERDUE
from celery_crond.control.channels import report_failing_channels
from celery_crond.control.fleet import list_workers
from celery_crond.control.health import check_beats, check_locks, check_origins, diagnose_job
from celery_crond.control.inventory import Inventory
from celery_crond.control.jobs import AT_REST, RECENT, summarise
from celery_crond.control.reports import JobSummary, Problem, RunReport, error_of
from celery_crond.control.runs import describe_run, newest_first
from celery_crond.control.suspects import walk_held_up_jobs
from celery_crond.runs.outcomes import FAILURES, TOO_LATE
from celery_crond.sources.known_jobs import KnownJob
from celery_crond.store.reading import read_broken_names
from celery_crond.store.suspects import walk_failing
from celery_crond.util.batches import unique
from celery_crond.util.times import SECOND

_LONGEST_SILENCE = 10 * SECOND


class JobInTrouble(TypedDict):
    job: JobSummary
    # Each message follows the job's name.
    problems: list[Problem]
    # The run that failed, or the last one if it was too late to run.
    run: RunReport | None


class Attention(TypedDict):
    fleet: list[Problem]
    jobs: list[JobInTrouble]
    has_more_jobs: bool
    beats_differ: bool


def find_attention(inventory: Inventory, most_jobs: int) -> Attention:
    no_beat = check_beats(inventory, _LONGEST_SILENCE, local=False)
    jobs = list(islice(_walk_troubled(inventory, has_beat=not no_beat), most_jobs + 1))
    return {
        "fleet": [*no_beat, *_check_fleet(inventory)],
        "jobs": jobs[:most_jobs],
        "has_more_jobs": len(jobs) > most_jobs,
        "beats_differ": inventory.do_beats_differ(),
    }


def _check_fleet(inventory: Inventory) -> Iterator[Problem]:
    if not list_workers(inventory):
        yield error_of("no_worker", "no worker has checked in")
    origins = check_origins(inventory)
    yield from origins
    for cause in inventory.catalog.problems:
        # Beats may have found the same mistake in a crontab.
        if not any(cause in problem["message"] for problem in origins):
            yield error_of("bad_entry", cause)
    yield from check_locks(inventory)
    yield from report_failing_channels(inventory)


def _walk_troubled(inventory: Inventory, *, has_beat: bool) -> Iterator[JobInTrouble]:
    store, now = inventory.store, inventory.now()
    suspects = chain(
        walk_failing(store),
        sorted(read_broken_names(store)),
        walk_held_up_jobs(inventory, now - OVERDUE),
        inventory.find_unserved(now).new if has_beat else (),
    )
    for known in inventory.read(unique(suspects), RECENT, brief=True):
        if not known.is_listed:
            continue
        trouble = examine_job(inventory, known, now)
        if trouble["job"]["state"] == "new" and has_beat:
            trouble["problems"].append(error_of("job_new", "is declared here, but no beat has it"))
        if trouble["job"]["state"] not in AT_REST and (trouble["problems"] or trouble["run"]):
            yield trouble


def examine_job(inventory: Inventory, known: KnownJob, now: int) -> JobInTrouble:
    job = summarise(known, now, OVERDUE)
    return {
        "job": job,
        "problems": diagnose_job(known, job, now, OVERDUE, MOST_SKIPS),
        "run": _find_bad_run(inventory, known, job, now),
    }


def _find_bad_run(
    inventory: Inventory, known: KnownJob, job: JobSummary, now: int
) -> RunReport | None:
    history, namespace = known.stored.history, inventory.store.namespace
    if job["failing_since"]:
        if not any(record["outcome"] in FAILURES for record in history):
            known = inventory.find(known.name, inventory.settings.history_limit)
        bad = [record for record in newest_first(known.stored) if record["outcome"] in FAILURES]
    elif known.stored.open:
        bad = []
    else:
        bad = [record for record in history[:1] if record.get("reason") in TOO_LATE]
    return describe_run(known, bad[0], namespace, now) if bad else None
