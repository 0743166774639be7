"""Locks in Redis."""

from collections.abc import Mapping
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.settings import DEFAULT_HOST_TTL, StoreAddress
from celery_crond.store import locks
from celery_crond.store.connection import StoreConnection
from celery_crond.store.store import Store
from celery_crond.util.times import SECOND, Duration, parse_duration


class RedisLocker:
    """The default locker uses the app's store. Make one to keep locks in another Redis."""

    def __init__(
        self,
        url: str,
        namespace: str = "default",
        *,
        options: Mapping[str, Any] | None = None,
        host_ttl: Duration = DEFAULT_HOST_TTL / SECOND,
    ) -> None:
        if not isinstance(url, str) or not isinstance(namespace, str) or not namespace:
            raise ConfigError("RedisLocker takes a URL and a namespace, both as text")
        lifetime = parse_duration(host_ttl, "host_ttl", least=SECOND)
        self.store = Store(StoreConnection(StoreAddress(url, options or {})), namespace, lifetime)

    @classmethod
    def _on(cls, store: Store) -> "RedisLocker":
        locker = cls.__new__(cls)
        locker.store = store
        return locker

    def take(self, name: str, value: str) -> int | bool:
        """Takes the lock with no lease. `locked` and `hold_lock` add one, and renew it."""
        return locks.take(self.store, name, value, None, None) or False

    def release(self, name: str, value: str) -> bool:
        return locks.release(self.store, name, value)

    def holder(self, name: str) -> str | None:
        return locks.read_holder(self.store, name)

    def is_locked(self, name: str) -> bool:
        return self.holder(name) is not None
