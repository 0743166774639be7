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

# How many threads each kind of outbox may have. Each channel has its own.
_MOST_THREADS = {OutboxKind.MAIL.value: 4, OutboxKind.PING.value: 16}


class Courier:
    def __init__(self, store: Store, deliveries: Deliveries) -> None:
        self._store, self._deliveries = store, deliveries
        # By lane: the outboxes that wait for a thread, and the threads that take them.
        self._queues: dict[str, deque[Outbox]] = {}
        self._threads: dict[str, list[threading.Thread]] = defaultdict(list)
        self._leases: set[Lease] = set()
        self.is_stopped = False

    def start_due(self, *, is_hasty: bool = False) -> None:
        """If `is_hasty`, it also takes those that are still gathering."""
        queues = defaultdict[str, deque[Outbox]](deque)
        for outbox in list_outboxes(self._store, only_due=not is_hasty):
            if self._deliveries.can_deliver(outbox):
                lane = outbox.name if outbox.kind == OutboxKind.CHANNEL else outbox.kind
                queues[lane].append(outbox)
        self._queues = queues
        for lane, waiting in list(queues.items()):
            threads = self._threads[lane] = list(filter(_is_alive, self._threads[lane]))
            for _ in range(min(len(waiting), _MOST_THREADS.get(lane, 1) - len(threads))):
                thread = threading.Thread(
                    target=self._work, args=(lane, is_hasty), name="delivery", daemon=True
                )
                thread.start()
                threads.append(thread)

    def renew_leases(self) -> None:
        if leases := list(self._leases):
            renew_leases(self._store, leases)

    def await_deliveries(self, seconds: float) -> bool:
        """Returns whether all have ended."""
        deadline = time.monotonic() + seconds
        threads = [thread for lane in list(self._threads.values()) for thread in lane]
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return not any(map(_is_alive, threads))

    def _work(self, lane: str, is_hasty: bool) -> None:
        while not self.is_stopped:
            try:
                outbox = self._queues.get(lane, deque()).popleft()
            except IndexError:
                return
            with suppress(StoreError):  # The beat's loop reports an outage.
                while self._deliver_some(outbox, is_hasty):
                    pass

    def _deliver_some(self, outbox: Outbox, is_hasty: bool) -> bool:
        """Returns whether there may be more."""
        if self.is_stopped or not self._deliveries.can_deliver(outbox):
            return False
        lease = Lease(self._store, outbox)
        try:
            if not lease.take(is_hasty=is_hasty):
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


def _is_alive(thread: threading.Thread) -> bool:
    return thread.is_alive()
