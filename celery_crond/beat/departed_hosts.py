"""Deletes the queues of hosts that have left the fleet, and then forgets those hosts."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

from celery_crond.broker.host_queues import delete_host_queues, name_host_queue
from celery_crond.errors import BrokerError, StoreError
from celery_crond.store.hosts import HostQueue, forget_hosts
from celery_crond.store.store import Store
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND

_LOOKS_PER_HOST_TTL = 2


class DepartedHosts:
    def __init__(self, app: Any, store: Store) -> None:
        self._app, self._store = app, store
        self._look_at = 0.0
        self._deletion: threading.Thread | None = None

    @property
    def is_deleting(self) -> bool:
        return self._deletion is not None and self._deletion.is_alive()

    def look(self) -> None:
        """Call it only when no slot is due, so that a host that missed one has its record first."""
        if time.monotonic() < self._look_at or self.is_deleting:
            return
        self._look_at = time.monotonic() + self._store.host_ttl / SECOND / _LOOKS_PER_HOST_TTL
        if departed := forget_hosts(self._store):
            # In a thread, as no run may wait for the broker's answers.
            self._deletion = threading.Thread(target=self._delete, args=(departed,), daemon=True)
            self._deletion.start()

    def _delete(self, departed: list[HostQueue]) -> None:
        with suppress(StoreError, BrokerError):  # The beat's loop reports an outage.
            delete_host_queues(self._app, (name_host_queue(*share) for share in departed))
            forget_hosts(self._store, departed)
            for queue, host in departed:
                template = "The host {host} no longer serves {queue}; its own queue is deleted"
                log(logging.INFO, "host_left", template, host=host, queue=queue)
