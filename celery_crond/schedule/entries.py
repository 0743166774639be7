"""Checks one schedule entry and makes it a job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, get_args

from celery_crond.errors import ConfigError
from celery_crond.schedule.actions import Call, Command, read_call, read_command
from celery_crond.schedule.alert_keys import read_notify, read_ping
from celery_crond.schedule.entry_rules import read_entry_rules
from celery_crond.schedule.exclusions import read_exclusions
from celery_crond.schedule.job import CALL_TASK, DEFAULT_CATCH_UP_LIMIT, SHELL_TASK, Job, Policy
from celery_crond.schedule.labels import read_description, read_name, read_tags
from celery_crond.schedule.options import KNOWN_OPTIONS
from celery_crond.schedule.read_schedule import find_own_zone, read_schedule
from celery_crond.schedule.rule_text import is_rule, parse_rule_start
from celery_crond.schedule.spec import CatchUp, JobSpec, ShellOptions
from celery_crond.schedule.timing import Timing, TimingKind
from celery_crond.util.fingerprint import digest
from celery_crond.util.suggest import suggest
from celery_crond.util.times import (
    NEVER,
    SECOND,
    assume_utc,
    name_zone,
    parse_duration,
    parse_instant,
    to_modern_ms,
)

MOST_CAUGHT_UP = 100_000

_KEYS = frozenset(JobSpec.__annotations__)
_TARGETS = ("task", "shell", "call")
_COMMAND_KEYS = frozenset(ShellOptions.__annotations__) - {"lock", "timeout"}
_FORBIDDEN = {
    "task": _COMMAND_KEYS,
    "call": _COMMAND_KEYS,
    "shell": frozenset({"args", "kwargs"}),
}
# `add_periodic_task` files its extra keywords under `options`.
_SCHEDULING_KEYS = frozenset(
    {
        "timezone",
        "catch_up",
        "catch_up_window",
        "catch_up_limit",
        "jitter",
        "start",
        "end",
        "exclude",
    }
)
# Not `timeout`, which among the options is Celery's limit for the publish.
_MOVED_KEYS = _SCHEDULING_KEYS | {
    "lock",
    "retries",
    "retry_delay",
    "enabled",
    "each_host",
    "description",
    "tags",
    "notify",
    "ping",
}
_NOTHING: Mapping[str, Any] = {}
_CATCH_UPS = get_args(CatchUp)
# Most jobs have one of a few policies, and need no copy of their own.
_shared_policy = lru_cache(maxsize=1024)(Policy)


@dataclass(frozen=True, slots=True)
class Defaults:
    """What the app decides for an entry that is silent."""

    zone: str | None = "UTC"
    cron_deadline: int | None = None
    # Raises ConfigError if no run of the job could succeed.
    check_message: Callable[[Job], None] = lambda job: None
    # If there are none, as on a developer's machine, an entry may name any.
    channels: frozenset[str] = frozenset()


def read_entry(name: object, entry: object, defaults: Defaults) -> Job:
    name = read_name(name, "a job's name")
    if not isinstance(entry, Mapping):
        raise ConfigError(f"an entry is a mapping, not a {type(entry).__name__}")
    target = _check_keys(entry)
    args: Sequence[Any] = _part(entry, "args", (list, tuple), ())
    kwargs = _part(entry, "kwargs", (Mapping,), _NOTHING)
    options = _part(entry, "options", (Mapping,), _NOTHING)
    if moved := _MOVED_KEYS.intersection(options):
        entry = {**{key: options[key] for key in moved}, **entry}
        options = {key: value for key, value in options.items() if key not in moved}

    action: Command | Call | None = None
    task = entry.get("task")
    if target == "shell":
        task, action = SHELL_TASK, read_command(entry)
    elif target == "call":
        task, action, args, kwargs = CALL_TASK, read_call(entry, args, kwargs), (), _NOTHING
    elif callable(task) and (task_name := getattr(task, "name", None)):
        raise ConfigError(f"task must be the task's name, {task_name!r}, not the task itself")
    elif not isinstance(task, str) or not task.strip():
        raise ConfigError("task must be the name of a task, and not empty")

    timing, zone = _read_timing(name, entry, defaults.zone)
    if timing.kind == TimingKind.REBOOT and target != "shell":
        raise ConfigError("@reboot is for shell jobs")
    if timing.kind == TimingKind.REBOOT and entry.get("retries"):
        raise ConfigError("an @reboot job takes no retries, as no message can reach just its host")
    if timing.kind == TimingKind.REBOOT and entry.get("exclude"):
        raise ConfigError("an @reboot job takes no exclude, as no calendar sets its runs")
    last_run_at = entry.get("last_run_at")
    job = Job(
        name=name,
        timing=timing if _read_flag(entry, "enabled", default=True) else timing.disabled(),
        zone=zone,
        policy=_read_policy(name, entry, timing, zone, defaults),
        task=str(task),
        args=args,
        kwargs=kwargs,
        options=options,
        action=action,
        entry=entry,
        last_run_at=None if last_run_at is None else _last_run(last_run_at),
        rules=read_entry_rules(entry, action, options),
        description=read_description(entry),
        tags=read_tags(entry),
        notify=read_notify(entry, defaults.channels),
        ping=read_ping(entry),
    )
    defaults.check_message(job)
    return job


def _check_keys(entry: Mapping[str, Any]) -> str:
    """Returns which of `task`, `shell` and `call` the entry has."""
    if not _KEYS.issuperset(entry):
        unknown = (f"unknown key {key!r}{_hint(key)}" for key in entry if key not in _KEYS)
        raise ConfigError("; ".join(unknown))
    targets = [key for key in _TARGETS if entry.get(key) is not None]
    if len(targets) != 1:
        found = " and ".join(targets) or "none"
        raise ConfigError(f"an entry needs exactly one of task, shell and call; it has {found}")
    if misplaced := sorted(_FORBIDDEN[targets[0]].intersection(entry)):
        raise ConfigError(f"a {targets[0]} entry takes no {' or '.join(misplaced)}")
    schedule = entry.get("schedule")
    if schedule is None or (isinstance(schedule, str) and not schedule.strip()):
        raise ConfigError("schedule is missing or empty")
    return targets[0]


def _hint(key: object) -> str:
    return " (it belongs in options)" if key in KNOWN_OPTIONS else suggest(key, _KEYS)


def _part(entry: Mapping[str, Any], key: str, types: tuple[type, ...], empty: Any) -> Any:
    value = entry.get(key)
    if not value:
        return empty
    if isinstance(value, types):
        return value
    if key == "args" and isinstance(value, str | bytes) and len(value) > 1:
        raise ConfigError("args must be a list: text would be sent as one argument for each letter")
    if key == "args" and hasattr(value, "__iter__"):
        return list(value)  # As stock beat does.
    raise ConfigError(f"{key} must be a {'list' if key == 'args' else 'dict'}")


def _read_timing(name: str, entry: Mapping[str, Any], app_zone: str | None) -> tuple[Timing, str]:
    schedule, given_zone = entry["schedule"], entry.get("timezone")
    entry_zone = None if given_zone is None else name_zone(given_zone)
    zone = find_own_zone(schedule) or entry_zone or app_zone
    start, end = entry.get("start"), entry.get("end")
    if start is not None:
        has_rule = isinstance(schedule, str) and is_rule(schedule)
        start = (parse_rule_start if has_rule else parse_instant)(start, "start", zone)
    if end is not None:
        end = parse_instant(end, "end", zone, is_end=True)
    timing = read_schedule(schedule, name, zone, start, end, bool(entry.get("relative")))
    if timing.kind == TimingKind.RRULE and entry_zone not in (None, timing.zone):
        raise ConfigError(
            f"the rule's DTSTART is in {timing.zone}, and timezone is {entry_zone}; give one"
        )
    if timing.kind == TimingKind.IS_DUE:
        keys = sorted(_SCHEDULING_KEYS.intersection(entry) - {"start", "end"})
        if keys:
            raise ConfigError(
                f"a {type(timing.source).__name__} schedule is asked through its own is_due, "
                f"so it takes no {' or '.join(keys)}"
            )
    if timing.start is not None and timing.end is not None:
        if timing.start > timing.end:
            raise ConfigError("start is after end")
        if timing.kind != TimingKind.IS_DUE and timing.slots(0).after(timing.start - 1) == NEVER:
            raise ConfigError("that date never comes between start and end")
    return timing, timing.zone or zone or "UTC"


def _read_flag(entry: Mapping[str, Any], key: str, *, default: bool) -> bool:
    value = entry.get(key, default)
    if value not in (True, False):
        raise ConfigError(f"{key} must be True or False, not {value!r:.80}")
    return bool(value)


def _last_run(value: object) -> int:
    if isinstance(value, str):
        return parse_instant(value, "last_run_at", "UTC")
    if not isinstance(value, datetime):
        raise ConfigError(f"last_run_at must be a datetime, not a {type(value).__name__}")
    return to_modern_ms(assume_utc(value), "last_run_at")


def _read_policy(
    name: str, entry: Mapping[str, Any], timing: Timing, zone: str, defaults: Defaults
) -> Policy:
    catch_up = entry.get("catch_up", "latest")
    catch_up = catch_up.strip().lower() if isinstance(catch_up, str) else catch_up
    if catch_up not in _CATCH_UPS:
        raise ConfigError(f"catch_up must be 'latest', 'all' or 'none', not {catch_up!r:.80}")
    window = defaults.cron_deadline if timing.is_cron else None
    if "catch_up_window" in entry:
        given = entry["catch_up_window"]
        window = None if given is None else parse_duration(given, "catch_up_window", least=SECOND)
    limit = entry.get("catch_up_limit", DEFAULT_CATCH_UP_LIMIT)
    if type(limit) is not int or not 1 <= limit <= MOST_CAUGHT_UP:
        raise ConfigError(f"catch_up_limit must be a whole number from 1 to {MOST_CAUGHT_UP}")
    jitter = entry.get("jitter")
    span = 0 if jitter is None else parse_duration(jitter, "jitter")
    delay = int(digest(name), 16) % span if span else 0
    exclusions = read_exclusions(entry.get("exclude"), zone)
    each_host = _read_flag(entry, "each_host", default=False)
    return _shared_policy(catch_up, window, limit, delay, exclusions, each_host)
