"""Opens a Redis client for an address, in any form that Celery takes."""

import ssl
import weakref
from collections.abc import Callable
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import Sentinel, SentinelConnectionPool

from celery_crond.errors import ConfigError
from celery_crond.settings import StoreAddress

_SCHEMES = ("redis", "rediss", "redis+socket", "socket", "sentinel", "redis+cluster")
_SENTINEL_PORT = 26379
_REDIS_PORT = 6379
# What a broker's URL or options may hold that is not for redis-py.
_NOT_FOR_THE_CLIENT = ("global_keyprefix", "heartbeat")
# `StoreConnection` bounds the pool, and makes callers wait where redis-py would refuse them.
_UNBOUNDED = 100_000


class OpenClient:
    """Closes a redis-py client once nothing refers to this.

    A client closes itself too. But when it is collected with a cycle, such as an app, the collector
    may come to its sockets first, and warns that they are open.
    """

    def __init__(self, client: Any) -> None:
        self.client = client
        # Other exit handlers may still need the store.
        weakref.finalize(self, _close, client).atexit = False


def _close(client: Any) -> None:
    client.close()
    if isinstance(pool := getattr(client, "connection_pool", None), SentinelConnectionPool):
        for sentinel in pool.sentinel_manager.sentinels:
            sentinel.close()


def prepare_client(address: StoreAddress, timeout: float) -> Callable[[], Any]:
    """Checks the address now. The function that it returns may connect."""
    try:
        urls = [urlsplit(url.strip()) for url in address.url.split(";") if url.strip()]
        scheme = urls[0].scheme
        if scheme not in _SCHEMES:
            raise ValueError
        options = {**address.options, **_read_url(urls[0])}
        default_port = _SENTINEL_PORT if scheme == "sentinel" else _REDIS_PORT
        nodes = [(url.hostname or "localhost", url.port or default_port) for url in urls]
    except (ValueError, IndexError):
        # The parser's own message can quote a password.
        raise ConfigError(
            "the store's URL can't be read: it begins with redis://, rediss://, redis+socket://, "
            "sentinel:// or redis+cluster://, its port and database are numbers, and a password "
            "in it is percent-encoded"
        ) from None

    # One try, in bounded time: the callers decide what to repeat.
    limits = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
    limits["retry"] = Retry(NoBackoff(), 0)  # type: ignore[assignment]
    options |= {**limits, "max_connections": _UNBOUNDED, "decode_responses": False}
    for name in _NOT_FOR_THE_CLIENT:
        options.pop(name, None)
    if options.get("credential_provider"):
        options |= {"username": None, "password": None}  # As in Celery, a provider wins.
    if isinstance(wanted := options.get("ssl_cert_reqs"), str):
        options["ssl_cert_reqs"] = _read_cert_reqs(wanted)
    if scheme not in ("sentinel", "redis+cluster"):
        for name in ("master_name", "sentinel_kwargs", "min_other_sentinels"):
            options.pop(name, None)
        return _checked(lambda: redis.Redis(**options))
    for name in ("host", "port"):
        options.pop(name, None)
    if scheme == "sentinel":
        return _checked(_through_sentinels(nodes, options, limits))
    options.pop("db", None)
    make_node: Any = ClusterNode
    return lambda: RedisCluster(startup_nodes=[make_node(*node) for node in nodes], **options)


def _read_url(url: SplitResult) -> dict[str, Any]:
    query = dict(parse_qsl(url.query))
    if url.scheme.endswith("socket"):
        found: dict[str, Any] = {"unix_socket_path": unquote(url.path)}
        found["db"] = int(query.get("virtual_host", query.get("db", 0)))
        login = {"username": url.username, "password": url.password}
        return found | {name: unquote(value) for name, value in login.items() if value}
    plain = url._replace(scheme="redis", path=url.path.rstrip("/"))
    found = parse_url(f"redis://{plain.netloc}{plain.path}?{plain.query}")  # type: ignore[no-untyped-call]
    found.pop("credential_provider", None)  # It is loaded into the options.
    # As in kombu, an option of TLS turns it on.
    wants_tls = url.scheme == "rediss" or any(name.startswith("ssl_") for name in query)
    return found | ({"ssl": True} if wants_tls else {})


def _read_cert_reqs(text: str) -> ssl.VerifyMode:
    try:
        return ssl.VerifyMode["CERT_" + text.upper().removeprefix("CERT_")]
    except KeyError:
        raise ConfigError("ssl_cert_reqs must be required, optional or none") from None


def _through_sentinels(
    nodes: list[tuple[str, int]], options: dict[str, Any], limits: dict[str, Any]
) -> Callable[[], Any]:
    if not (name := options.pop("master_name", None)):
        raise ConfigError("a sentinel:// store needs the option master_name")
    options["sentinel_kwargs"] = {**(options.get("sentinel_kwargs") or {}), **limits}
    return lambda: Sentinel(nodes, **options).master_for(name)


def _checked(open_client: Callable[[], Any]) -> Callable[[], Any]:
    try:
        open_client()
    except TypeError as error:
        raise ConfigError(f"the store's options can't be used: {error}") from None
    return open_client
