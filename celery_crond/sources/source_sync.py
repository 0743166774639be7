"""Brings the store into line with each reading of one source."""

import logging
import pickle
from collections.abc import Collection, Mapping
from typing import NamedTuple

from celery_crond.errors import ConfigError
from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import JobState, begin
from celery_crond.settings import Settings
from celery_crond.sources.places import take_over_places
from celery_crond.sources.preparing import (
    Preparer,
    explain_refusal,
    find_first_state,
    prepare,
    prepare_broken,
    warn_of_past,
)
from celery_crond.sources.source import Reading, Source
from celery_crond.sources.source_entries import sort_out_names
from celery_crond.store import added, admin
from celery_crond.store.added import PreparedJob, Sync
from celery_crond.store.reading import read_pauses, read_states
from celery_crond.store.records import Group, read_pause, read_state
from celery_crond.store.sources import report_again
from celery_crond.store.store import Store
from celery_crond.util.batches import batches
from celery_crond.util.logs import log


class Contact(NamedTuple):
    """What a beat knew when it last registered with the store."""

    epoch: str
    # Up to when every job had been served before the store last lost data, or 0.
    served_before_loss: int


class SyncResult(NamedTuple):
    # Of entries that could not be stored, not even as broken jobs.
    problems: list[str]
    # Whether the store refused some for a cause that may pass.
    has_refusals: bool


class _Seen(NamedTuple):
    """What is kept of an entry, so that it need not be checked again while it stays the same."""

    fingerprint: int | None
    digest: str
    # Set if the job's grid begins where the store says. `anchor` is that, once it is known.
    anchored_timing: str | None = None
    anchor: int | None = None


