"""What is wrong with the sources, and with the jobs that the store has lost."""

from collections.abc import Iterator
from functools import partial

from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import Problem, error_of, warning_of
from celery_crond.errors import ConfigError
from celery_crond.schedule.job import Job
from celery_crond.sources.declared_sources import load_sources
from celery_crond.sources.django.ignored_rows import find_ignored_rows
from celery_crond.sources.preparing import Preparer
from celery_crond.sources.source import SourceFailed
from celery_crond.sources.source_entries import check_entries
from celery_crond.store.reading import read_overview
from celery_crond.store.sources import read_sources
from celery_crond.util.text import redact
from celery_crond.util.times import SECOND, to_iso, whole_seconds

# In seconds.
_LEAST_PATIENCE = 30.0


def check_sources(inventory: Inventory, jobs: dict[str, Job]) -> Iterator[Problem]:
    """Reads each source, writing nothing, and adds its jobs to `jobs`."""
    settings, configured = inventory.settings, inventory.catalog.jobs
    ignored = find_ignored_rows(settings, configured)
    if ignored.error:
        yield error_of("ignored_rows", ignored.error)
    if ignored.notice:
        yield warning_of("ignored_rows", ignored.notice)
    try:
        sources = load_sources(settings)
    except ConfigError as error:
        yield error_of("bad_source", str(error))
        return
    # Nothing is stored, so the namespace does not matter.
    preparer = Preparer(settings, namespace="")
    patience = max(settings.source_interval / SECOND, _LEAST_PATIENCE)
    for source in sources:
        try:
            reading = source.call(patience, partial(source.read, configured))
        except SourceFailed as error:
            yield warning_of("source_failing", f"the source {source.name} can't be read: {error}")
            continue
        assert reading is not None
        checked, problems = check_entries(preparer, reading.entries, inventory.catalog)
        jobs.update((job.name, job) for job, _ in checked)
        for problem in problems:
            yield warning_of("job_broken", f"in the source {source.name}, {redact(problem)}")


def report_sources(inventory: Inventory) -> Iterator[Problem]:
    """What the beats have found."""
    for name, record in read_sources(inventory.store).items():
        if "error" in record:
            since = to_iso(whole_seconds(record["failing_since"]))
            cause = f"has been unavailable since {since}, last on {record['host']}"
            yield error_of("source_failing", f"the source {name} {cause}: {record['error']}")
        for problem in record.get("problems", ()):
            yield error_of("job_broken", f"in the source {name}, {problem}")


def report_lost_jobs(inventory: Inventory) -> Iterator[Problem]:
    overview = read_overview(inventory.store)
    if overview.added_lost_at:
        when = to_iso(whole_seconds(overview.added_lost_at))
        loss = f"the store lost {overview.added_lost} job(s) that were added at run time, at {when}"
        yield error_of("added_jobs_lost", f"{loss}; add them again, then run `crond acknowledge`")
