"""`Control`, with what only the page needs. No view goes past it."""

import threading
import time
from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

from celery_crond.control import stopping
from celery_crond.control.actions import list_actions
from celery_crond.control.attention import Attention, JobInTrouble, examine_job, find_attention
from celery_crond.control.control import Control
from celery_crond.control.fleet import FleetReport, describe_fleet
from celery_crond.control.forecast import list_coming, read_schedule_text, read_time, slots_of
from celery_crond.control.inventory import Inventory
from celery_crond.control.jobs import RECENT
from celery_crond.control.reports import (
    ActionReport,
    CheckReport,
    ComingSlot,
    JobSummary,
    RunReport,
    StopReport,
)
from celery_crond.control.runs import FoundRun, find_run, list_open_runs
from celery_crond.control.timeline import Span, make_timeline
from celery_crond.control.timing_text import describe_timing
from celery_crond.errors import CrondError
from celery_crond.settings import Settings
from celery_crond.store.store import Store
from celery_crond.util.times import DAY, NEVER, SECOND, find_zone, parse_instant, to_datetime

_MOST_RECORDS_IN_A_TIMELINE = 200
# In seconds.
_CHECK_LIFETIME = 30.0
_LONGEST_WAIT_FOR_A_CHECK = 10.0


class Preview(NamedTuple):
    words: str
    zone: str
    slots: list[ComingSlot]
    # Whether its slots depend on when a job begins.
    is_anchored: bool


class Check(NamedTuple):
    report: CheckReport
    at: int


class PageInventory(Inventory):
    """It is shared by all requests."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.check_lock = threading.Lock()
        self.last_check: Check | None = None


class PageControl(Control):
    _inventory: PageInventory

    def __init__(self, inventory: PageInventory, operator: str) -> None:
        """One is made for each request, so it is given an inventory that is loaded already."""
        self._inventory, self._operator = inventory, operator

    @property
    def store(self) -> Store:
        return self._inventory.store

    @property
    def history_limit(self) -> int:
        return self._inventory.settings.history_limit

    def default_zone(self) -> str:
        return self._inventory.defaults.zone or "UTC"

    def now(self) -> int:
        return self._inventory.now()

    def count(self) -> int:
        return self._inventory.count()

    def attention(self, most_jobs: int) -> Attention:
        return find_attention(self._inventory, most_jobs)

    def trouble(self, name: str, now: int) -> JobInTrouble:
        return examine_job(self._inventory, self._inventory.find(name, RECENT), now)

    def timelines(
        self, jobs: Sequence[JobSummary], edges: Sequence[int], now: int
    ) -> dict[str, list[Span]]:
        next_slots = {
            job["name"]: parse_instant(job["next"], "a slot", None) if job["next"] else NEVER
            for job in jobs
        }
        depth = min(self.history_limit, _MOST_RECORDS_IN_A_TIMELINE)
        return {
            known.name: make_timeline(known, edges, now, next_slots[known.name])
            for known in self._inventory.read(
                next_slots, depth, brief=True, failures_since=edges[0]
            )
        }

    def excluded_days(self, name: str, now: int) -> Sequence[tuple[date, date]]:
        """The first and the last day of each range in the coming year, in the job's zone."""
        known = self._inventory.find(name)
        if not (exclusions := known.policy.exclusions):
            return []
        zone = find_zone(known.zone)
        return [
            (to_datetime(after + 1, zone).date(), to_datetime(until, zone).date())
            for after, until in exclusions.whole_spans(now, now + 366 * DAY)
        ]

    def run(self, name: str, key: str) -> FoundRun | None:
        return find_run(self._inventory, name, key)

    def open_runs(self, name: str, limit: int) -> Sequence[RunReport]:
        return list_open_runs(self._inventory, name, limit)

    def fleet(self) -> FleetReport:
        return describe_fleet(self._inventory)

    def actions(self) -> Sequence[ActionReport]:
        return list_actions(self.store)

    def recent_check(self) -> Check:
        """A check reads every job and asks every worker, so viewers share one."""
        inventory = self._inventory
        if not inventory.check_lock.acquire(timeout=_LONGEST_WAIT_FOR_A_CHECK):
            raise CrondError("a check is still going on; try again in a moment")
        try:
            last = inventory.last_check
            if last is None or time.time() - last.at / SECOND > _CHECK_LIFETIME:
                last = inventory.last_check = Check(self.check(), int(time.time() * SECOND))
            return last
        finally:
            inventory.check_lock.release()

    def preview(self, text: str, zone: str, after: str, count: int) -> Preview:
        """It needs no Redis."""
        job = read_schedule_text(self._inventory, text, timezone=zone)
        start = read_time(after, "the start", job.zone, int(time.time()) * SECOND)
        slots = list_coming(slots_of(job, None, start), job.zone, start, count)
        _, words = describe_timing(job.timing, job.zone)
        return Preview(words, job.zone, slots, job.timing.is_anchored_by_store)

    def stop_runs(self, name: str, keys: Collection[str] | None) -> StopReport:
        """Stops or drops these runs, or with None all that are open."""
        by = self._operator
        return stopping.stop(self._inventory, name, by, drops_waiting=True, only_keys=keys)
