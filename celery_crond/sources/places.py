"""Takes over the places that another scheduler has left jobs in."""

from collections.abc import Iterable, Mapping

from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import begin
from celery_crond.store.admin import place_jobs
from celery_crond.store.store import Store
from celery_crond.util.times import MINUTE


def is_believable(last_run_at: int, now: int) -> bool:
    """One that is still to come was written by a wrong clock, or in another zone."""
    return last_run_at <= now + MINUTE


def take_over_places(
    store: Store, jobs: Iterable[Job], last_runs: Mapping[str, int], now: int, *, dry: bool = False
) -> set[str]:
    """Returns the jobs that moved. Doing it again moves none."""
    states = (
        (job.name, begin(job, min(last_runs[job.name], now)))
        for job in jobs
        if job.name in last_runs
        and job.timing.is_enabled
        and is_believable(last_runs[job.name], now)
    )
    return place_jobs(store, states, dry=dry)
