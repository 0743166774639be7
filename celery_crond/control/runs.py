"""Runs as an operator sees them."""

from celery_crond.control.inventory import Inventory, KnownJob
from celery_crond.control.reports import RunReport
from celery_crond.errors import ConfigError
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import Ticket
from celery_crond.settings import LONGEST_HISTORY
from celery_crond.store.reading import StoredJob, read_overview
from celery_crond.store.records import RunRecord
from celery_crond.util.times import SECOND, to_iso, to_iso_if_any


def history(inventory: Inventory, name: str | None, limit: int) -> list[RunReport]:
    if not 1 <= limit <= LONGEST_HISTORY:
        raise ConfigError(f"the limit must be from 1 to {LONGEST_HISTORY}")
    # No job outside the most recently active ones can have one of the newest runs.
    overview = read_overview(inventory.store, recent=limit if name is None else 0)
    jobs = inventory.read(overview.recent, limit) if name is None else [inventory.find(name, limit)]
    found = [(known, record) for known in jobs for record in newest_first(known.stored, limit)]
    found.sort(key=lambda pair: _position(pair[1]), reverse=True)
    namespace = inventory.store.namespace
    return [describe_run(known, record, namespace, overview.now) for known, record in found[:limit]]


def newest_first(stored: StoredJob, limit: int) -> list[RunRecord]:
    """The store's records of open and finished runs, each with an outcome."""
    unconfirmed = {str(slot) for slot in stored.state.pending} if stored.state else set()
    records = [*stored.history, *(_with_outcome(run, unconfirmed) for run in stored.open)]
    return sorted(records, key=_position, reverse=True)[:limit]


def describe_run(known: KnownJob, record: RunRecord, namespace: str, now: int) -> RunReport:
    zone = known.zone
    ticket = Ticket.from_key(namespace, known.name, record["key"], zone)
    slots, started, duration = record.get("slots", 1), record.get("started"), record.get("duration")
    if duration is None and started and record["outcome"] != Outcome.SENT:
        duration = record.get("ended", now) - started
    return {
        "job": known.name,
        "slot": to_iso(ticket.slot, zone),
        "last_slot": to_iso(record.get("last", ticket.slot), zone),
        "slots": slots,
        "id": None if slots > 1 else ticket.id,
        "outcome": record["outcome"],
        "reason": record.get("reason"),
        "cause": ticket.cause,
        "sent_at": to_iso_if_any(record.get("sent"), zone),
        "started_at": to_iso_if_any(started, zone),
        "ended_at": to_iso_if_any(record.get("ended"), zone),
        "delay": None if started is None else (started - ticket.slot) / SECOND,
        "duration": None if duration is None else duration / SECOND,
        "retries": record.get("retries", 0),
        "host": record.get("host"),
        "pid": record.get("pid"),
        "error": record.get("error"),
        "exit_code": record.get("exit_code"),
        "signal": record.get("signal"),
        "output": record.get("output"),
        "verdict": record.get("verdict"),
        "holder": record.get("holder"),
    }


def _with_outcome(run: RunRecord, unconfirmed_keys: set[str]) -> RunRecord:
    """An open run is shown as `running`, or as `sent` with the reason why it has not started."""
    state, reason = run.get("state", RunState.SENT), None
    if state == RunState.WAITING:
        reason = Reason.WAITING.value
    elif state == RunState.RETRYING:
        reason = Reason.RETRYING.value
    elif state == RunState.SENT and run["key"] in unconfirmed_keys:
        reason = Reason.UNCONFIRMED.value
    outcome = Outcome.RUNNING if state == RunState.RUNNING else Outcome.SENT
    return {**run, "outcome": outcome.value, "reason": run.get("reason") or reason}


def _position(record: RunRecord) -> tuple[int, int, str]:
    """By time, and then by slot: of two keys, the one with the longer number is later."""
    at = record.get("sent") or record.get("started") or record.get("ended", 0)
    return at, len(record["key"].partition("-")[0]), record["key"]
