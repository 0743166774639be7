"""Runs as an operator sees them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from celery_crond.control.forecast import read_time
from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import AttemptReport, RunReport, SentRun
from celery_crond.errors import ConfigError
from celery_crond.runs.outcomes import FAILURES, Outcome, Reason
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import Ticket, host_of_key, slot_of_key
from celery_crond.settings import LONGEST_HISTORY
from celery_crond.sources.known_jobs import KnownJob
from celery_crond.store.reading import StoredJob, read_last_failures, read_overview, read_run
from celery_crond.store.records import AttemptRecord, RunRecord
from celery_crond.util.batches import batches
from celery_crond.util.times import NEVER, SECOND, to_iso, to_iso_if_any

_JOBS_PER_READ = 50
_RUN_KEY = re.compile(r"-?[0-9]{1,14}([-@]\S*)?")
_REASONS_OF_STATES: dict[str, Reason] = {
    RunState.PARKED: Reason.WAITING,
    RunState.REQUEUED: Reason.WAITING,
    RunState.RETRYING: Reason.RETRYING,
}


def history(
    inventory: Inventory,
    name: str | None,
    limit: int,
    offset: int,
    since: object,
    failed: bool,
    host: str | None,
) -> list[RunReport]:
    if type(limit) is not int or not 1 <= limit <= LONGEST_HISTORY:
        raise ConfigError(f"the limit must be from 1 to {LONGEST_HISTORY}")
    if type(offset) is not int or not 0 <= offset <= LONGEST_HISTORY:
        raise ConfigError(f"the offset must be from 0 to {LONGEST_HISTORY}")
    wanted, now = offset + limit, inventory.now()
    # A filter has to look past the runs that it leaves out.
    depth = LONGEST_HISTORY if failed or since is not None or host else wanted
    open_runs = depth if host else wanted
    one_job = None if name is None else inventory.find(name, depth, open_runs=open_runs)
    zone = one_job.zone if one_job else inventory.defaults.zone or "UTC"
    earliest = -NEVER if since is None else read_time(since, "since", zone, now)

    def fits(record: RunRecord) -> bool:
        return (
            record.get("ended", now) >= earliest
            and (not failed or record["outcome"] in FAILURES)
            and (not host or host_of(record) == host)
        )

    found: list[tuple[KnownJob, RunRecord]] = []
    batches = (
        [(NEVER, [one_job])] if one_job else _read_candidates(inventory, open_runs, depth, failed)
    )
    for newest_possible, jobs in batches:
        is_full = len(found) == wanted and _position(found[-1][1])[0] > newest_possible
        if is_full or newest_possible < earliest:
            break
        found += [(job, run) for job in jobs for run in newest_first(job.stored) if fits(run)]
        found.sort(key=lambda pair: _position(pair[1]), reverse=True)
        del found[wanted:]
    namespace = inventory.store.namespace
    return [describe_run(known, record, namespace, now) for known, record in found[offset:]]


class FoundRun(NamedTuple):
    # If its command is running, its `output` is what that has shown so far.
    run: RunReport
    # The newest run of the same slot and host, unless that is this one.
    later: RunReport | None


def find_run(inventory: Inventory, name: str, key: str) -> FoundRun | None:
    if not _RUN_KEY.fullmatch(key):
        return None
    known, now = inventory.find(name, LONGEST_HISTORY), inventory.now()
    of_its_slot = [
        run
        for run in newest_first(known.stored)
        if slot_of_key(run["key"]) == slot_of_key(key)
        and host_of_key(run["key"]) == host_of_key(key)
    ]
    record = next((run for run in of_its_slot if run["key"] == key), None)
    if record is None or "state" in record:
        record = _read_with_live_output(inventory, known, key)
    if record is None:
        return None
    namespace, later = inventory.store.namespace, None
    if of_its_slot and of_its_slot[0]["key"] != key:
        later = describe_run(known, of_its_slot[0], namespace, now)
    return FoundRun(describe_run(known, record, namespace, now), later)


def _read_with_live_output(inventory: Inventory, known: KnownJob, key: str) -> RunRecord | None:
    """It also finds a run that is open beyond those that were read, or has ended since."""
    record, output, _ = read_run(inventory.store, known.name, key)
    if record is None or "outcome" in record:
        return record
    record = with_outcome(record, key in _find_unconfirmed(known.stored))
    if record["outcome"] == Outcome.RUNNING:
        record["output"] = output
    return record


def list_open_runs(inventory: Inventory, name: str, limit: int) -> list[RunReport]:
    """The newest and the oldest, as a line is served from its oldest."""
    known, now = inventory.find(name, open_runs=limit), inventory.now()
    namespace = inventory.store.namespace
    return [describe_run(known, with_outcome(run), namespace, now) for run in known.stored.open]


def _read_candidates(
    inventory: Inventory, wanted: int, depth: int, failed: bool
) -> Iterator[tuple[int, Iterator[KnownJob]]]:
    """Jobs in batches, each after a time that none of the runs which are looked for is past."""
    if failed:
        times = read_last_failures(inventory.store)
    else:
        # No job outside the most recently active ones can have one of the newest runs.
        times = dict.fromkeys(read_overview(inventory.store, recent=wanted).recent, NEVER)
    names = sorted(times, key=times.__getitem__, reverse=True)
    for batch in batches(names, _JOBS_PER_READ):
        yield times[batch[0]], inventory.read(batch, depth, open_runs=wanted)


def newest_first(stored: StoredJob) -> list[RunRecord]:
    """The store's records of open and finished runs, each with an outcome."""
    unconfirmed = _find_unconfirmed(stored)
    open_runs = (with_outcome(run, run["key"] in unconfirmed) for run in stored.open)
    records = [*stored.history, *stored.older_failures, *open_runs]
    return sorted(records, key=_position, reverse=True)


