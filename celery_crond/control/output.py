"""A shell job's output, also while its command runs."""

import time
from collections.abc import Iterator

from celery_crond.control.forecast import read_time
from celery_crond.control.inventory import Inventory
from celery_crond.errors import CrondError
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import slot_of_key
from celery_crond.settings import LONGEST_HISTORY
from celery_crond.store.reading import RunSnapshot, read_run
from celery_crond.store.records import RunRecord
from celery_crond.store.store import Store

_LOOK_INTERVAL = 0.25
_MOST_OPEN_RUNS = 1000
_LEFT_OUT = "\n[… output left out …]\n"


def read_output(inventory: Inventory, name: str, slot: object) -> str:
    key = _find_run(inventory, name, slot, may_be_waiting=False)
    snapshot = read_run(inventory.store, name, key)
    record = snapshot.record
    return snapshot.output if _is_running(record) else _recorded_output(record)


def follow_output(inventory: Inventory, name: str, slot: object) -> Iterator[str]:
    """Not a generator itself, so that a wrong name raises at the call."""
    return _follow(inventory.store, name, _find_run(inventory, name, slot, may_be_waiting=True))


def _find_run(inventory: Inventory, name: str, slot: object, *, may_be_waiting: bool) -> str:
    """The key of the run that is running, or else of the next to start, or else of the last."""
    known = inventory.find(name, LONGEST_HISTORY, open_runs=_MOST_OPEN_RUNS)
    if known.job and known.job.kind != "shell":
        raise CrondError(
            f"{name!r} is a {known.job.kind} job, so its output is in its worker's log"
        )
    stored = known.stored
    waiting = [run for run in reversed(stored.open) if may_be_waiting or run.get("attempts")]
    ended = (run for run in (*stored.history, *stored.older_failures) if _has_run_its_command(run))
    candidates = [*filter(_is_running, stored.open), *waiting, *ended]
    if slot is not None:
        wanted = read_time(slot, "the slot", known.zone, inventory.now())
        candidates = [run for run in candidates if slot_of_key(run["key"]) == wanted]
    if not candidates:
        raise CrondError(
            f"history has no run of {name!r}{'' if slot is None else ' at that slot'} that started"
        )
    return candidates[0]["key"]


def _follow(store: Store, job: str, key: str) -> Iterator[str]:
    """Through each of the run's attempts, until it has ended."""
    token, shown, followed = None, 0, 0
    while True:
        snapshot = read_run(store, job, key, token)
        record = snapshot.record
        if token is None and record and _is_running(record):
            token, shown = record["token"], 0
        if token and snapshot.output_size > shown:
            yield _take_news(snapshot, shown)
            shown = snapshot.output_size
        if token and not (record and _is_running(record) and record["token"] == token):
            # It has ended. A short command shows nothing while it runs.
            if not shown and (output := _recorded_output(record)):
                yield output
            token, followed = None, _count_attempts(record)
        if record is None or "outcome" in record:
            if _count_attempts(record) > followed and (output := _recorded_output(record)):
                yield output
            return
        time.sleep(_LOOK_INTERVAL)


def _take_news(snapshot: RunSnapshot, shown: int) -> str:
    new = snapshot.output_size - shown
    return snapshot.output[-new:] if new <= len(snapshot.output) else _LEFT_OUT + snapshot.output


def _recorded_output(record: RunRecord | None) -> str:
    """Of its last attempt that has ended."""
    if record is None:
        return ""
    attempts = record.get("attempts")
    is_own = "outcome" in record and "started" in record
    return (record if is_own or not attempts else attempts[-1]).get("output", "")


def _count_attempts(record: RunRecord | None) -> int:
    """Those that have ended."""
    return 0 if record is None else record.get("attempted", 0) + ("outcome" in record)


def _is_running(run: RunRecord | None) -> bool:
    return run is not None and run.get("state") == RunState.RUNNING


def _has_run_its_command(record: RunRecord) -> bool:
    return "attempts" in record or ("started" in record and record["outcome"] != "skipped")
