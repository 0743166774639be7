"""A shell job's output, also while its command runs."""

import time
from collections.abc import Iterator

from celery_crond.control.forecast import read_span
from celery_crond.control.inventory import Inventory
from celery_crond.control.runs import host_of
from celery_crond.errors import CrondError
from celery_crond.preflight.job_warning import name_some
from celery_crond.runs.outcomes import Outcome
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import host_of_key, slot_of_key
from celery_crond.settings import LONGEST_HISTORY
from celery_crond.store.reading import RunSnapshot, read_run
from celery_crond.store.records import RunRecord
from celery_crond.store.store import Store

_LOOK_INTERVAL = 0.25
_MOST_OPEN_RUNS = 1000
_LEFT_OUT = "\n[… output left out …]\n"


def read_output(inventory: Inventory, name: str, slot: object, host: str | None) -> str:
    keys = _find_runs(inventory, name, slot, host, may_be_waiting=False)
    outputs = {host: _read_output(inventory.store, name, key) for host, key in keys.items()}
    if len(outputs) == 1:
        return "".join(outputs.values())
    return "".join(f"[… {host} …]\n{text.rstrip()}\n" for host, text in sorted(outputs.items()))


def follow_output(inventory: Inventory, name: str, slot: object, host: str | None) -> Iterator[str]:
    """Not a generator itself, so that a wrong name raises at the call."""
    keys = _find_runs(inventory, name, slot, host, may_be_waiting=True)
    if len(keys) > 1:
        raise CrondError(f"{name!r} runs on {name_some(sorted(keys))}; pick one with --host")
    (key,) = keys.values()
    return _follow(inventory.store, name, key)


def _read_output(store: Store, job: str, key: str) -> str:
    snapshot = read_run(store, job, key)
    if snapshot.record is None or _is_running(snapshot.record):
        return snapshot.output
    return "".join(_ended_outputs(snapshot.record)[-1:])


def _find_runs(
    inventory: Inventory, name: str, slot: object, host: str | None, *, may_be_waiting: bool
) -> dict[str, str]:
    """The key of the run that is running, or else of the next to start, or else of the last.

    With `each_host`, that is one key for each host that has a run of the same slot, by host.
    """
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
        first, last = read_span(slot, known.zone, inventory.now())
        candidates = [run for run in candidates if first <= slot_of_key(run["key"]) <= last]
    keys = [run["key"] for run in candidates if not host or host_of(run) == host]
    if not keys:
        where = ("" if slot is None else " at that slot") + (f" on {host!r}" if host else "")
        raise CrondError(f"history has no run of {name!r}{where} that started")
    of_that_slot = [key for key in keys if slot_of_key(key) == slot_of_key(keys[0])]
    return {host_of_key(key): key for key in reversed(of_that_slot)}


def _follow(store: Store, job: str, key: str) -> Iterator[str]:
    """From the run's current or last attempt on, until the run has ended."""
    record = read_run(store, job, key).record
    current = max(_count_ended_attempts(record) - (not _is_running(record)), 0)
    for attempt, text in _follow_attempts(store, job, key, record, current):
        if attempt > current:
            yield f"\n[… attempt {attempt + 1} …]\n"
            current = attempt
        yield text


def _follow_attempts(
    store: Store, job: str, key: str, record: RunRecord | None, attempt: int
) -> Iterator[tuple[int, str]]:
    """Each piece of output from `attempt` on, with the number of its attempt. The first is 0."""
    while record is not None:
        # An attempt that showed nothing while it ran, as a short one does, has only its record.
        if (unseen := _count_ended_attempts(record) - attempt) > 0:
            for output in _ended_outputs(record)[-unseen:]:
                if output:
                    yield attempt, output
                attempt += 1
        if "outcome" in record:
            return
        if _is_running(record):
            has_shown_any = False
            for piece in _follow_live_output(store, job, key, record["token"]):
                yield attempt, piece
                has_shown_any = True
            attempt += has_shown_any
        else:
            time.sleep(_LOOK_INTERVAL)
        record = read_run(store, job, key).record


def _follow_live_output(store: Store, job: str, key: str, token: str) -> Iterator[str]:
    shown = 0
    while True:
        snapshot = read_run(store, job, key, token)
        if snapshot.output_size > shown:
            yield _take_news(snapshot, shown)
            shown = snapshot.output_size
        if not (
            snapshot.record and _is_running(snapshot.record) and snapshot.record["token"] == token
        ):
            return
        time.sleep(_LOOK_INTERVAL)


def _take_news(snapshot: RunSnapshot, shown: int) -> str:
    new = snapshot.output_size - shown
    return snapshot.output[-new:] if new <= len(snapshot.output) else _LEFT_OUT + snapshot.output


def _ended_outputs(record: RunRecord) -> list[str]:
    """Of the run's attempts that have ended, oldest first."""
    attempts = [*record.get("attempts", ()), *([record] if _has_own_attempt(record) else ())]
    return [attempt.get("output", "") for attempt in attempts]


def _has_own_attempt(record: RunRecord) -> bool:
    return "outcome" in record and "started" in record


def _count_ended_attempts(record: RunRecord | None) -> int:
    return 0 if record is None else record.get("attempted", 0) + _has_own_attempt(record)


def _is_running(run: RunRecord | None) -> bool:
    return run is not None and run.get("state") == RunState.RUNNING


def _has_run_its_command(record: RunRecord) -> bool:
    return "attempts" in record or ("started" in record and record["outcome"] != Outcome.SKIPPED)
