"""The inventory of a process that runs for long, such as the web page or the exporter."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from celery_crond.control.inventory import Inventory
from celery_crond.settings import Settings
from celery_crond.sources.crontab_files import stat_crontab_files

InventoryT = TypeVar("InventoryT", bound=Inventory)


class LiveInventory(Generic[InventoryT]):
    """It takes up edits of the crontabs, or a line that was removed would be overdue for ever."""

    def __init__(self, settings: Settings, make: Callable[[Settings], InventoryT]) -> None:
        self._settings, self._make = settings, make
        self._lock = threading.Lock()
        self._marks: list[object] | None = None
        self._inventory = make(settings)

    def current(self) -> InventoryT:
        with self._lock:
            if (marks := stat_crontab_files(self._settings)) != self._marks:
                self._inventory = self._make(self._settings)
                self._inventory.catalog  # noqa: B018  Loaded here, by one thread.
                self._marks = marks
            return self._inventory
