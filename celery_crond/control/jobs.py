"""Jobs as an operator sees them."""

import shlex
from contextlib import suppress
from typing import Any

from celery_crond.control.inventory import Inventory, KnownJob
from celery_crond.control.locks import list_locks
from celery_crond.control.runs import describe_run, newest_first
from celery_crond.control.timing_text import describe_timing
from celery_crond.runs.ticket import run_id
from celery_crond.schedule.actions import Command
from celery_crond.schedule.job import Job
from celery_crond.schedule.timing import TimingKind, read_timing
from celery_crond.store.reading import read_overview
from celery_crond.util.fingerprint import qualified_name
from celery_crond.util.text import redact
from celery_crond.util.times import MINUTE, NEVER, SECOND, to_iso

RECENT = 10
OVERDUE = MINUTE


def list_jobs(inventory: Inventory, overdue_after: int = OVERDUE) -> list[dict[str, Any]]:
    now = read_overview(inventory.store).now
    found = inventory.read(inventory.names(), RECENT, brief=True)
    return [_summarise(known, now, overdue_after) for known in found]


def show_job(inventory: Inventory, name: str) -> dict[str, Any]:
    known, store = inventory.find(name, inventory.settings.history_limit), inventory.store
    now, stored = read_overview(store).now, known.stored
    # A task's lock is named by its arguments, so it is found by the run that holds it.
    ids = {run_id(store.namespace, name, entry["key"]) for entry in (*stored.open, *stored.history)}
    lock = known.job and known.job.action and known.job.action.lock
    locks = [
        held
        for held in list_locks(inventory)
        if (held["holder"] or {}).get("task_id") in ids
        or held["name"] in (known.job and known.job.task, lock and (lock.name or name))
    ]
    edit = stored.edit and {
        "at": to_iso(stored.edit["at"], known.zone),
        **{end: describe_timing(read_timing(stored.edit[end]))[0] for end in ("old", "new")},
    }
    return {
        **_summarise(known, now, OVERDUE),
        "definition": _define(known.job) if known.job else None,
        "checkpoint": stored.state and to_iso(stored.state.checkpoint, known.zone),
        "last_edit": edit or None,
        "lock": locks[0] if locks else None,
        "runs": [
            describe_run(known, e, store.namespace, now) for e in newest_first(stored, RECENT)
        ],
    }


def _summarise(known: KnownJob, now: int, overdue_after: int) -> dict[str, Any]:
    stored, timing, zone = known.stored, known.timing, known.zone
    written, words = describe_timing(timing) if timing else (None, None)
    pause = stored.pause if stored.pause and stored.pause.resumed is None else None
    upcoming, succeeded_at = _next_slot(known, now), stored.stats.get("succeeded_at")
    is_overdue = not pause and _waited(known, now) > overdue_after
    states = {
        "paused": pause,
        "broken": known.problem and not stored.state,
        "undeclared": known.source == "store" and not stored.is_declared,
        "running": any(run.get("state") == "running" for run in stored.open),
        "overdue": is_overdue,
        "new": stored.state is None,
        "done": upcoming == NEVER and timing and timing.kind != TimingKind.REBOOT,
        "scheduled": True,
    }
    state = next(name for name, applies in states.items() if applies)
    return {
        "name": known.name,
        "kind": known.job and known.job.kind,
        "source": known.source,
        "schedule": written,
        "description": words,
        "timezone": zone,
        "next": None if upcoming in (None, NEVER) or pause else to_iso(upcoming, zone),
        "state": state,
        "overdue": is_overdue and state != "undeclared",
        "pause": pause and {"since": to_iso(pause.since, zone), "note": pause.note, "by": pause.by},
        "problem": known.problem,
        "recent": [entry["outcome"] for entry in reversed(newest_first(stored, RECENT))],
        "counts": dict(stored.stats.get("counts") or {}),
        "open_runs": stored.open_count,
        "skipped_in_a_row": stored.stats.get("busy_streak", 0),
        "last_success": succeeded_at and to_iso(succeeded_at, zone),
    }


def _next_slot(known: KnownJob, now: int) -> int | None:
    state, timing = known.stored.state, known.timing
    if timing is None or timing.kind == TimingKind.IS_DUE:
        return None
    is_current = state is not None and state.timing == timing.text
    if state and is_current and known.stored.pause is None:
        return state.next
    with suppress(Exception):  # A custom trigger may raise anything.
        return timing.slots(state.anchor if state and is_current else now).after(now)
    return None


def _waited(known: KnownJob, now: int) -> int:
    """How long the job's longest-waiting slot has waited, for a beat or for a worker."""
    stored, delay = known.stored, known.job.policy.delay if known.job else 0
    waits = [now - run.get("due", run["sent"]) for run in stored.open if run.get("state") == "sent"]
    if stored.state and not stored.state.timing.startswith(TimingKind.IS_DUE):
        resumed = (stored.pause and stored.pause.resumed) or 0
        waits.append(now - max(min((stored.state.next, *stored.state.pending)) + delay, resumed))
    return max(waits, default=0)


def _define(job: Job) -> dict[str, Any]:
    """The values of arguments, of the environment and of the input are left out or masked."""
    action, policy = job.action, job.policy
    found: dict[str, Any] = {}
    if action is None:
        found["task"] = job.task
        call = [*map(repr, job.args), *(f"{name}={value!r}" for name, value in job.kwargs.items())]
        found["arguments"] = redact(", ".join(call))[:500] or None
    elif isinstance(action, Command):
        is_text = len(action.argv) == 3 and action.argv[1] == "-c"
        found["shell"] = redact(action.argv[2] if is_text else shlex.join(action.argv))
        found |= {"user": action.user, "cwd": action.cwd, "output": action.output}
        found["env"] = sorted(action.env) or None
    else:
        target = action.target
        found["call"] = target if isinstance(target, str) else qualified_name(target)
    if action is not None:
        found["timeout"] = action.timeout and action.timeout / SECOND
        found["lock"] = action.lock is not None
    queue = job.options.get("queue")
    found["queue"] = getattr(queue, "name", queue)
    found["catch_up"] = policy.catch_up
    found["catch_up_window"] = policy.window and policy.window / SECOND
    found["catch_up_limit"] = policy.limit if policy.catch_up == "all" else None
    found["jitter_delay"] = policy.delay / SECOND or None
    return {name: value for name, value in found.items() if value is not None}