class SourceSync:
    def __init__(self, settings: Settings, store: Store, source: Source) -> None:
        self._store, self._name = store, source.name
        self._preparer = Preparer(settings, store.namespace)
        self._seen: dict[str, _Seen] = {}
        # That of the last sync which came to its end.
        self.contact: Contact | None = None

    def apply(
        self, reading: Reading, read_at: int, configured: Mapping[str, Job], contact: Contact
    ) -> SyncResult:
        """Raises Superseded if a newer reading has reached the store, and StoreError."""
        store, group = self._store, Group(self._name, is_source=True)
        sync = added.begin_sync(store, group, read_at, contact.epoch)
        if reading.switched_off is not None:
            self._switch_configured_jobs(reading.switched_off)
        spellings = {name.casefold(): name for name in configured}
        entries, problems = sort_out_names(reading.entries, spellings)
        stored = added.read_group(store, group)
        gone = [name for name in stored if name not in entries]
        removed = len(added.remove_jobs(store, gone, sync).removed)
        self._seen = {name: seen for name, seen in self._seen.items() if name in entries}

        # Another scheduler may have sent runs since this beat was last in touch with the store.
        last_runs = {} if contact is self.contact else self._of_known_jobs(reading.last_runs)
        take_over_places(store, configured.values(), last_runs, read_at)
        written, refusals = 0, []
        for names in batches(entries, added.BATCH):
            checked = [
                self._prepare(name, entries[name], sync, contact)
                for name in names
                if name in last_runs or not self._is_unchanged(name, entries[name], stored)
            ]
            take_over_places(store, (job for job, _ in checked if job), last_runs, read_at)
            changed = [
                _with_former_name(new, reading)
                for _, new in checked
                if new.digest != stored.get(new.name)
            ]
            refusals += added.add_jobs(store, changed, sync, by=f"the source {sync.group.name}")
            written += len(changed)
            self._log_broken(changed)
            warn_of_past(new for new in changed if new.name not in stored)

        # As when a row that was loaded before its run is saved after it.
        report_again(store, self._name, reading.due_one_offs)
        self._learn_anchors()
        self.contact = contact
        if (written := written - len(refusals)) or removed:
            template = "The source {source}: {written} job(s) added or changed, {removed} removed"
            fields = {"source": self._name, "written": written, "removed": removed}
            log(logging.INFO, "source_synced", template, **fields)
        return SyncResult([*problems, *map(explain_refusal, refusals)], bool(refusals))

    def _of_known_jobs(self, last_runs: Mapping[str, int]) -> dict[str, int]:
        """A job that the store does not know gets its place as it is added."""
        known = read_states(self._store) if last_runs else {}
        return {name: last_run_at for name, last_run_at in last_runs.items() if name in known}

    def _is_unchanged(self, name: str, entry: object, stored: Mapping[str, str]) -> bool:
        seen = self._seen.get(name)
        if seen is None or seen.fingerprint is None or seen.digest != stored.get(name):
            return False
        return seen.fingerprint == _fingerprint(entry)

    def _prepare(
        self, name: str, entry: object, sync: Sync, contact: Contact
    ) -> tuple[Job | None, PreparedJob]:
        try:
            job, text = self._preparer.read(name, entry)
        except ConfigError as error:
            prepared = prepare_broken(name, error)
            self._seen[name] = _Seen(_fingerprint(entry), prepared.digest)
            return None, prepared
        state = find_first_state(job, sync.read_at, sync.previous_read_at)
        seen, anchor = self._seen.get(name), None
        if seen and seen.anchored_timing == job.timing.text:
            anchor = seen.anchor
        if seen and self.contact and contact.served_before_loss > self.contact.served_before_loss:
            state = _resume_after_loss(job, state, contact.served_before_loss, anchor)
        prepared = prepare(job, text, state)
        is_anchored = job.timing.is_anchored_by_store and job.timing.is_enabled
        timing = job.timing.text if is_anchored else None
        self._seen[name] = _Seen(_fingerprint(entry), prepared.digest, timing, anchor)
        return job, prepared

    def _learn_anchors(self) -> None:
        """So that an interval keeps its grid if the store is emptied."""
        unknown = [n for n, seen in self._seen.items() if seen.anchored_timing and not seen.anchor]
        states = read_states(self._store) if unknown else {}
        for name in unknown:
            seen = self._seen[name]
            state = read_state(states.get(name, ""), seen.anchored_timing)
            if state and state.timing == seen.anchored_timing:
                self._seen[name] = seen._replace(anchor=state.anchor)

    def _switch_configured_jobs(self, switched_off: Collection[str]) -> None:
        """It does so by a pause in the source's own name, and leaves an operator's pause alone."""
        pauses = {name: read_pause(text) for name, text in read_pauses(self._store).items()}
        paused_by = {name: pause.by for name, pause in pauses.items() if pause.resumed is None}
        for name in switched_off:
            if name not in paused_by:
                admin.set_pause(self._store, name, "its row is disabled", self._name, resume=False)
        for name, by in paused_by.items():
            if by == self._name and name not in switched_off:
                admin.set_pause(self._store, name, "its row is enabled", self._name, resume=True)

    def _log_broken(self, changed: list[PreparedJob]) -> None:
        for job in changed:
            if job.problem:
                template = "{job} of the source {source} is broken, and does not run: {error}"
                fields = {"job": job.name, "source": self._name, "error": job.problem}
                log(logging.ERROR, "job_broken", template, **fields)


def _with_former_name(job: PreparedJob, reading: Reading) -> PreparedJob:
    former_name = reading.former_names.get(job.name)
    return job._replace(former_name=former_name) if former_name else job


def _resume_after_loss(
    job: Job, first: JobState, served_until: int, anchor: int | None
) -> JobState:
    """The state of a job that the store had, and has lost."""
    checkpoint = served_until - job.policy.delay
    if job.last_run_at is not None:
        checkpoint = max(checkpoint, first.checkpoint)
    return begin(job, checkpoint, anchor or first.anchor)


def _fingerprint(entry: object) -> int | None:
    """A function may change an entry in place, so the entry itself can't be kept to compare."""
    if isinstance(entry, Mapping):
        entry = [item for item in entry.items() if item[0] != "last_run_at"]
    try:
        return hash(pickle.dumps(entry))
    except Exception:  # What can't be pickled is checked each time.
        return None
