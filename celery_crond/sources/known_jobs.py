"""Puts what the store has about a job together with the job's definition."""

from collections.abc import Mapping
from typing import NamedTuple

from celery_crond.errors import CrondError
from celery_crond.schedule.job import Job, Policy
from celery_crond.schedule.timing import Timing, read_timing
from celery_crond.settings import Settings
from celery_crond.sources.added import AddedJobReader
from celery_crond.store.reading import StoredJob
from celery_crond.util.text import printable


class KnownJob(NamedTuple):
    """What the store has about a job, with the job's definition."""

    stored: StoredJob
    # None if this process has no definition of it; `problem` says why, if it is broken.
    job: Job | None
    source: str
    problem: str | None = None

    @property
    def name(self) -> str:
        return self.stored.name

    @property
    def timing(self) -> Timing | None:
        if self.job:
            return self.job.timing
        return read_timing(self.stored.state.timing) if self.stored.state else None

    @property
    def is_listed(self) -> bool:
        """A job that was removed still has its history for a day, and nothing else."""
        return bool(self.job or self.stored.spec or self.stored.state)

    @property
    def is_broken(self) -> bool:
        """A stored entry that this process can't read may be fine for a beat, which has its key."""
        return self.problem is not None and (bool(self.stored.broken) or not self.stored.state)

    @property
    def is_out_of_force(self) -> bool:
        """Whether it is a crontab line of which a version with another name runs."""
        return self.stored.name_in_force not in (None, self.name)

    @property
    def is_undeclared(self) -> bool:
        """Whether neither this process nor a running beat has it."""
        return self.source == "store" and not (self.stored.is_declared or self.is_out_of_force)

    @property
    def is_at_rest(self) -> bool:
        """Whether no one expects its runs to start. One that is disabled may be run by hand."""
        return self.stored.is_paused or self.is_undeclared or self.is_out_of_force

    @property
    def is_enabled(self) -> bool:
        return self.timing is None or self.timing.is_enabled

    @property
    def policy(self) -> Policy:
        return self.job.policy if self.job else Policy()

    @property
    def zone(self) -> str:
        if self.job:
            return self.job.zone
        return self.timing.zone if self.timing and self.timing.zone else "UTC"


class KnownJobReader:
    def __init__(self, settings: Settings, namespace: str) -> None:
        self._added = AddedJobReader(settings, namespace)

    def define(self, stored: StoredJob, configured: Mapping[str, Job]) -> KnownJob:
        if job := configured.get(stored.name):
            return KnownJob(stored, job, "config")
        if not stored.spec:
            return KnownJob(stored, None, "store")
        source = stored.group.name if stored.group and stored.group.is_source else "added"
        if stored.broken:
            return KnownJob(stored, None, source, stored.broken)
        try:
            job, _ = self._added.read(stored.name, stored.spec)
        except CrondError as error:
            return KnownJob(stored, None, source, printable(error))
        return KnownJob(stored, job, source)
