"""Stops a job's runs on an operator's word."""

import logging
from collections.abc import Collection

from celery_crond.control.actions import record_action
from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import SentRun, StopReport
from celery_crond.control.runs import describe_sent, host_of
from celery_crond.errors import CrondError
from celery_crond.runs.ending import Ending, Stop
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import Ticket, host_of_key
from celery_crond.store.admin import drop_runs, stop_runs
from celery_crond.store.reading import read_open_keys
from celery_crond.util.logs import log

_MOST_LOOKED_AT = 1000


def stop(
    inventory: Inventory,
    name: str,
    by: str,
    *,
    drops_waiting: bool,
    host: str | None = None,
    only_keys: Collection[str] | None = None,
) -> StopReport:
    known = inventory.find(name, open_runs=_MOST_LOOKED_AT if host else None)
    store, zone = inventory.store, known.zone
    keys, dropped = read_open_keys(store, name), 0
    if only_keys is not None:
        keys = [key for key in keys if key in only_keys]
    if host:
        started_there = {run["key"] for run in known.stored.open if host_of(run) == host}
        keys = [key for key in keys if host_of_key(key) == host or key in started_there]
    if drops_waiting:  # First, so that no waiting run takes a stopped one's place.
        dropped = drop_runs(store, name, keys, Ending(Outcome.STOPPED, Reason.OPERATOR, by=by))
    stopped, deaf = stop_runs(store, name, keys, Stop(Reason.OPERATOR, by))
    if not (stopped or dropped):
        job = f"{name!r} on {host!r}" if host else repr(name)
        raise CrondError(_explain_refusal(job, len(keys), len(deaf), drops_waiting))
    record_action(store, "stop", name, by, f"{len(stopped)} running, {dropped} waiting")
    template = "Asked {runs} run(s) of {job} to stop, and dropped {dropped}"
    log(
        logging.INFO,
        "stop_requested",
        template,
        job=name,
        runs=len(stopped),
        dropped=dropped,
        by=by,
    )

    def describe(key: str) -> SentRun:
        return describe_sent([Ticket.from_key(store.namespace, name, key, zone)])

    return {
        "stopping": [describe(key) for key in stopped],
        "dropped": dropped,
        "cannot_stop": [describe(key) for key in deaf],
    }


def _explain_refusal(job: str, open_runs: int, deaf: int, drops_waiting: bool) -> str:
    if deaf:
        return f"{job} is running on a worker of release 0.1.0, which can't stop it"
    if open_runs and not drops_waiting:
        return f"no run of {job} is running; {open_runs} wait, and --all drops those"
    return f"no run of {job} is running{' or waiting' if drops_waiting else ''}"
