"""The `crond_…` settings of a Celery app."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from celery_crond.adapters.config import given_settings
from celery_crond.errors import ConfigError
from celery_crond.util.suggest import suggest
from celery_crond.util.times import SECOND, parse_duration

DEFAULT_HOST_TTL = 60 * SECOND
DEFAULT_SOURCE_INTERVAL = 30 * SECOND
DEFAULT_HISTORY_LIMIT = 50
LONGEST_HISTORY = 10_000
MOST_CHANNELS = 100
# With the combining dot, which a Turkish İ gets in lower case.
CHANNEL_NAME = re.compile(r"[\w\u0307.+-]{1,100}")

_REDIS_SCHEMES = ("redis://", "rediss://", "redis+socket://", "socket://", "sentinel://")
_MAIL_SCHEMES = ("mailto://", "mailtos://")
_INHERITED_OPTIONS = ("master_name", "sentinel_kwargs", "min_other_sentinels", "global_keyprefix")
_DEFAULTS: dict[str, Any] = {
    "crond_redis_url": None,
    "crond_redis_options": {},
    "crond_namespace": None,
    "crond_crontabs": (),
    "crond_system_crontabs": (),
    "crond_sources": None,
    "crond_source_interval": DEFAULT_SOURCE_INTERVAL / SECOND,
    "crond_locker": None,
    "crond_process_probe": None,
    "crond_host_ttl": DEFAULT_HOST_TTL / SECOND,
    "crond_output": None,
    "crond_history_limit": DEFAULT_HISTORY_LIMIT,
    "crond_signing_key": None,
    "crond_notify": (),
}


@dataclass(frozen=True)
class StoreAddress:
    """Where the store is. Both parts may hold a password, so neither is printed."""

    url: str = field(repr=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def notice(self) -> str | None:
        """Where the store does not do what kombu does with the same address."""
        urls = {url.strip() for url in self.url.split(";")} - {""}
        if len(urls) < 2 or self.url.startswith(("sentinel://", "redis+cluster://")):
            return None
        return (
            "the store stays on the first server of the failover list, as another may have other "
            "locks and checkpoints; use sentinel:// for a failover, or set crond_redis_url"
        )


class Settings:
    def __init__(self, app: Any) -> None:
        self.app = app
        self._given = given = {**_DEFAULTS, **_find_settings(app.conf)}
        self.crontabs = _paths(given, "crond_crontabs")
        self.system_crontabs = _paths(given, "crond_system_crontabs")
        sources = given["crond_sources"]
        # None if it is not set, which differs from none being wanted.
        self.sources: Sequence[object] | None = (
            sources if isinstance(sources, list | tuple | None) else [sources]
        )
        self.source_interval = parse_duration(
            given["crond_source_interval"], "crond_source_interval", least=SECOND // 10
        )
        self.locker = given["crond_locker"]
        self.process_probe = given["crond_process_probe"]
        self.host_ttl = parse_duration(given["crond_host_ttl"], "crond_host_ttl", least=SECOND)
        self.output: str | None = _typed(given, "crond_output", (str, os.PathLike), "a path")
        self.history_limit: int = _typed(given, "crond_history_limit", (int,), "a whole number")
        if not 1 <= self.history_limit <= LONGEST_HISTORY:
            raise ConfigError(f"crond_history_limit must be from 1 to {LONGEST_HISTORY}")
        key = _typed(given, "crond_signing_key", (str, bytes), "text or bytes")
        self.signing_key: bytes | None = os.fsencode(key) if key else None
        # The URL of each, by its name in lower case.
        self.channels = _read_channels(given["crond_notify"])
        _typed(given, "crond_redis_url", (str,), "a URL")
        _typed(given, "crond_redis_options", (Mapping,), "a dict")
        _typed(given, "crond_namespace", (str,), "text")

    @property
    def has_crontabs(self) -> bool:
        return bool(self.crontabs or self.system_crontabs)

    @property
    def mail_channels(self) -> list[str]:
        return [
            name for name, url in self.channels.items() if url.lower().startswith(_MAIL_SCHEMES)
        ]

    @cached_property
    def secrets(self) -> list[str]:
        """What neither a command's environment nor its output may contain."""
        key = [os.fsdecode(self.signing_key)] if self.signing_key else []
        urls = [*self.channels.values(), *_find_pings_in_environment(self.app.conf.beat_schedule)]
        # The longest first, as one may begin with another.
        return sorted([*key, *(url for url in urls if "://" in url)], key=len, reverse=True)

    def address(self) -> StoreAddress:
        own_url, own_options = self._given["crond_redis_url"], self._given["crond_redis_options"]
        if own_url and own_url != self._broker_url():
            return StoreAddress(own_url, own_options)
        celerys = self.broker_address() or self._backend_address()
        if celerys is None:
            raise ConfigError(
                "neither the broker nor the result backend is Redis: "
                "set crond_redis_url and crond_namespace"
            )
        return StoreAddress(celerys.url, {**celerys.options, **own_options})

    def broker_address(self) -> StoreAddress | None:
        """None unless the broker is Redis."""
        conf, url = self.app.conf, self._broker_url()
        if url is None:
            return None
        login = {"username": conf.broker_user, "password": conf.broker_password}
        login["port"] = conf.broker_port and int(conf.broker_port)
        return _address(url, login, conf.broker_transport_options, _broker_tls(url, conf))

    def _backend_address(self) -> StoreAddress | None:
        conf, url = self.app.conf, _redis_url(self.app.conf.result_backend)
        if url is None:
            return None
        names = ("host", "port", "db", "username", "password")
        login = {name: conf.get(f"redis_{name}") for name in names}
        if "credential_provider" not in read_query(url):
            login["credential_provider"] = conf.get("redis_backend_credential_provider")
        return _address(
            url, login, conf.result_backend_transport_options, conf.redis_backend_use_ssl
        )

    def namespace(self) -> str:
        if self._given["crond_namespace"]:
            return str(self._given["crond_namespace"])
        address = self.address()
        if address.url != self._broker_url():
            raise ConfigError(
                "set crond_namespace: the store is not the broker, so without a name of its own "
                "one environment could take another's slots"
            )
        name = self.app.main if self.app.main != "__main__" else None
        prefix = address.options.get("global_keyprefix", "")
        return f"{prefix}{name or self.app.conf.task_default_queue}"

    def _broker_url(self) -> str | None:
        return _redis_url(self.app.conf.broker_write_url)


