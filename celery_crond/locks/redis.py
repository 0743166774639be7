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
    """Keeps locks in a Redis other than the app's store, which the default locker uses.

    Args:
        url: In any form that `crond_redis_url` takes. It connects when it is first used.
        namespace: Locks of the same name in different namespaces don't see each other.
        options: Keywords for redis-py, as in `crond_redis_options`.
        host_ttl: How long a worker may be silent before it counts as gone.

    Raises:
        ConfigError: The URL or an option can't be used. Its methods raise `StoreError` if Redis
            can't be reached, and `take` also does for 3 s after Redis has restarted.

    Example:
        with hold_lock("import", locker=RedisLocker("redis://locks:6379/0", namespace="tools")):
            ...
    """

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

    def take(self, name: str, value: str) -> int | bool:
        """Take the lock with no lease. `locked` and `hold_lock` add one, and renew it."""
        grant = locks.take(self.store, name, value, None, None)
        return grant.fence if grant else False

    def release(self, name: str, value: str) -> bool:
        """Free the lock if it still has this value, and return whether it had."""
        return locks.release(self.store, name, value)

    def holder(self, name: str) -> str | None:
        """Return the lock's value, which names its holder, or None if it is free."""
        return locks.read_value(self.store, name)

    def is_locked(self, name: str) -> bool:
        """Return whether anyone holds the lock at this instant."""
        return self.holder(name) is not None


def locker_on(store: Store) -> RedisLocker:
    """A locker that shares the connections of a store that exists already."""
    locker = RedisLocker.__new__(RedisLocker)
    locker.store = store
    return locker
