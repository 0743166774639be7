"""Runs as an operator sees them."""

from typing import Any

from celery_crond.control.inventory import Inventory, KnownJob
from celery_crond.runs.ticket import Ticket
from celery_crond.store.reading import StoredJob, read_overview
from celery_crond.util.times import SECOND, to_iso

_PASSED_ON = ("host", "pid", "error", "exit_code", "signal", "output", "verdict", "holder")


def newest_first(stored: StoredJob, limit: int) -> list[dict[str, Any]]:
    """The store's own records of open and finished runs."""
    pending = {str(slot) for slot in stored.state.pending} if stored.state else ()
    entries = stored.history.copy()
    for run in stored.open:
        state = run.get("state", "sent")
        reason = "unconfirmed" if run["key"] in pending and state == "sent" else None
        reason = run.get("reason") or (state if state in ("waiting", "retrying") else reason)
        outcome = "running" if state == "running" else "sent"
        entries.append({**run, "outcome": outcome, "reason": reason})
    return sorted(entries, key=_position, reverse=True)[:limit]


def describe_run(
    known: KnownJob, entry: dict[str, Any], namespace: str, now: int
) -> dict[str, Any]:
    ticket = Ticket.from_key(namespace, known.name, entry["key"], known.zone)
    started, duration = entry.get("started"), entry.get("duration")
    if duration is None and started and entry["outcome"] != "sent":
        duration = entry.get("ended", now) - started
    times = {f"{name}_at": entry.get(name) for name in ("sent", "started", "ended")}
    return {
        "job": known.name,
        "slot": to_iso(ticket.slot, known.zone),
        "last_slot": to_iso(entry.get("last", ticket.slot), known.zone),
        "slots": entry.get("slots", 1),
        "id": None if entry.get("slots", 1) > 1 else ticket.id,
        "outcome": entry["outcome"],
        "reason": entry.get("reason"),
        "cause": ticket.manual.partition("-")[0] or "schedule",
        **{name: at and to_iso(at, known.zone) for name, at in times.items()},
        "delay": started and (started - ticket.slot) / SECOND,
        "duration": None if duration is None else duration / SECOND,
        "retries": entry.get("retries", 0),
        **{name: entry.get(name) for name in _PASSED_ON},
    }


def history(inventory: Inventory, name: str | None, limit: int) -> list[dict[str, Any]]:
    # No job outside the most recently active ones can have one of the newest runs.
    overview = read_overview(inventory.store, recent=limit if name is None else 0)
    jobs = inventory.read(overview.recent, limit) if name is None else [inventory.find(name, limit)]
    found = [(known, entry) for known in jobs for entry in newest_first(known.stored, limit)]
    found.sort(key=lambda pair: _position(pair[1]), reverse=True)
    namespace = inventory.store.namespace
    return [describe_run(known, entry, namespace, overview.now) for known, entry in found[:limit]]


def _position(entry: dict[str, Any]) -> tuple[int, int, str]:
    at = entry.get("sent") or entry.get("started") or entry.get("ended", 0)
    return at, len(entry["key"].partition("-")[0]), entry["key"]