def _find_settings(conf: Any) -> dict[str, Any]:
    """Scans the keys, to find each spelling that Celery reads and each misspelling too."""
    found = {}
    for key, name, value in given_settings(conf, "crond_"):
        if name not in _DEFAULTS:
            raise ConfigError(f"unknown setting {key!r}{suggest(name, _DEFAULTS)}")
        found[name] = _DEFAULTS[name] if value is None else value
    return found


def _typed(given: Mapping[str, Any], name: str, types: tuple[type, ...], expected: str) -> Any:
    value = given[name]
    if value is not None and not isinstance(value, types):
        raise ConfigError(f"{name} must be {expected}, not a {type(value).__name__}")
    return value


def _paths(given: Mapping[str, Any], name: str) -> list[str]:
    value = given[name]
    paths = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise ConfigError(f"{name} must be a path or a list of paths")
    return [os.fspath(path) for path in paths]


def _read_channels(value: object) -> dict[str, str]:
    """No error quotes a value, as it may be a secret."""
    if isinstance(value, str):
        value = value.split()
    if isinstance(value, Mapping):
        named = list(value.items())
    elif isinstance(value, list | tuple):
        named = _name_channels(value)
    else:
        raise ConfigError("crond_notify must be a list of URLs, or a dict of them by name")
    if len(named) > MOST_CHANNELS:
        raise ConfigError(f"crond_notify has more than {MOST_CHANNELS} channels")
    channels = {}
    for name, url in named:
        if not (isinstance(name, str) and CHANNEL_NAME.fullmatch(name)):
            raise ConfigError("a name in crond_notify is one word of at most 100 characters")
        # None is a variable that this process lacks, as a worker well may.
        if not isinstance(url, str | None):
            raise ConfigError(f"the channel {name!r} must be one URL, not a {type(url).__name__}")
        if name.lower() in channels:
            raise ConfigError(f"crond_notify has two channels that are named {name.lower()!r}")
        channels[name.lower()] = (url or "").strip()
    return channels


def _name_channels(urls: Sequence[object]) -> list[tuple[object, object]]:
    """Each is `NAME=URL`, or is named after its scheme: `slack`, `slack-2` and so on."""
    named, seen = list[tuple[object, object]](), Counter[str]()
    for url in urls:
        text = url.strip() if isinstance(url, str) else ""
        if given := re.fullmatch(r"([\w.+-]+)=(\w+://.*|)", text):
            named.append((given[1], given[2]))
            continue
        scheme = found[1].lower() if (found := re.match(r"(\w{1,30})://", text)) else "channel"
        seen[scheme] += 1
        named.append((scheme if seen[scheme] == 1 else f"{scheme}-{seen[scheme]}", url))
    return named


def _find_pings_in_environment(schedule: object) -> set[str]:
    """Only those, as there may be thousands, and a command has no way to know the others."""
    entries = schedule.values() if isinstance(schedule, Mapping) else ()
    pings = {str(entry.get("ping")) for entry in entries if isinstance(entry, Mapping)}
    return pings.intersection(os.environ.values())


def _redis_url(value: object) -> str | None:
    url = ";".join(value) if isinstance(value, list | tuple) else value
    return url if isinstance(url, str) and url.startswith(_REDIS_SCHEMES) else None


def read_query(url: str) -> dict[str, str]:
    """Of the first URL, if there are several."""
    return dict(parse_qsl(url.partition(";")[0].partition("?")[2]))


def _broker_tls(url: str, conf: Any) -> Mapping[str, Any] | None:
    """The options of TLS that kombu uses beside those in the URL."""
    if any(name.startswith("ssl_") for name in read_query(url)):
        return None
    if not conf.broker_use_ssl and url.startswith("rediss://"):
        return {"ssl_cert_reqs": "none"}
    # On Redis, kombu takes no notice of `broker_use_ssl=True`.
    return conf.broker_use_ssl if isinstance(conf.broker_use_ssl, Mapping) else None


def _address(
    url: str, login: Mapping[str, Any], transport_options: Mapping[str, Any] | None, tls: Any
) -> StoreAddress:
    options = {name: value for name, value in login.items() if value}
    options |= {k: v for k, v in (transport_options or {}).items() if k in _INHERITED_OPTIONS}
    if tls:
        options.update(tls if isinstance(tls, Mapping) else {}, ssl=True)
    return StoreAddress(url, options)
