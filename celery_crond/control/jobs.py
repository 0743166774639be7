"""Jobs as an operator sees them."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from celery_crond.alerts.holdup import OVERDUE, find_holdup
from celery_crond.control.actions import list_actions
from celery_crond.control.crontabs import find_disputed_lines, index_by_job
from celery_crond.control.inventory import Inventory
from celery_crond.control.locks import find_locks_of
from celery_crond.control.reports import (
    HourReport,
    JobDefinition,
    JobDetails,
    JobStatus,
    JobSummary,
    PauseReport,
    TimingEditReport,
    VersionReport,
)
from celery_crond.control.runs import describe_run, newest_first
from celery_crond.control.timing_text import describe_timing
from celery_crond.runs.outcomes import FAILURES, Outcome
from celery_crond.schedule.actions import Call, Command
from celery_crond.schedule.job import Job
from celery_crond.schedule.timing import TimingKind, read_timing
from celery_crond.sources.known_jobs import KnownJob
from celery_crond.store.reading import StoredJob
from celery_crond.store.records import TimingEdit, read_hourly_counts
from celery_crond.util.fingerprint import qualified_name
from celery_crond.util.text import redact
from celery_crond.util.times import DAY, HOUR, NEVER, SECOND, to_iso, to_iso_if_any

RECENT = 10
# The states in which no run is expected.
AT_REST = ("paused", "undeclared", "disabled", "standby", "replaced")
_COUNTED = 7 * DAY
_WITHOUT_SLOTS = (TimingKind.REBOOT, TimingKind.NO_SLOT)


def show_job(inventory: Inventory, name: str) -> JobDetails:
    known, store = inventory.find(name, inventory.settings.history_limit), inventory.store
    now, stored = inventory.now(), known.stored
    records = newest_first(stored)[:RECENT]
    versions = index_by_job(find_disputed_lines(inventory)).get(name, [])
    job = known.job
    return {
        **summarise(known, now, OVERDUE, versions),
        "definition": _define(known.job) if known.job else None,
        "checkpoint": to_iso(stored.state.checkpoint, known.zone) if stored.state else None,
        "last_edit": _describe_edit(stored.edit, known.zone) if stored.edit else None,
        "actions": list_actions(store, name, known.zone),
        "lock": next(iter(find_locks_of(inventory, known)), None),
        "hosts": list(inventory.find_hosts(job)) if job and job.policy.each_host else None,
        "runs": [describe_run(known, record, store.namespace, now) for record in records],
        "hours": _count_by_hour(known, now),
    }


def _count_by_hour(known: KnownJob, now: int) -> list[HourReport]:
    by_hour: dict[int, dict[str, int]] = {}
    for outcome, text in (known.stored.stats.get("hours") or {}).items():
        for hour, count in read_hourly_counts(text).items():
            if hour + HOUR > now - _COUNTED:
                by_hour.setdefault(hour, {})[outcome] = count
    return [{"hour": to_iso(hour, known.zone), "counts": by_hour[hour]} for hour in sorted(by_hour)]


def summarise(
    known: KnownJob, now: int, overdue_after: int, versions: Sequence[VersionReport] = ()
) -> JobSummary:
    job = known.job
    is_own_version_waiting = any(each["line"] and not each["in_force"] for each in versions)
    if is_own_version_waiting and known.stored.name_in_force == known.name:
        known = known._replace(job=None)  # So it goes by the stored timing, which is in force.
    stored, zone = known.stored, known.zone
    written = in_words = None
    if known.timing:
        written, in_words = describe_timing(known.timing, zone, known.policy.exclusions)
    pause: PauseReport | None = None
    if stored.pause and stored.is_paused:
        since = to_iso(stored.pause.since, zone)
        pause = {"since": since, "note": stored.pause.note, "by": stored.pause.by}
    next_slot = None if known.is_at_rest else _next_slot(known, now)
    is_overdue = not known.is_at_rest and find_holdup(known, now, overdue_after) is not None
    status: JobStatus = "paused" if pause else _find_status(known, next_slot, is_overdue)
    return {
        "name": known.name,
        "kind": job.kind if job else None,
        "command": _spell_command(job.action) if job else None,
        "source": known.source,
        "group": stored.group.name if stored.group and not stored.group.is_source else None,
        "about": job.description if job else None,
        "tags": list(job.tags) if job else [],
        "enabled": known.is_enabled,
        "schedule": written,
        "description": in_words,
        "timezone": zone,
        "next": None if next_slot == NEVER else to_iso_if_any(next_slot, zone),
        "state": status,
        "overdue": is_overdue,
        "pause": pause,
        "problem": known.problem,
        "recent": [record["outcome"] for record in reversed(newest_first(stored)[:RECENT])],
        "counts": dict(stored.stats.get("counts") or {}),
        "open_runs": stored.open_count,
        "skipped_in_a_row": stored.stats.get("busy_streak", 0),
        "last_success": to_iso_if_any(stored.stats.get("succeeded_at"), zone),
        "failing_since": to_iso_if_any(_find_start_of_failing(stored), zone),
        "versions": list(versions),
    }


def _find_start_of_failing(stored: StoredJob) -> int | None:
    if failing := stored.stats.get("failing"):
        return failing["since"]
    # Release 0.1.0 does not note it.
    for record in stored.history:
        if record["outcome"] == Outcome.SUCCEEDED:
            return None
        if record["outcome"] in FAILURES:
            return record.get("ended")
    return None


def _find_status(known: KnownJob, next_slot: int | None, is_overdue: bool) -> JobStatus:
    stored, timing = known.stored, known.timing
    if known.is_broken:
        return "broken"
    if known.is_undeclared:
        return "undeclared"
    if stored.running:
        return "running"
    if known.is_out_of_force:
        return "standby" if stored.is_declared else "replaced"
    if is_overdue:
        return "overdue"
    if not known.is_enabled:
        return "disabled"
    if stored.state is None:
        return "new"
    if next_slot == NEVER and timing and timing.kind not in _WITHOUT_SLOTS:
        return "done"
    return "scheduled"


def _describe_edit(edit: TimingEdit, zone: str) -> TimingEditReport:
    def name(text: str) -> str:
        timing = read_timing(text)
        return describe_timing(timing, zone)[0] if timing.is_enabled else "disabled"

    return {"at": to_iso(edit["at"], zone), "old": name(edit["old"]), "new": name(edit["new"])}


def _next_slot(known: KnownJob, now: int) -> int | None:
    state, timing, policy = known.stored.state, known.timing, known.policy
    if timing is None or timing.kind == TimingKind.IS_DUE or not timing.is_enabled:
        return None
    if known.is_broken:
        return None
    after, anchor = now, now
    if state and state.timing == timing.text:
        anchor = state.anchor
        if known.stored.pause is None:
            if policy.exclusions is None:
                return state.next
            after = state.checkpoint
    with suppress(Exception):  # A custom trigger may raise anything.
        return policy.without_excluded(timing.slots(anchor)).after(after)
    return None


def _spell_command(action: Command | Call | None) -> str | None:
    if not isinstance(action, Command):
        return None
    return redact(shlex.join(action.argv) if action.script is None else action.script)


def _define(job: Job) -> JobDefinition:
    """The values of arguments, of the environment and of the input are left out or masked."""
    action, policy, rules = job.action, job.policy, job.rules
    found: dict[str, object] = {}
    if action is None:
        found["task"] = job.task
        call = [*map(repr, job.args), *(f"{name}={value!r}" for name, value in job.kwargs.items())]
        found["arguments"] = redact(", ".join(call))[:500] or None
    elif isinstance(action, Command):
        found["shell"] = _spell_command(action)
        found["line"] = job.crontab_line and job.crontab_line.where
        found |= {"user": action.user, "cwd": action.cwd, "output": action.output}
        found["env"] = sorted(action.env) or None
        found["mail_to"] = action.mail_to and list(action.mail_to.recipients)
    else:
        target = action.target
        found["call"] = target if isinstance(target, str) else qualified_name(target)
    if action is not None:
        found["timeout"] = action.timeout and action.timeout / SECOND
        found["lock"] = action.lock is not None
    else:
        found["timeout"] = rules.timeout and rules.timeout / SECOND
        found["lock"] = rules.is_task_locked or None
    if rules.retries:
        found |= {"retries": rules.retries, "retry_delay": rules.retry_delay / SECOND}
    queue = job.options.get("queue")
    found["queue"] = getattr(queue, "name", queue)
    found["each_host"] = policy.each_host or None
    found["exclude"] = policy.exclusions and list(policy.exclusions.written)
    found["notify"] = None if job.notify is None else list(job.notify)
    found["ping"] = True if job.ping else None  # Whoever has its URL could fake a success.
    found["catch_up"] = policy.catch_up
    found["catch_up_window"] = policy.window and policy.window / SECOND
    found["catch_up_limit"] = policy.limit if policy.catch_up == "all" else None
    found["jitter_delay"] = policy.delay / SECOND or None
    return cast(JobDefinition, {name: value for name, value in found.items() if value is not None})
