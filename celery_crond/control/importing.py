"""Takes over jobs and their places from stock beat and from RedBeat."""

import os
from collections.abc import Mapping

from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import ImportedJob, ImportResult
from celery_crond.errors import ConfigError
from celery_crond.schedule.job import Job
from celery_crond.sources.catalog import Catalog, describe_twin, stable_name
from celery_crond.sources.configuration import CLEANUP_JOB
from celery_crond.sources.places import is_believable, take_over_places
from celery_crond.sources.preparing import (
    CheckedEntry,
    Preparer,
    explain_conflict,
    find_first_state,
    prepare,
)
from celery_crond.sources.redbeat import find_redbeat, read_definition, read_last_run
from celery_crond.sources.stock_file import read_last_runs
from celery_crond.store import added
from celery_crond.store.reading import read_jobs
from celery_crond.store.redbeat import RedBeatRecord, read_redbeat_records
from celery_crond.util.batches import batches
from celery_crond.util.text import printable, redact
from celery_crond.util.times import to_iso, to_ms, whole_seconds


def import_stock(
    inventory: Inventory, path: str | os.PathLike[str], *, dry_run: bool
) -> list[ImportedJob]:
    configured = inventory.catalog.checked().jobs  # First, as the file may name the app's classes.
    last_runs = read_last_runs(path)
    found = [_report_obsolete(name) for name in last_runs if name not in configured]
    jobs = [configured[name] for name in last_runs if name in configured]
    return _by_name(found + _place(inventory, jobs, last_runs, dry_run))


def import_redbeat(inventory: Inventory, *, dry_run: bool) -> list[ImportedJob]:
    importer = _RedBeatImporter(inventory, dry_run)
    records = read_redbeat_records(*find_redbeat(inventory.settings))
    return _by_name(
        [job for batch in batches(records, added.BATCH) for job in importer.take(batch)]
    )


class _RedBeatImporter:
    def __init__(self, inventory: Inventory, dry_run: bool) -> None:
        self._inventory, self._dry_run = inventory, dry_run
        self._catalog = inventory.catalog.checked()
        self._preparer = Preparer(inventory.settings, inventory.store.namespace)
        self._spellings: dict[str, str] = {}

    def take(self, records: list[RedBeatRecord]) -> list[ImportedJob]:
        found, configured, own, last_runs = [], [], [], {}
        for record in records:
            try:
                entry, last_run_at = read_definition(record), read_last_run(record)
                name = self._name(record, entry)
                if job := self._catalog.jobs.get(name):
                    if job.timing.is_enabled and entry.get("enabled") is False:
                        raise ConfigError("RedBeat has it disabled; give its entry enabled=False")
                    configured.append(job)
                elif record.is_static or name == CLEANUP_JOB:
                    found.append(_report_obsolete(name))
                else:
                    own.append(self._read_own(name, entry | {"last_run_at": last_run_at}))
                if last_run_at:
                    last_runs[name] = to_ms(last_run_at)
            except ConfigError as error:
                found.append(_report(record.name, "refused", str(error)))
        placed = _place(self._inventory, configured, last_runs, self._dry_run)
        return found + placed + self._add(own, last_runs)

    def _name(self, record: RedBeatRecord, entry: Mapping[str, object]) -> str:
        if not record.is_static or record.name in self._catalog.jobs:
            return record.name
        args = entry["args"] if isinstance(entry["args"], list) else []
        return str(stable_name(record.name, {**entry, "args": tuple(args)}, Catalog()))

    def _read_own(self, name: str, entry: Mapping[str, object]) -> CheckedEntry:
        twin = self._catalog.find_twin(name) or self._spellings.setdefault(name.casefold(), name)
        if twin != name:
            raise ConfigError(describe_twin(twin))
        return self._preparer.read(name, entry)

    def _add(self, read: list[CheckedEntry], last_runs: Mapping[str, int]) -> list[ImportedJob]:
        store, now = self._inventory.store, self._inventory.now()
        prepared = [prepare(job, text, find_first_state(job, now)) for job, text in read]
        refused = {refusal.name: refusal for refusal in added.find_refusals(store, prepared)}
        stored = {job.name: job.spec for job in read_jobs(store, [job.name for job in prepared], 1)}
        new = [
            job
            for job in prepared
            if job.name not in refused and stored[job.name].partition("\t")[2] != job.entry
        ]
        if not self._dry_run and (refusals := added.add_jobs(store, new, by="an import")):
            raise ConfigError(f"{refusals[0].name!r} has changed meanwhile; import again")
        found = [_report(name, "refused", explain_conflict(why)) for name, why in refused.items()]
        found += [_report(job.name, "changed" if stored[job.name] else "added") for job in new]
        # RedBeat may have gone on since an earlier import.
        known = [job for job, _ in read if stored[job.name] and job.name not in refused]
        reported = {job["job"] for job in found}
        placed = _place(self._inventory, known, last_runs, self._dry_run)
        return found + [job for job in placed if job["job"] not in reported]


def _place(
    inventory: Inventory, jobs: list[Job], last_runs: Mapping[str, int], dry_run: bool
) -> list[ImportedJob]:
    now, found = inventory.now(), []
    moved = take_over_places(inventory.store, jobs, last_runs, now, dry=dry_run)
    for job in jobs:
        last_run_at = last_runs.get(job.name)
        if last_run_at is None:
            found.append(_report(job.name, "unchanged"))
            continue
        when = to_iso(whole_seconds(last_run_at), job.zone)
        if not is_believable(last_run_at, now):
            found.append(_report(job.name, "refused", f"its last run, {when}, is still to come"))
        elif job.name in moved:
            found.append(_report(job.name, "placed", f"goes on from {when}"))
        else:
            found.append(_report(job.name, "unchanged"))
    return found


def _report(name: str, result: ImportResult, detail: str | None = None) -> ImportedJob:
    return {"job": name, "result": result, "detail": detail and printable(redact(detail))}


def _report_obsolete(name: str) -> ImportedJob:
    if name == CLEANUP_JOB:
        return _report(name, "obsolete", "Celery's own job, which this app does not need")
    return _report(name, "obsolete", "the configuration no longer declares it")


def _by_name(found: list[ImportedJob]) -> list[ImportedJob]:
    return sorted(found, key=lambda job: str(job["job"]).casefold())
