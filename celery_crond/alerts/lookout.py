"""Looks for the trouble that no run reports: jobs that are not starting, and sources that fail."""

import time
from collections.abc import Iterator, Mapping
from itertools import chain, islice

from celery_crond.alerts.holdup import MOST_SKIPS, OVERDUE, HoldupKind, find_holdup
from celery_crond.runs.outcomes import TOO_LATE
from celery_crond.runs.states import RunState
from celery_crond.schedule.job import Job
from celery_crond.sources.known_jobs import KnownJob, KnownJobReader
from celery_crond.store.incidents import (
    IncidentKind,
    Observation,
    Trouble,
    read_subjects,
    report_observations,
)
from celery_crond.store.reading import Overview, read_broken_names, read_jobs, read_overview
from celery_crond.store.sources import read_sources
from celery_crond.store.store import Store
from celery_crond.store.suspects import walk_suspects
from celery_crond.util.batches import unique
from celery_crond.util.times import HOUR, SECOND, short_span

# With so many, the digest is alarming enough. The others are found as these get well.
_MOST_SUSPECTS = 10_000
_RUNS_READ = 10
_LONGEST_HOLD = HOUR
_CRONTABS = "crontabs"

_NOT_TAKEN = "No worker has taken the run. `crond check` says whether one serves its queue."
_NOT_SENT = "No beat has sent the run. Check that the broker is up, and read the beats' logs."
_GOES_ON = "Its jobs go on as they were last read."


class Lookout:
    def __init__(self, store: Store, reader: KnownJobReader) -> None:
        self._store, self._reader = store, reader

    def look(self, configured: Mapping[str, Job]) -> None:
        overview = read_overview(self._store)
        seen = chain(self._observe_sources(overview), self._observe_jobs(configured, overview.now))
        report_observations(self._store, seen, overview.now)

    def _observe_sources(self, overview: Overview) -> Iterator[Observation]:
        troubles: dict[str, Trouble] = {
            name: {"error": record["error"], "host": record["host"], "advice": _GOES_ON}
            for name, record in read_sources(self._store).items()
            if "error" in record
        }
        for beat in overview.beats:
            if beat["live"] and "refusal" in beat:
                troubles[_CRONTABS] = {
                    "error": beat["refusal"],
                    "host": beat["host"],
                    "advice": _GOES_ON,
                }
        for name in troubles.keys() | read_subjects(self._store, IncidentKind.SOURCE):
            yield Observation(IncidentKind.SOURCE, name, troubles.get(name))

    def _observe_jobs(self, configured: Mapping[str, Job], began: int) -> Iterator[Observation]:
        store, started = self._store, time.monotonic()
        were_overdue = read_subjects(store, IncidentKind.OVERDUE)
        were_broken = read_subjects(store, IncidentKind.BROKEN)
        suspects = unique(chain(walk_suspects(store, began - OVERDUE), read_broken_names(store)))
        names = unique(chain(were_overdue, were_broken, islice(suspects, _MOST_SUSPECTS)))
        for stored in read_jobs(store, names, _RUNS_READ, brief=True):
            known, name = self._reader.define(stored, configured), stored.name
            if known.source == "store" and stored.is_declared:
                continue  # Only the beats that have its entry can judge it.
            now = began + round((time.monotonic() - started) * SECOND)
            overdue = None if known.is_at_rest else _find_overdue(known, now)
            if overdue or (name in were_overdue and not _is_still_owed_a_run(known)):
                yield Observation(IncidentKind.OVERDUE, name, overdue)
            broken = _find_broken(known)
            if broken or name in were_broken:
                yield Observation(IncidentKind.BROKEN, name, broken)


def _find_broken(known: KnownJob) -> Trouble | None:
    return {"error": str(known.problem)} if known.is_broken and not known.is_at_rest else None


def _find_overdue(known: KnownJob, now: int) -> Trouble | None:
    stored = known.stored
    if holdup := find_holdup(known, now, OVERDUE):
        trouble: Trouble = {"error": f"The job {holdup.explanation}"}
        if key := _find_first_waiting(known, now):
            trouble["key"] = key
        if holdup.kind is HoldupKind.OVERDUE:
            is_sent = any(run.get("state") == RunState.SENT for run in stored.open)
            trouble["advice"] = _NOT_TAKEN if is_sent else _NOT_SENT
        return trouble
    if _is_still_owed_a_run(known) and not stored.open:
        last = stored.history[0]
        return {"key": last["key"], "outcome": last["outcome"], "reason": str(last["reason"])}
    return _find_starvation(known, now) if stored.history and known.is_enabled else None


def _is_still_owed_a_run(known: KnownJob) -> bool:
    """Its last slot came too late, and none has started since. One that is sent may yet expire."""
    stored = known.stored
    if known.is_at_rest or not known.is_enabled or not stored.history:
        return False
    return stored.history[0].get("reason") in TOO_LATE and not stored.running


def _find_starvation(known: KnownJob, now: int) -> Trouble | None:
    """A daily job that hangs must not take five days to be noticed."""
    stored = known.stored
    if not (skips := stored.stats.get("busy_streak", 0)):
        return None
    error, key = f"The job was skipped as busy {skips} time(s) in a row", stored.history[0]["key"]
    if oldest := min(stored.running, key=lambda run: run["started"], default=None):
        held_for = now - oldest["started"]
        error += f": an earlier run has been going for {short_span(held_for / SECOND)}"
        if skips >= MOST_SKIPS or held_for >= _LONGEST_HOLD:
            return {"key": key, "error": error, "host": oldest["host"]}
    return {"key": key, "error": error} if skips >= MOST_SKIPS else None


def _find_first_waiting(known: KnownJob, now: int) -> str | None:
    """The key of the oldest run that has not started, or else of the slot that was not sent."""
    stored = known.stored
    if waiting := [run["key"] for run in stored.open if run.get("state") != RunState.RUNNING]:
        return waiting[-1]
    return str(stored.state.next) if stored.state and stored.state.next < now else None