def _find_unconfirmed(stored: StoredJob) -> set[str]:
    return {str(slot) for slot in stored.state.pending} if stored.state else set()


def describe_run(known: KnownJob, record: RunRecord, namespace: str, now: int) -> RunReport:
    zone = known.zone
    ticket = Ticket.from_key(namespace, known.name, record["key"], zone)
    slots, started, duration = record.get("slots", 1), record.get("started"), record.get("duration")
    has_attempt = started is not None and record["outcome"] != Outcome.SENT
    if duration is None and started and has_attempt:
        duration = record.get("ended", now) - started
    delay = None if started is None or record.get("is_recalled") else started - ticket.slot
    attempts = [*record.get("attempts", ()), *([record] if has_attempt else ())]
    return {
        "job": known.name,
        "key": record["key"],
        "slot": to_iso(ticket.slot, zone),
        "last_slot": to_iso(record.get("last", ticket.slot), zone),
        "slots": slots,
        "id": None if slots > 1 else ticket.id,
        **_describe_attempt(record, zone),
        "host": host_of(record),
        "cause": ticket.cause,
        "sent_at": to_iso_if_any(record.get("sent"), zone),
        "delay": None if delay is None else delay / SECOND,
        "duration": None if duration is None else duration / SECOND,
        "retries": max(record.get("retries", 0), record.get("attempted", 0)),
        "attempts": [_describe_attempt(attempt, zone) for attempt in attempts],
        "by": record.get("by"),
        "verdict": record.get("verdict"),
        "holder": record.get("holder"),
    }


def describe_sent(tickets: Sequence[Ticket]) -> SentRun:
    """The run of one slot, or with `each_host` its runs."""
    first = tickets[0]
    run_id = first.id if len(tickets) == 1 else None
    sent: SentRun = {"job": first.job, "slot": to_iso(first.slot, first.zone), "id": run_id}
    if first.host:
        sent["hosts"] = [ticket.host for ticket in tickets]
    return sent


def host_of(record: RunRecord) -> str | None:
    """The host that the run is for, or else the one that it was started on."""
    return host_of_key(record["key"]) or record.get("host")


def _describe_attempt(record: AttemptRecord, zone: str) -> AttemptReport:
    return {
        "outcome": record["outcome"],
        "reason": record.get("reason"),
        "started_at": to_iso_if_any(record.get("started"), zone),
        "ended_at": to_iso_if_any(record.get("ended"), zone),
        "host": record.get("host"),
        "pid": record.get("pid"),
        "error": record.get("error"),
        "traceback": record.get("traceback"),
        "exit_code": record.get("exit_code"),
        "signal": record.get("signal"),
        "output": record.get("output"),
    }


def with_outcome(run: RunRecord, is_pending: bool = False) -> RunRecord:
    """An open run is shown as `running`, or as `sent` with the reason why it has not started."""
    state = run.get("state", RunState.SENT)
    reason = _REASONS_OF_STATES.get(state, Reason.UNCONFIRMED if is_pending else None)
    if state == RunState.RUNNING:
        return {**run, "outcome": Outcome.RUNNING.value, "reason": None}
    return {
        **run,
        "outcome": Outcome.SENT.value,
        "reason": run.get("reason") or (reason and reason.value),
    }


def _position(record: RunRecord) -> tuple[int, int, str]:
    """By time, and then by slot."""
    at = record.get("sent") or record.get("started") or record.get("ended", 0)
    return at, slot_of_key(record["key"]), record["key"]
