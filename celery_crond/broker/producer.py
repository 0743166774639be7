"""A producer that publishes once, in bounded time, and says if no queue gets the message."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from kombu import Producer, Queue

from celery_crond.adapters.channels import (
    has_confirms,
    has_route,
    is_routed_by_kombu,
    supports_batches,
)
from celery_crond.broker.confirms import Confirms, Receipt, describe_no_route

TIMEOUT = 3.0


class Unroutable(Exception):
    """No queue would get the message."""


class CheckedProducer(Producer):  # type: ignore[misc]
    """It keeps the options of its last call, and the error and the receipts of its latest send.

    A call returns once the broker has the message, unless it is made inside `pipeline`.
    """

    last_options: dict[str, Any]
    error: Exception | None = None
    _declared: Any = None

    def __init__(self, channel: Any, used_queues: set[str]) -> None:
        super().__init__(channel, auto_declare=False)
        self._used_queues = used_queues
        self._confirms = Confirms(channel) if has_confirms(channel) else None
        # A bad queue or exchange closes an AMQP channel, which loses the confirms that are still
        # to come. So the first use of each waits for those.
        self._proven_queues: set[str] = set()
        self._proven_exchanges: set[str] = set()
        # On Redis, one receipt stands for all messages of a pipeline.
        self._pipeline_receipt: Receipt | None = None
        self.receipts: list[Receipt] = []

    def forget_last_send(self) -> None:
        self.error, self.receipts = None, []

    @property
    def can_pipeline(self) -> bool:
        return self._confirms is not None or supports_batches(self.channel)

    @contextmanager
    def pipeline(self) -> Iterator[None]:
        """Sends without waiting. When it has ended, each message's receipt is final."""
        receipt = self._pipeline_receipt = Receipt()
        try:
            with nullcontext() if self._confirms else self.batch():
                yield
            self.await_confirms()
            receipt.is_accepted = True
        finally:
            self._pipeline_receipt = None

    def await_confirms(self) -> None:
        if self._confirms:
            self._confirms.wait(TIMEOUT)

    def maybe_declare(self, entity: Any, *args: Any, **options: Any) -> None:
        # kombu remembers too, but copies and hashes the queue to find that out.
        if entity is not self._declared or not entity.can_cache_declaration:
            if entity.name not in self._proven_queues:
                self.await_confirms()
            super().maybe_declare(entity, *args, **options)
            self._declared = entity
            self._proven_queues.add(entity.name)
            if isinstance(entity, Queue):
                self._used_queues.add(entity.alias or entity.name)

    def publish(self, body: Any, **options: Any) -> None:
        # Celery's own retry would queue two copies after one lost reply.
        options["retry"] = False
        try:
            if not is_routed_by_kombu(self.channel):
                options["timeout"] = options.get("timeout") or TIMEOUT
                # Only a task is meant for a queue; an event may well have no listener.
                is_task = "task" in (options.get("headers") or ())
                if options.get("mandatory") is None:
                    options["mandatory"] = is_task and bool(options.get("declare"))
            elif options.get("exchange") and options.get("declare"):
                self._check_route(options)
        except Exception as error:
            self.error = error
            raise
        self.last_options = options
        self.repeat(body, options)

    def repeat(self, body: Any, options: dict[str, Any]) -> None:
        """Publishes on a route that `publish` has just checked."""
        try:
            if self._confirms:
                self._publish_with_confirm(self._confirms, body, options)
            else:
                super().publish(body, **options)
                if self._pipeline_receipt:
                    self.receipts.append(self._pipeline_receipt)
        except Exception as error:
            self.error = error
            raise

    def _publish_with_confirm(self, confirms: Confirms, body: Any, options: dict[str, Any]) -> None:
        exchange = _name_exchange(options)
        goes_alone = self._pipeline_receipt is None or exchange not in self._proven_exchanges
        if goes_alone:
            confirms.wait(TIMEOUT)
        super().publish(body, **options)
        receipt = confirms.expect(options.get("correlation_id"))
        if goes_alone:
            confirms.wait(options.get("confirm_timeout") or TIMEOUT)
            if receipt.refusal:
                raise receipt.refusal
            self._proven_exchanges.add(exchange)
        self.receipts.append(receipt)

    def _check_route(self, options: dict[str, Any]) -> None:
        exchange, key = _name_exchange(options), options["routing_key"]
        for entity in options["declare"]:
            self.maybe_declare(entity)
        if has_route(self.channel, exchange, key):
            return
        # An emptied Redis has lost its bindings, and a connection declares each only once.
        with self.connection.clone() as fresh:
            for entity in options["declare"]:
                entity(fresh.channel()).declare()
        if not has_route(self.channel, exchange, key):
            raise Unroutable(describe_no_route(exchange, key))


def _name_exchange(options: dict[str, Any]) -> str:
    exchange = options.get("exchange") or ""
    return str(getattr(exchange, "name", exchange))
