"""Reads the keys of an entry that a run's message carries to its worker."""

from collections.abc import Mapping
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.runs.rules import DEFAULT_RETRY_DELAY, NO_RULES, RunRules
from celery_crond.schedule.actions import Call, Command, read_lock, read_timeout
from celery_crond.util.fingerprint import approximate_digest
from celery_crond.util.times import parse_duration

MOST_RETRIES = 1000

_KEYS = frozenset({"retries", "retry_delay", "lock", "timeout", "ping"})


def read_entry_rules(
    entry: Mapping[str, Any], action: Command | Call | None, options: Mapping[str, Any]
) -> RunRules:
    headers = options.get("headers")
    if action is None and not headers and _KEYS.isdisjoint(entry):
        return NO_RULES
    retries, delay = entry.get("retries", 0), entry.get("retry_delay")
    if type(retries) is not int or not 0 <= retries <= MOST_RETRIES:
        raise ConfigError(f"retries must be a whole number from 0 to {MOST_RETRIES}")
    rules = RunRules(
        retries=retries,
        retry_delay=DEFAULT_RETRY_DELAY if delay is None else parse_duration(delay, "retry_delay"),
        headers_digest=approximate_digest(headers) if headers else "",
        is_pinged=bool(entry.get("ping")),
    )
    if action is not None:
        return rules._replace(on_busy=action.lock.on_busy if action.lock else None)
    rules = rules._replace(timeout=read_timeout(entry))
    if (lock := read_lock(entry, default=False)) is None:
        return rules
    if lock.locker is not None:
        raise ConfigError(
            "a task entry's lock can't have a locker, as no message can carry one; "
            "set crond_locker, or decorate the task with @locked(locker=...)"
        )
    return rules._replace(
        on_busy=lock.on_busy,
        is_task_locked=True,
        lock_name=lock.name,
        lease=lock.lease,
        auto_release=lock.auto_release,
    )
