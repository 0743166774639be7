"""What an app's settings give its locks and its gate: the store, the locker and the probe."""

import os
from functools import cached_property
from operator import is_
from typing import Any

from celery.utils.imports import symbol_by_name

from celery_crond.adapters.config import assigned_settings
from celery_crond.errors import ConfigError
from celery_crond.locks.file import FileLocker
from celery_crond.locks.locker import Locker
from celery_crond.locks.probe import ProcessProbe, PsutilProbe
from celery_crond.locks.redis import locker_on
from celery_crond.schedule.lock_options import check_locker
from celery_crond.settings import Settings
from celery_crond.store.connection import StoreConnection
from celery_crond.store.store import Store

# The app keeps its context. A table of them here would keep every app alive.
_ATTRIBUTE = "_crond_context"


class AppContext:
    """Get one with `of`. Each process has one for each app."""

    def __init__(self, app: Any) -> None:
        self.settings = Settings(app)
        self._pid = os.getpid()
        self._built_from = _changeable_settings(app)
        probe = _build(self.settings.process_probe, "crond_process_probe")
        self.probe: ProcessProbe = PsutilProbe() if probe is None else probe
        if not isinstance(self.probe, ProcessProbe):
            raise ConfigError("crond_process_probe needs is_usable() and start_time()")
        self._own_locker = _build(self.settings.locker, "crond_locker")
        if self._own_locker is not None:
            check_locker(self._own_locker, "crond_locker")

    @classmethod
    def of(cls, app: Any) -> "AppContext":
        """It is made anew in a forked process, and when a setting has changed."""
        context: AppContext | None = vars(app).get(_ATTRIBUTE)
        if context is None or not context._is_current(app):
            context = vars(app)[_ATTRIBUTE] = cls(app)
        return context

    @property
    def has_file_locker(self) -> bool:
        return isinstance(self._own_locker, FileLocker)

    @cached_property
    def connection(self) -> StoreConnection:
        return StoreConnection(self.settings.address())

    @cached_property
    def connection_if_any(self) -> StoreConnection | None:
        try:
            return self.connection
        except ConfigError:
            return None

    @cached_property
    def store(self) -> Store:
        return self.store_for(self.settings.namespace())

    def store_for(self, namespace: str) -> Store:
        return Store(self.connection, namespace, self.settings.host_ttl)

    @cached_property
    def registry(self) -> Store | None:
        """The store, if the app has one. A locker of the user's own works without."""
        try:
            return self.store
        except ConfigError:
            return None

    @cached_property
    def locker(self) -> Locker:
        return locker_on(self.store) if self._own_locker is None else self._own_locker

    def _is_current(self, app: Any) -> bool:
        then, now = self._built_from, _changeable_settings(app)
        return self._pid == os.getpid() and len(then) == len(now) and all(map(is_, then, now))


def _changeable_settings(app: Any) -> list[object]:
    """The locker from any source, and what was set on `app.conf`. Reading all would slow a lock."""
    locker, changes = app.conf.get("crond_locker"), assigned_settings(app.conf)
    return [locker, *(value for key, value in changes if "crond_" in str(key).lower())]


def _build(setting: Any, name: str) -> Any:
    """A setting may be an object, its class, or the import path of either."""
    try:
        found = symbol_by_name(setting)
        return found() if isinstance(found, type) else found
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ConfigError(f"{name} can't be loaded: {error}") from None
