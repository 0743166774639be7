"""Keeps a worker in the host registry, with its queues and the versions of its crontab lines."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

from kombu.common import Broadcast

from celery_crond.adapters.consumed_queues import list_consumed_queues, start_consuming
from celery_crond.broker.host_queues import is_host_queue, make_host_queue_known, name_host_queue
from celery_crond.errors import StoreError
from celery_crond.locks.app_context import AppContext
from celery_crond.locks.host import this_worker
from celery_crond.sources.catalog import Catalog
from celery_crond.sources.crontab_watch import CrontabWatcher, LoadedCrontabs
from celery_crond.store.crontabs import name_edition, publish_edition
from celery_crond.store.hosts import check_in, check_out
from celery_crond.store.store import Store
from celery_crond.util.logs import log
from celery_crond.util.pool_process import is_worker_shutting_down
from celery_crond.util.text import describe_error
from celery_crond.util.times import SECOND

# In seconds. A store that is new, or back from an outage, waits a little longer than this for
# its hosts.
_LONGEST_INTERVAL = 2.0
_CHECK_INS_PER_HOST_TTL = 5
# How often it looks whether the crontabs have been reloaded.
_STEP = 0.2


class Presence:
    """It runs in a thread of the worker's main process."""

    def __init__(self, consumer: Any, store: Store, crontabs: CrontabWatcher | None) -> None:
        self._consumer, self._store, self._crontabs = consumer, store, crontabs
        self._worker = this_worker()
        app, settings = consumer.app, AppContext.of(consumer.app).settings
        self._has_jobs = bool(app.conf.beat_schedule or settings.sources or settings.has_crontabs)
        # The monotonic time since which it has served each queue.
        self._served_since: dict[str, float] = {}
        self._published: Catalog | None = None
        self._edition: str | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="presence", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(1)  # A store that hangs must not hold up the worker's end.

    def _run(self) -> None:
        interval = min(self._store.host_ttl / SECOND / _CHECK_INS_PER_HOST_TTL, _LONGEST_INTERVAL)
        due_at, reported = 0.0, None
        while not self._stopped.is_set():
            loaded = self._crontabs.loaded if self._crontabs else None
            if time.monotonic() >= due_at or loaded is not reported:
                self._try_to_check_in(loaded)
                due_at, reported = time.monotonic() + interval, loaded
            self._stopped.wait(_STEP)
        with suppress(StoreError):
            check_out(self._store, self._worker)

    def _try_to_check_in(self, loaded: LoadedCrontabs | None) -> None:
        try:
            self._check_in(loaded)
        except StoreError:
            pass  # The gate reports an outage, if it meets one.
        except Exception as error:  # Or this host would drop out of the registry for good.
            template = "This worker could not check in, and tries again: {error}"
            log(logging.ERROR, "check_in_failed", template, error=describe_error(error))

    def _check_in(self, loaded: LoadedCrontabs | None) -> None:
        if loaded and loaded.catalog is not self._published:
            publish_edition(self._store, loaded.lines)
            self._published, self._edition = loaded.catalog, name_edition(loaded.lines)
        consumed, now = self._note_queues(), time.monotonic()
        reply = check_in(
            self._store,
            self._worker,
            {name: round((now - since) * SECOND) for name, since in self._served_since.items()},
            edition=self._edition,
            refusal=loaded.refusal if loaded else None,
            is_expected=self._has_jobs,
        )
        if reply.lacks_edition:
            self._published = None
        for queue in reply.host_queues:
            if (name := name_host_queue(queue, self._worker.host)) not in consumed:
                make_host_queue_known(self._consumer.app, name)
                start_consuming(self._consumer, name)

    def _note_queues(self) -> set[str]:
        """Returns the names of all that it consumes. It keeps its queues while it reconnects."""
        queues = [] if is_worker_shutting_down() else list_consumed_queues(self._consumer)
        if queues is None:
            return set()
        shared = (
            queue.name
            for queue in queues
            if not (isinstance(queue, Broadcast) or is_host_queue(queue.name, self._worker.host))
        )
        now = time.monotonic()
        self._served_since = {name: self._served_since.get(name, now) for name in shared}
        return {queue.name for queue in queues}
