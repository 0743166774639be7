"""The web page's first view, over HTTP, as the number of jobs grows."""

import time
from contextlib import ExitStack
from statistics import median

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import Ticket
from celery_crond.settings import Settings
from celery_crond.store import runs
from celery_crond.store.store import Store
from celery_crond.util.times import HOUR
from tests.support.waiting import wait_for
from tests.web.serving import serve, sign_in

from .rig import PATIENCE, open_rig

SIZES = (10_000, 100_000)
LOADS = 15
# The jobs of the first page have full histories.
FULL_HISTORIES, HISTORY = 50, 50
WELL, UNWELL = "All is well.", "More than 10 jobs need attention."
SUCCESS = Ending(Outcome.SUCCEEDED)
FAILURE = Ending(Outcome.FAILED, Reason.EXCEPTION, "ValueError: no", "Traceback…\n" * 200)


class Site:
    """A page, with a beat and a worker."""

    def __init__(self, rig, size, is_declared):
        self._names = [f"tenant-{n:06}" for n in range(size)]
        entries = {
            name: {"task": "work", "args": [name], "schedule": "H H * * *", "description": "Syncs"}
            for name in self._names
        }
        rig.configure(entries if is_declared else {}, crond_history_limit=HISTORY)
        if not is_declared:
            rig.control.sync("tenants", entries)
        self._store, self._now = Store.of(Settings(rig.app)), int(time.time()) * 1000
        for name in self._names[:FULL_HISTORIES]:
            for age in range(HISTORY, 0, -1):
                self._record(name, self._now - age * HOUR // 2, SUCCESS)
        rig.beat(wait=False)
        rig.worker(wait=False)
        self._load = sign_in(serve(rig, patience=PATIENCE))
        wait_for(lambda: WELL in self._load(), patience=PATIENCE)

    def fail_some(self, every=100):
        for name in self._names[::every]:
            self._record(name, self._now, FAILURE)

    def time_load(self, verdict, link=""):
        started = time.perf_counter()
        assert verdict in self._load(link)
        return (time.perf_counter() - started) * 1000

    def _record(self, job, slot, ending):
        ticket = Ticket(self._store.namespace, job, slot, suffix="trigger-0")
        runs.open_runs(self._store, job, [ticket.key], None, 1, None)
        runs.discard(self._store, ticket, 0, ending, final=True)


def compare(report, what, sites, verdict, loads):
    rounds = [[site.time_load(verdict) for site in sites] for _ in range(loads)]
    small, large = zip(*rounds, strict=True)
    report.within(f"{what}: ms at 10,000 jobs, and the limit", small, [300], 1)
    report.within(f"{what}: ms at 100,000 jobs and at 10,000", large, small, 1.5)


def page(report, repeats):
    for kind, is_declared in (("added", False), ("declared", True)):
        with ExitStack() as stack:
            sites = [Site(stack.enter_context(open_rig(0)), size, is_declared) for size in SIZES]
            compare(report, f"{kind}, all well", sites, WELL, repeats * LOADS)
            for site in sites:
                site.fail_some()
            compare(report, f"{kind}, some failing", sites, UNWELL, repeats * LOADS)
            for link in ("?q=99999", "?tag=none", "?state=failing", "?page=2000"):
                taken = median(sites[-1].time_load(UNWELL, link) for _ in range(repeats))
                report.line(f"{kind}, {link} at 100,000 jobs: {taken:.0f} ms")
