"""Writes and reads the entries of jobs that are added at run time."""

import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from kombu.utils import json as tagged_json

from celery_crond.errors import ConfigError, CrondError
from celery_crond.schedule.crontab.time_fields import NO_SLOT
from celery_crond.schedule.entries import read_entry
from celery_crond.schedule.job import Job
from celery_crond.schedule.read_schedule import make_crontab, make_solar
from celery_crond.schedule.timing import TimingKind
from celery_crond.settings import Settings
from celery_crond.sources.configuration import entry_defaults
from celery_crond.sources.message_check import PLAIN_TYPES
from celery_crond.store.records import read_spec
from celery_crond.util.signing import STORED_JOB, sign, to_plain, verify
from celery_crond.util.text import describe_error
from celery_crond.util.times import to_datetime

_MESSAGE_PARTS = ("args", "kwargs", "options")
LARGEST_ENTRY = 256 * 1024
DEEPEST_ENTRY = 100

_encode = json.JSONEncoder(separators=(",", ":"), default=to_plain).encode


def refuse_deep_nesting(entry: object) -> None:
    """Comes before all else, as most ways to read a value recurse."""
    level = [entry]
    for _ in range(DEEPEST_ENTRY + 1):
        # By id, so that a container that is used many times over is opened once.
        others = (item for item in level if type(item) not in PLAIN_TYPES)
        containers = {id(item): item for item in others if isinstance(item, list | tuple | Mapping)}
        if not containers:
            return
        level = []
        for container in containers.values():
            level += container.values() if isinstance(container, Mapping) else container
    raise ConfigError(f"the entry is nested more than {DEEPEST_ENTRY} levels deep")


def write_entry(job: Job, namespace: str, key: bytes | None) -> str:
    """Plain JSON that gives the same job on every beat, whatever that beat's own defaults."""
    entry, timing = job.entry, job.timing
    if job.kind == "call":
        raise ConfigError("a job that is added at run time is a task or a shell job, not a call")
    if job.ping:
        # Or whoever may add a job could have the beats call any address.
        raise ConfigError("ping is only for jobs in the configuration and in crontabs")
    if timing.kind in (TimingKind.IS_DUE, TimingKind.TRIGGER, TimingKind.REBOOT):
        raise ConfigError(
            "a job that is added at run time takes cron text, an interval, a rule, a time, or a "
            "plain crontab or solar as its schedule"
        )
    plain = {name: value for name, value in entry.items() if name not in _MESSAGE_PARTS}
    plain |= {"schedule": _write_schedule(job), "timezone": job.zone}
    if timing.kind == TimingKind.RELATIVE:
        plain["relative"] = True
    for name, instant in (("start", timing.start), ("end", timing.end)):
        plain[name] = None if instant is None else to_datetime(instant)
    plain.pop("exclude", None)
    if job.policy.exclusions:
        plain["exclude"] = job.policy.exclusions.written
    # Otherwise it would make an entry look changed after each run.
    if not job.runs_however_late:
        plain.pop("last_run_at", None)
    stored = {name: value for name, value in plain.items() if value is not None or name in entry}
    try:
        if parts := {name: entry[name] for name in _MESSAGE_PARTS if entry.get(name)}:
            # As in a JSON message, so that a datetime or a Decimal arrives as one.
            stored |= json.loads(tagged_json.dumps(parts))
        # In one order, so that the same entry is always the same text.
        stored = dict(sorted(stored.items()))
        text = _encode(stored)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"it can't be written as JSON: {error}") from None
    if len(text) > LARGEST_ENTRY:
        raise ConfigError(f"the entry is larger than {LARGEST_ENTRY // 1024} KB as JSON")
    if job.kind == "shell":
        content = {"namespace": namespace, "job": job.name, "entry": stored}
        return _encode(sign(key, STORED_JOB, content))
    return text


class AddedJobReader:
    def __init__(self, settings: Settings, namespace: str) -> None:
        self._namespace = namespace
        self._key = settings.signing_key
        # What was stored stays a job, so that each of its runs that fails has a record.
        self._defaults = replace(
            entry_defaults(settings.app), check_message=lambda job: None, channels=frozenset()
        )

    def read(self, name: str, spec: str) -> tuple[Job, int]:
        """The job, and since when it has had its timing. Raises a CrondError if it is broken."""
        try:
            since, stored = read_spec(spec)
            entry = self._unwrap(name, stored)
            job = read_entry(name, revive_entry(entry), self._defaults)
        except CrondError:
            raise
        except RecursionError:
            raise ConfigError("the stored entry is nested too deeply") from None
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            raise ConfigError(f"the stored entry is damaged: {describe_error(error)}") from None
        job.entry, job.is_added = entry, True
        return job, since

    def _unwrap(self, name: str, stored: Any) -> Any:
        if not isinstance(stored, dict):
            raise ConfigError("the stored entry is damaged")
        if "signed" in stored:
            content = verify(self._key, STORED_JOB, stored)
            if (content["namespace"], content["job"]) != (self._namespace, name):
                raise ConfigError("the stored command was signed for another job")
            return content["entry"]
        if stored.get("shell") is not None or stored.get("call") is not None:
            raise ConfigError("the stored command is not signed")
        return stored


def revive_entry(stored: Mapping[str, Any]) -> dict[str, Any]:
    entry = dict(stored)
    for name in _MESSAGE_PARTS:
        if name in entry:
            entry[name] = _untag(entry[name])
    if isinstance(schedule := entry.get("schedule"), dict):
        if "at" in schedule:
            entry["schedule"] = to_datetime(schedule["at"])
        elif "solar" in schedule:
            entry["schedule"] = make_solar(*schedule["solar"].split())
        else:
            entry["schedule"] = make_crontab(*schedule["crontab"].split())
    return entry


def _write_schedule(job: Job) -> object:
    kind, rule = job.timing.kind, job.timing.rule
    if kind == TimingKind.ONCE:
        return {"at": int(rule)}
    if kind == TimingKind.CELERY_CRONTAB:
        return {"crontab": rule}
    if kind == TimingKind.SOLAR:
        return {"solar": rule}
    if kind == TimingKind.NO_SLOT:
        return NO_SLOT
    if kind == TimingKind.RRULE:
        return f"RRULE:{rule}"
    return rule if kind == TimingKind.CRON else timedelta(milliseconds=int(rule))


def _untag(value: Any) -> Any:
    if isinstance(value, list):
        return [_untag(item) for item in value]
    if isinstance(value, dict):
        return tagged_json.object_hook({name: _untag(item) for name, item in value.items()})
    return value
