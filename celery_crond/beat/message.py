"""The arguments and options with which a run is sent."""

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from numbers import Real
from typing import Any, NamedTuple

from celery.beat import BeatLazyFunc

from celery_crond.broker.host_queues import name_host_queue, route_to_host_queue
from celery_crond.preflight.routes import find_queue_of_hosts, has_lazy_argument
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.store.beat_session import MessageTimes
from celery_crond.store.claims import EachHost
from celery_crond.store.line import Parking
from celery_crond.util.signing import sign_for_run
from celery_crond.util.text import printable
from celery_crond.util.times import SECOND, assume_utc, to_iso, to_ms
from celery_crond.worker.marks import on_busy_of

# django-celery-beat sets it, and django-celery-results stores it.
NAME_HEADER = "periodic_task_name"


class OutgoingRun(NamedTuple):
    job: Job
    ticket: Ticket
    # When the run's first message would have expired, which holds for its later ones too.
    expires: int | None = None


def find_each_host(app: Any, job: Job) -> EachHost | None:
    """Raises what the app's router raises, and ConfigError if the job has no queue."""
    if not job.policy.each_host:
        return None
    return {"queue": find_queue_of_hosts(app, job), "delay": job.policy.delay}


def route_to_host(app: Any, run: OutgoingRun) -> dict[str, Any]:
    """Further options, for a run that is for one host."""
    name = name_host_queue(find_queue_of_hosts(app, run.job), run.ticket.host)
    return route_to_host_queue(app, name)


def find_parking(job: Job, task: Any) -> Parking:
    """For runs that wait their turn. `task` is None if this app does not have it."""
    has_times = any(job.options.get(name) is not None for name in ("countdown", "eta", "expires"))
    if has_times or getattr(task, "expires", None) is not None or has_lazy_argument(job):
        return Parking.NEVER  # A worker could not make one of these messages from another.
    # Only workers with this package can run these. An entry's own lock proves nothing of the kind.
    is_locked = job.action.lock if job.action else task and on_busy_of(task.run)
    return Parking.ALWAYS if is_locked else Parking.IF_LOCKED


def arguments(
    run: OutgoingRun, settings: Settings, clock: Callable[[], int]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    job, ticket, _ = run
    if job.carries_its_command:
        command = sign_for_run(settings.signing_key, job.entry, ticket.path, clock())
        return [], {"command": command}
    return evaluate_arguments(job)


def evaluate_arguments(job: Job) -> tuple[Sequence[Any], Mapping[str, Any]]:
    args = [_evaluate(value) for value in job.args]
    kwargs = {name: _evaluate(value) for name, value in job.kwargs.items()}
    return args, kwargs


def options(run: OutgoingRun, task: Any, now: int) -> tuple[dict[str, Any], MessageTimes]:
    """The options for `apply_async`, and when by the store's clock the run is due and expires."""
    job, ticket, _ = run
    headers = {**(job.options.get("headers") or {}), **ticket.to_headers()}
    headers["celery_beat_task"] = True
    headers.setdefault(NAME_HEADER, job.name)
    chosen = {"task_id": ticket.id, **job.options, "headers": headers}
    if job.action:
        chosen["shadow"] = name_in_monitors(job)
    if job.carries_its_command:
        chosen["kwargsrepr"] = "{...}"  # A command can hold a secret.
    times: MessageTimes = {}
    expires = job.options.get("expires", getattr(task, "expires", None))
    if run.expires is not None:
        expires = chosen["expires"] = max(run.expires - now, 1) / SECOND
    if ticket.sent_at is not None:
        # The run has waited already.
        chosen = {name: value for name, value in chosen.items() if name not in ("countdown", "eta")}
    if (due := chosen.get("countdown") or chosen.get("eta")) is not None:
        times["due"] = _instant(due, now)
    if expires is not None:
        times["expires"] = _instant(expires, now)
    if times and abs(time.time() * SECOND - now) > SECOND:
        # Celery would count both from this beat's wrong clock.
        if "due" in times:
            headers["eta"] = to_iso(times["due"])
        if "expires" in times:
            headers["expires"] = to_iso(times["expires"])
            chosen["expires"] = max(times["expires"] - now, 0) / SECOND
    return chosen, times


def name_in_monitors(job: Job) -> str:
    """Flower and Celery's log would otherwise show every shell job as one and the same task."""
    return job.options.get("shadow") or printable(job.name)


def _instant(value: Any, now: int) -> int:
    if isinstance(value, Real):
        return now + round(float(value) * SECOND)
    instant = datetime.fromisoformat(value) if isinstance(value, str) else value
    return to_ms(assume_utc(instant))


def _evaluate(argument: Any) -> Any:
    return argument() if isinstance(argument, BeatLazyFunc) else argument
