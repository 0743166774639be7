"""Has threads deliver the outboxes that are due, so that a slow one stops no other."""

import threading
import time
from collections import defaultdict, deque
from contextlib import suppress

from celery_crond.alerts.deliveries import Deliveries
from celery_crond.errors import StoreError
from celery_crond.store.outboxes import Lease, Outbox, OutboxKind, list_outboxes, renew_leases
from celery_crond.store.store import Store
from celery_crond.util.logs import logger

# All mail shares one pool of threads, and all pings another. Any other outbox has its own thread.
_MOST_THREADS = {OutboxKind.MAIL.value: 4, OutboxKind.PING.value: 16}


class Courier:
    def __init__(self, store: Store, deliveries: Deliveries, stopped: threading.Event) -> None:
        self._store, self._deliveries, self._stopped = store, deliveries, stopped
        # For each pool of threads: the outboxes that wait for one, and the threads.
        self._queues: dict[str, deque[Outbox]] = {}
        self._threads: dict[str, list[threading.Thread]] = defaultdict(list)
        self._leases: set[Lease] = set()

    def start_due(self, *, skips_gathering: bool = False) -> None:
        """With `skips_gathering`, it also takes those that would wait for more to come in."""
        queues = defaultdict[str, deque[Outbox]](deque)
        for outbox in list_outboxes(self._store, only_due=not skips_gathering):
            if self._deliveries.can_deliver(outbox):
                pool = outbox.name if outbox.kind == OutboxKind.CHANNEL else outbox.kind
                queues[pool].append(outbox)
        self._queues = queues
        for pool, waiting in list(queues.items()):
            threads = [thread for thread in self._threads[pool] if thread.is_alive()]
            self._threads[pool] = threads
            for _ in range(min(len(waiting), _MOST_THREADS.get(pool, 1) - len(threads))):
                thread = threading.Thread(
                    target=self._work, args=(pool, skips_gathering), name="delivery", daemon=True
                )
                thread.start()
                threads.append(thread)

    def renew_leases(self) -> None:
        if leases := list(self._leases):
            renew_leases(self._store, leases)

    def await_deliveries(self, seconds: float) -> bool:
        """Returns whether all have ended."""
        deadline = time.monotonic() + seconds
        threads = [thread for pool in list(self._threads.values()) for thread in pool]
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return not any(thread.is_alive() for thread in threads)

    def _work(self, pool: str, skips_gathering: bool) -> None:
        while not self._stopped.is_set():
            try:
                outbox = self._queues.get(pool, deque()).popleft()
            except IndexError:
                return
            with suppress(StoreError):  # The beat's loop reports an outage.
                while self._deliver_some(outbox, skips_gathering):
                    pass

    def _deliver_some(self, outbox: Outbox, skips_gathering: bool) -> bool:
        """Returns whether there may be more."""
        if self._stopped.is_set() or not self._deliveries.can_deliver(outbox):
            return False
        lease = Lease(self._store, outbox)
        try:
            if not lease.take(skips_gathering=skips_gathering):
                return False
            self._leases.add(lease)
            self._deliveries.deliver(lease)
        except StoreError:
            raise
        except Exception:
            logger.error("A delivery failed", exc_info=True, extra={"event": "tick_error"})
            return False
        finally:
            self._leases.discard(lease)
        return True
