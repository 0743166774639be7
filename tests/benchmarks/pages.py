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
# The jobs of the first page have full histories, and one in a hundred of all jobs is failing.
FULL_HISTORIES, HISTORY = 50, 50
SUCCESS = Ending(Outcome.SUCCEEDED)
FAILURE = Ending(Outcome.FAILED, Reason.EXCEPTION, "ValueError: no", "Traceback…\n" * 200)


def open_fleet(stack, size, is_declared):
    """Returns a signed-in client of a page whose beat is running."""
    rig = stack.enter_context(open_rig(0))
    names = [f"tenant-{n:06}" for n in range(size)]
    entries = {
        name: {"task": "work", "args": [name], "schedule": "H H * * *", "description": "Syncs"}
        for name in names
    }
    rig.configure(entries if is_declared else {}, crond_history_limit=HISTORY)
    if not is_declared:
        rig.control.sync("tenants", entries)
    rig.beat(wait=False)
    wait_for(lambda: rig.control.health()["ok"], patience=PATIENCE)

    store, now = Store.of(Settings(rig.app)), int(time.time()) * 1000
    for name in names[:FULL_HISTORIES]:
        for age in range(HISTORY, 0, -1):
            record(store, name, now - age * HOUR // 2, SUCCESS)
    for name in names[::100]:
        record(store, name, now, FAILURE)
    return sign_in(serve(rig, patience=PATIENCE))


def record(store, job, slot, ending):
    ticket = Ticket(store.namespace, job, slot, suffix="trigger-0")
    runs.open_runs(store, job, [ticket.key], None, 1, None)
    runs.discard(store, ticket, 0, ending, final=True)


def load(client, path=""):
    started = time.perf_counter()
    text = client(path)
    assert "More than 10 jobs need attention." in text
    return (time.perf_counter() - started) * 1000


def page(report, repeats):
    for kind, is_declared in (("added", False), ("declared", True)):
        with ExitStack() as stack:
            small, large = (open_fleet(stack, size, is_declared) for size in SIZES)
            rounds = [(load(small), load(large)) for _ in range(repeats * LOADS)]
            at_small, at_large = zip(*rounds, strict=True)
            report.within(f"{kind}, ms at 10,000 jobs, and the limit", at_small, [300], 1)
            report.within(f"{kind}, ms at 100,000 jobs and at 10,000", at_large, at_small, 1.5)
            for path in ("?q=99999", "?tag=none", "?state=failing", "?page=2000"):
                taken = median(load(large, path) for _ in range(repeats))
                report.line(f"{kind}, {path} at 100,000 jobs: {taken:.0f} ms")
