"""The connections to one Redis."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from weakref import WeakSet

import redis.exceptions
from redis.exceptions import AuthenticationError

from celery_crond.errors import StoreError
from celery_crond.settings import StoreAddress
from celery_crond.store.client import OpenClient, prepare_client
from celery_crond.store.credentials import (
    Credentials,
    RelayedProvider,
    find_providers,
    with_providers,
)
from celery_crond.util.fingerprint import approximate_digest
from celery_crond.util.platforms import after_fork
from celery_crond.util.text import redact

TIMEOUT = 2.0
# A gevent pool may run thousands of tasks at once. Their calls are short, so they can share.
DEFAULT_MAX_CONNECTIONS = 32
_LONGEST_WAIT_FOR_A_CONNECTION = 10.0

_CONNECTION_ERRORS = (redis.exceptions.ConnectionError, redis.exceptions.TimeoutError, OSError)
_REDIS_ERRORS = (redis.exceptions.RedisError, redis.exceptions.RedisClusterException, OSError)

T = TypeVar("T")

open_connections: WeakSet["StoreConnection"] = WeakSet()


class StoreConnection:
    """A bounded pool, which threads and namespaces share. It connects when it is first used."""

    def __init__(self, address: StoreAddress, timeout: float = TIMEOUT) -> None:
        self.providers = find_providers(address)
        self.address = with_providers(address, self.providers)
        # A provider's attributes change as its tokens do, so it counts by its class.
        classes = {use: found.name for use, found in self.providers.items()}
        self.id = approximate_digest([address.url, dict(with_providers(address, classes).options)])
        self._make_client = prepare_client(self.address, timeout)
        self._max_connections = address.options.get("max_connections") or DEFAULT_MAX_CONNECTIONS
        self.reset()
        open_connections.add(self)

    def reset(self) -> None:
        self._open_client: OpenClient | None = None
        self._free_connections = threading.Semaphore(self._max_connections)

    def use(self, action: Callable[[Any], T], *, may_repeat: bool = True) -> T:
        """Calls `action` with a redis-py client. Raises StoreError."""
        if not may_repeat:
            self.ping()  # Finds a dead connection in its place.
        free = self._free_connections
        if not free.acquire(timeout=_LONGEST_WAIT_FOR_A_CONNECTION):
            raise StoreError(f"Redis: all {self._max_connections} connections are waiting for it")
        try:
            # `opened` keeps the client open for this call, even if another thread gives it up.
            if may_repeat and (opened := self._open_client):
                try:
                    return action(opened.client)
                except _CONNECTION_ERRORS:
                    # A NAT or a firewall drops idle connections without telling either end.
                    self._open_client = None
            opened = self._open_client = self._open_client or OpenClient(self._make_client())
            return action(opened.client)
        except _REDIS_ERRORS as error:
            # The next call looks for the server anew: it may have moved in a failover.
            self._open_client = None
            cause = redact(str(error).partition(" script: ")[0])[:300]
            notice = f" ({self.address.notice})" if self.address.notice else ""
            raise StoreError(f"Redis: {cause or type(error).__name__}{notice}") from None
        finally:
            free.release()

    def ping(self) -> None:
        self.use(lambda client: client.ping())

    def address_for_keeper(self) -> StoreAddress:
        """The keeper runs none of the user's code, so it is told what the providers answer."""
        return with_providers(self.address, {use: RelayedProvider() for use in self.providers})

    def fetch_credentials(self) -> dict[str, Credentials]:
        try:
            return {use: found.get_credentials() for use, found in self.providers.items()}
        except AuthenticationError as error:
            raise StoreError(f"Redis: {error}") from None

    def accept_credentials(self, credentials: Mapping[str, Credentials]) -> None:
        for use, provider in self.providers.items():
            provider.credentials = credentials[use]


def _reset_all() -> None:
    for connection in open_connections:
        connection.reset()


after_fork(_reset_all)
