"""Every job that an operator may ask about: configured, added at run time, or only in the store."""

import heapq
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, islice
from typing import Any
from weakref import WeakSet

from celery_crond.beat.roster import version_of
from celery_crond.errors import UnknownJob
from celery_crond.preflight.routes import find_queue_of_hosts
from celery_crond.schedule.entries import Defaults
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.sources.catalog import Catalog
from celery_crond.sources.configuration import entry_defaults, load_catalog
from celery_crond.sources.known_jobs import KnownJob, KnownJobReader
from celery_crond.store.hosts import read_hosts
from celery_crond.store.names import count_names, sort_key, walk_names
from celery_crond.store.reading import (
    read_broken_names,
    read_declared_names,
    read_jobs,
    read_overview,
)
from celery_crond.store.store import Store
from celery_crond.store.suspects import Unserved, find_unserved
from celery_crond.util.suggest import suggest
from celery_crond.util.times import NEVER

# Importing runs Django's checks, which is too slow for each request that makes a `Control`.
_imported: WeakSet[Any] = WeakSet()
_MOST_SEARCHED_FOR_A_HINT = 20_000


class Inventory:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def store(self) -> Store:
        return Store.of(self.settings)

    @cached_property
    def catalog(self) -> Catalog:
        # As beat does: tasks may add periodic entries when they are imported.
        if (app := self.settings.app) not in _imported:
            app.loader.import_default_modules()
            app.finalize()
            _imported.add(app)
        return load_catalog(self.settings)

    @property
    def defaults(self) -> Defaults:
        return entry_defaults(self.settings.app)

    def now(self) -> int:
        return read_overview(self.store).now

    def names(self) -> Iterator[str]:
        """In alphabetical order. It reads no further than its caller does."""
        # A job that has been broken from its start has no state.
        broken = sorted(read_broken_names(self.store), key=sort_key)
        merged = heapq.merge(self._configured_names, broken, walk_names(self.store), key=sort_key)
        return (name for name, _ in groupby(merged))

    def count(self) -> int:
        """How many `names` there are."""
        # The store counts only the jobs that have a state. The `new` ones have none.
        configured = self.find_unserved(before=-NEVER)
        broken = find_unserved(self.store, read_broken_names(self.store), before=-NEVER)
        return count_names(self.store) + len({*configured.new, *broken.new})

    def do_beats_differ(self) -> bool:
        """Whether beats are running, and none has the same configured jobs and timings."""
        versions = self._read_beats_versions()
        return bool(versions) and self._version not in versions

    def find_unserved(self, before: int) -> Unserved:
        """Among the configured jobs. A beat that has this same schedule serves them all."""
        if self._version in self._read_beats_versions():
            return Unserved([], [])
        return find_unserved(self.store, self._configured_names, before)

    def find_foreign_names(self) -> set[str]:
        """Of the jobs that a running beat declares, and this configuration does not."""
        if self._read_beats_versions() <= {self._version}:
            return set()
        return read_declared_names(self.store) - self.catalog.jobs.keys()

    def read(
        self,
        names: Iterable[str],
        runs: int,
        *,
        open_runs: int | None = None,
        brief: bool = False,
        failures_since: int | None = None,
    ) -> Iterator[KnownJob]:
        configured = self.catalog.jobs
        for stored in read_jobs(
            self.store, names, runs, open_runs=open_runs, brief=brief, failures_since=failures_since
        ):
            yield self._reader.define(stored, configured)

    def find(self, name: str, runs: int = 1, *, open_runs: int | None = None) -> KnownJob:
        (known,) = self.read([name], runs, open_runs=open_runs)
        if known.is_listed or known.stored.history or known.stored.open:
            return known
        broken = [cause for cause in self.catalog.problems if cause.startswith(f"{name!r}:")]
        if broken:
            raise UnknownJob(f"the job's entry is broken: {broken[0]}")
        hint = suggest(name[:200], islice(self.names(), _MOST_SEARCHED_FOR_A_HINT))
        if self.settings.sources and not hint:
            hint = "; a source's job is known once a beat has read it"
        raise UnknownJob(f"no job is named {name!r:.200}{hint}")

    def find_defined(self, name: str) -> tuple[Job, KnownJob]:
        known = self.find(name)
        if known.job is None:
            cause = known.problem or "this configuration does not declare it"
            raise UnknownJob(f"{name!r:.200} can't be used from here: {cause}")
        return known.job, known

    def find_hosts(self, job: Job) -> dict[str, int]:
        """Since when each host that serves the job's queue has done so."""
        return read_hosts(self.store, find_queue_of_hosts(self.settings.app, job))

    def _read_beats_versions(self) -> set[str]:
        beats = read_overview(self.store).beats
        return {beat["version"] for beat in beats if beat["live"] and beat.get("ready")}

    @cached_property
    def _configured_names(self) -> list[str]:
        return sorted(self.catalog.jobs, key=sort_key)

    @cached_property
    def _version(self) -> str:
        return version_of(self.catalog.jobs)

    @cached_property
    def _reader(self) -> KnownJobReader:
        return KnownJobReader(self.settings, self.store.namespace)
