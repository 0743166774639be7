"""Names the workers that have no gate, and the jobs that no worker can run."""

import logging
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from celery_crond.errors import BrokerError, StoreError
from celery_crond.preflight.job_warning import log_warnings
from celery_crond.preflight.routes import route_jobs
from celery_crond.preflight.survey import (
    LiveWorker,
    describe_missing_gate,
    find_unknown_tasks,
    survey_workers,
    without_gate,
)
from celery_crond.schedule.job import Job
from celery_crond.store.late_runs import FleetMemory, note_gates
from celery_crond.store.store import Store
from celery_crond.util.logs import log

# Often at first, as a deploy starts workers and beats together.
_FIRST_INTERVAL, _LONGEST_INTERVAL = 2.0, 300.0


def watch_workers(app: Any, store: Store, jobs: Collection[Job], used_queues: set[str]) -> None:
    """Asks in a thread, so that no run waits. `used_queues` grows as the beat sends."""
    arguments = (app, store, jobs, used_queues)
    threading.Thread(target=_watch, args=arguments, name="worker-watch", daemon=True).start()


def remember_gates(
    store: Store, workers: Collection[LiveWorker], queues: set[str], lanes: Sequence[str] = ()
) -> FleetMemory:
    """A worker with no gate may be gone by the time that one of its runs is missed."""
    served = {queue for worker in workers for queue in worker.queues & queues}
    unchecked = (worker for worker in workers if worker.runs_unchecked)
    ungated = {queue for worker in unchecked for queue in worker.queues & queues}
    return note_gates(store, ungated, served - ungated, lanes)


def _watch(app: Any, store: Store, jobs: Collection[Job], used_queues: set[str]) -> None:
    app.set_current()
    routes = route_jobs(app, jobs)
    log_warnings(routes.failures)
    named, has_checked_tasks, interval = set[str](), False, _FIRST_INTERVAL
    while True:
        with suppress(BrokerError, StoreError):  # The beat's loop reports an outage.
            workers = survey_workers(app, store)
            if not has_checked_tasks:
                has_checked_tasks = True
                log_warnings(find_unknown_tasks(app, jobs, workers))
            queues = {*routes.queues, *used_queues.copy()}
            ungated = without_gate(workers, queues)
            for worker in ungated:
                if worker.name not in named:
                    _log_missing_gate(worker)
            named = {worker.name for worker in ungated}
            remember_gates(store, workers, queues)
        time.sleep(interval)
        interval = min(interval * 2, _LONGEST_INTERVAL)


def _log_missing_gate(worker: LiveWorker) -> None:
    fields = {"worker": worker.name, "error": worker.gate_problem}
    text = describe_missing_gate(worker)
    log(logging.ERROR, "gate_missing", "Runs are at risk, as {text}", **fields, text=text)
