"""Gets a job ready to be stored at run time, and says why the store refused one."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from celery_crond.errors import ConfigError
from celery_crond.schedule.entries import read_entry
from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import JobState, begin
from celery_crond.settings import Settings
from celery_crond.sources.added import refuse_deep_nesting, write_entry
from celery_crond.sources.catalog import describe_twin
from celery_crond.sources.configuration import entry_defaults
from celery_crond.store.added import Conflict, PreparedJob, Refusal
from celery_crond.store.records import Group, write_state
from celery_crond.util.fingerprint import digest
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error, printable, redact
from celery_crond.util.times import MINUTE, NEVER

# "Now" is in the past by the time that it reaches the store.
_STILL_NOW = MINUTE
_LONGEST_PROBLEM = 1000


class CheckedEntry(NamedTuple):
    job: Job
    # The JSON that is stored.
    text: str


class Preparer:
    def __init__(self, settings: Settings, namespace: str) -> None:
        self._defaults = entry_defaults(settings.app)
        self._namespace, self._key = namespace, settings.signing_key

    def read(self, name: object, entry: object) -> CheckedEntry:
        """Raises ConfigError. A source gives one in place of an entry that it could not make."""
        if isinstance(entry, ConfigError):
            raise entry
        try:
            refuse_deep_nesting(entry)
            job = read_entry(name, entry, self._defaults)
            return CheckedEntry(job, write_entry(job, self._namespace, self._key))
        except ConfigError:
            raise
        except Exception as error:  # An object of the user's may raise anything.
            raise ConfigError(describe_error(error)) from None


def digest_of(text: str) -> str:
    return digest(text, size=12)


def prepare(job: Job, entry_text: str, first_state: JobState) -> PreparedJob:
    time = job.one_off_time
    return PreparedJob(
        name=job.name,
        digest=digest_of(entry_text),
        entry=entry_text,
        delay=job.policy.delay,
        first_state=write_state(first_state),
        is_past=job.timing.is_enabled and time is not None and time <= first_state.checkpoint,
    )


def prepare_broken(name: str, cause: object) -> PreparedJob:
    problem = printable(redact(str(cause)))[:_LONGEST_PROBLEM]
    return PreparedJob(name, digest_of(problem), problem=problem)


def find_first_state(job: Job, now: int, previous_read_at: int | None = None) -> JobState:
    """A one-off that is later than its group's `previous_read_at` can't have run before."""
    time = job.one_off_time
    if time is None:
        return begin(job, min(now, job.last_run_at or now))
    is_new = time >= now - _STILL_NOW or time > (previous_read_at or NEVER)
    is_owed = is_new if job.last_run_at is None else job.runs_however_late
    return begin(job, min(now, time - 1) if is_owed else now)


def warn_of_past(new_jobs: Iterable[PreparedJob]) -> None:
    """A table may well keep the reminders that are over, so a sync takes them, as done."""
    if names := [job.name for job in new_jobs if job.is_past]:
        template = "{count} new job(s), such as {job}, lie in the past and will not run"
        log(logging.WARNING, "job_past", template, count=len(names), job=names[0])


def explain_refusal(refusal: Refusal) -> str:
    return printable(f"{refusal.name!r}: {explain_conflict(refusal)}")


def explain_conflict(refusal: Refusal) -> str:
    if refusal.conflict is Conflict.OWNED:
        return describe_owner(Group.from_key(refusal.other))
    return {
        Conflict.CONFIGURED: "a running beat's configuration declares it",
        Conflict.TWIN: describe_twin(refusal.other),
        Conflict.ADDED: "a job that was added at run time has its name; remove that one",
        Conflict.PAST: "its time is more than a minute in the past",
    }[refusal.conflict]


def describe_owner(group: Group) -> str:
    if group.is_source:
        return f"it comes from the source {group.name}; change it there, or pause it"
    return f"it belongs to the group {group.name!r}"
