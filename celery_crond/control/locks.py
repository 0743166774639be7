"""Locks, beats and workers as an operator sees them."""

from typing import Any

from celery_crond.control.inventory import Inventory
from celery_crond.errors import BrokerError
from celery_crond.locks.app_context import AppContext
from celery_crond.locks.redis import RedisLocker
from celery_crond.locks.verdict import judge
from celery_crond.preflight.routes import route_jobs
from celery_crond.preflight.survey import survey_workers, without_gate
from celery_crond.store.reading import read_locks, read_markers, read_overview
from celery_crond.store.store import Store
from celery_crond.util.times import to_iso


def lock_store(inventory: Inventory) -> Store:
    locker = AppContext.of(inventory.settings.app).locker
    return locker.store if isinstance(locker, RedisLocker) else inventory.store


def list_locks(inventory: Inventory) -> list[dict[str, Any]]:
    store, probe = lock_store(inventory), AppContext.of(inventory.settings.app).probe
    return [
        {
            "name": lock.name,
            **judge(lock.value, probe, store).fields(),
            "fence": lock.fence,
            "expires": lock.expires and to_iso(lock.expires),
        }
        for lock in read_locks(store)
    ]


def list_hosts(inventory: Inventory) -> dict[str, Any]:
    def identify(member: dict[str, Any]) -> dict[str, Any]:
        return {"host": member["host"], "pid": member["pid"], "seen": to_iso(member["seen"])}

    def ordered(members: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return sorted(members, key=lambda member: (member["host"], member["pid"]))

    beats = [beat for beat in read_overview(inventory.store).beats if beat["live"]]
    return {
        "beats": [
            {**identify(b), "jobs": b["jobs"], "schedule": b["version"]} for b in ordered(beats)
        ],
        "hosts": [identify(marker) for marker in ordered(read_markers(inventory.store))],
        "without_gate": _list_workers_without_gate(inventory),
    }


def _list_workers_without_gate(inventory: Inventory) -> list[dict[str, Any]] | None:
    """None if the broker can't be reached."""
    app = inventory.settings.app
    # Jobs that were added at run time may go to any of the app's queues.
    queues = [*route_jobs(app, inventory.catalog.jobs.values()).queues, *app.amqp.queues]
    try:
        found = without_gate(survey_workers(app, inventory.store), queues)
    except BrokerError:
        return None
    return [{"name": worker.name, "problem": worker.gate_problem} for worker in found]
