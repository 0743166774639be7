"""Finds RedBeat's Redis, and reads its entries. RedBeat itself need not be installed."""

import json
from datetime import UTC, datetime, timedelta, timezone
from typing import Any
from urllib.parse import quote

from celery import schedules

from celery_crond.errors import ConfigError
from celery_crond.schedule.rule_text import FREQUENCIES, WEEKDAYS
from celery_crond.settings import Settings, StoreAddress
from celery_crond.store.connection import StoreConnection
from celery_crond.store.redbeat import RedBeatRecord
from celery_crond.util.text import describe_error
from celery_crond.util.times import find_zone, parse_instant, to_datetime

_NUMBER_PARTS = """
    interval count bysetpos bymonth bymonthday byyearday byeaster byweekno byhour byminute bysecond
""".split()


def find_redbeat(settings: Settings) -> tuple[StoreConnection, str]:
    """Its Redis, and the prefix of its keys."""

    def setting(name: str) -> Any:
        return settings.app.conf.first(f"redbeat_{name}", f"REDBEAT_{name.upper()}")

    url, prefix = setting("redis_url"), setting("key_prefix") or "redbeat:"
    broker = settings.broker_address()
    if not url or (broker and url == broker.url):
        return StoreConnection(broker or settings.address()), prefix
    options = setting("redis_options") or settings.app.conf.broker_transport_options or {}
    tls = setting("redis_use_ssl") or settings.app.conf.broker_use_ssl
    if url.startswith("redis-sentinel") and "sentinels" in options:
        login = f":{quote(options['password'], safe='')}@" if options.get("password") else ""
        nodes = (f"{host}:{port}/{options.get('db', 0)}" for host, port in options["sentinels"])
        url = ";".join(f"sentinel://{login}{node}" for node in nodes)
        master = {"master_name": options.get("service_name", "master")}
        options = master | {"sentinel_kwargs": options.get("sentinel_kwargs")}
        return StoreConnection(StoreAddress(url, options)), prefix
    options = tls if url.startswith("rediss://") and isinstance(tls, dict) else {}
    return StoreConnection(StoreAddress(url, options)), prefix


def read_last_run(record: RedBeatRecord) -> datetime | None:
    """Raises ConfigError."""
    last_run_at = _decode(record.meta or b"{}").get("last_run_at")
    if last_run_at is None:
        return None
    return to_datetime(parse_instant(last_run_at, "RedBeat's last_run_at", "UTC"))


def read_definition(record: RedBeatRecord) -> dict[str, Any]:
    """As an entry. Raises ConfigError."""
    definition = _decode(record.definition)
    entry = {key: definition.get(key) for key in ("task", "schedule", "args", "kwargs", "options")}
    if isinstance(entry["schedule"], _Rule):
        entry |= entry["schedule"]
    if not definition.get("enabled", True):
        entry["enabled"] = False
    return entry


class _Rule(dict[str, Any]):
    """The keys of an entry that stand for one of RedBeat's `rrule` objects."""


def _decode(text: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(text, object_hook=_revive))
    except Exception as error:
        raise ConfigError(f"RedBeat's record can't be read: {describe_error(error)}") from None


def _revive(data: dict[str, Any]) -> object:
    kind, fields = data.get("__type__"), {k: v for k, v in data.items() if k != "__type__"}
    if kind == "datetime":
        zone = fields.pop("timezone", "UTC")
        tzinfo = find_zone(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
        return datetime(**fields, tzinfo=tzinfo)
    if kind == "interval":
        return schedules.schedule(fields["every"], relative=fields["relative"])
    if kind == "crontab":
        return schedules.crontab(**fields)
    if kind == "weekday":
        return fields["wkday"]
    return _write_rule(fields) if kind == "rrule" else data


def _write_rule(fields: dict[str, Any]) -> _Rule:
    def listed(name: str) -> list[int]:
        value = fields.get(name)
        return [value] if isinstance(value, int) else value or []

    parts = {name.upper(): ",".join(map(str, listed(name))) for name in _NUMBER_PARTS}
    parts["FREQ"] = FREQUENCIES[fields["freq"]]
    parts["BYDAY"] = ",".join(WEEKDAYS[day] for day in listed("byweekday"))
    parts["WKST"] = "".join(WEEKDAYS[day] for day in listed("wkst"))
    text = ";".join(f"{name}={value}" for name, value in parts.items() if value)
    # RedBeat keeps the start's offset and not its zone, and follows that offset all year.
    zone = timezone(timedelta(minutes=fields.get("dtstart_tz", 0)))
    start, end = (
        datetime.fromtimestamp(fields[name], UTC) if fields.get(name) is not None else None
        for name in ("dtstart", "until")
    )
    return _Rule(schedule=f"RRULE:{text}", timezone=zone, start=start, end=end)
