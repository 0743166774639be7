"""A connection to the broker that never hangs, and never drops a message without a word."""

import time
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from kombu import Producer, Queue
from kombu.exceptions import OperationalError
from kombu.transport.virtual import Channel as VirtualChannel

from celery_crond.errors import BrokerError
from celery_crond.util.text import describe_error

TIMEOUT = 3.0
# Firewalls drop idle connections without telling either end.
_LONGEST_IDLE = 30.0


class Unroutable(Exception):
    """No queue would get the message."""


class CheckedProducer(Producer):  # type: ignore[misc]
    """Publishes once, in bounded time. It keeps its last call, and what that raised."""

    last_options: dict[str, Any]
    error: Exception | None = None
    _declared: Any = None

    def __init__(self, channel: Any, used_queues: set[str]) -> None:
        super().__init__(channel, auto_declare=False)
        self._used_queues = used_queues

    def maybe_declare(self, entity: Any, *args: Any, **options: Any) -> None:
        # kombu remembers too, but copies and hashes the queue to find that out.
        if entity is not self._declared or not entity.can_cache_declaration:
            super().maybe_declare(entity, *args, **options)
            self._declared = entity
            if isinstance(entity, Queue):
                self._used_queues.add(entity.alias or entity.name)

    def publish(self, body: Any, **options: Any) -> Any:
        # Celery's own retry would queue two copies after one lost reply.
        options["retry"] = False
        try:
            if not isinstance(self.channel, VirtualChannel):
                options["timeout"] = options.get("timeout") or TIMEOUT
                options["confirm_timeout"] = options.get("confirm_timeout") or TIMEOUT
                # Only a task is meant for a queue; an event may well have no listener.
                is_task = "task" in (options.get("headers") or ())
                if options.get("mandatory") is None:
                    options["mandatory"] = is_task and bool(options.get("declare"))
            elif options.get("exchange") and options.get("declare"):
                self._check_route(options)
            self.last_options = options
            return super().publish(body, **options)
        except Exception as error:
            self.error = error
            raise

    def repeat(self, body: Any, options: dict[str, Any]) -> None:
        """Publishes on a route that `publish` has just checked."""
        try:
            super().publish(body, **options)
        except Exception as error:
            self.error = error
            raise

    def _check_route(self, options: dict[str, Any]) -> None:
        exchange, key = (
            getattr(options["exchange"], "name", options["exchange"]),
            options["routing_key"],
        )
        for entity in options["declare"]:
            self.maybe_declare(entity)
        kind = self.channel.typeof(exchange)
        if not exchange or kind.type == "fanout":
            return
        if kind.lookup(self.channel.get_table(exchange), exchange, key, None):
            return
        # An emptied Redis has lost its bindings, and a connection declares each only once.
        with self.connection.clone() as fresh:
            for entity in options["declare"]:
                entity(fresh.channel()).declare()
        if not kind.lookup(self.channel.get_table(exchange), exchange, key, None):
            raise Unroutable(f"no queue is bound to exchange {exchange!r} with key {key!r}")


class Broker:
    def __init__(self, app: Any) -> None:
        self._app = app
        self._connection: Any = None
        self._producer: CheckedProducer | None = None
        self._used_at = 0.0
        self.used_queues: set[str] = set()

    def producer(self) -> CheckedProducer:
        """Raises BrokerError if it can't connect."""
        if self._producer is None or time.monotonic() - self._used_at > _LONGEST_IDLE:
            self.close()
            try:
                self._connection = connection = open_connection(self._app)
                self._producer = CheckedProducer(connection.channel(), self.used_queues)
            except Exception as error:
                self.close()
                raise BrokerError(describe_error(error)) from None
        self._used_at = time.monotonic()
        return self._producer

    def can_batch(self) -> bool:
        return bool(getattr(self.producer().channel, "supports_batch_publish", False))

    def batch(self, wanted: bool) -> AbstractContextManager[Any]:
        return self.producer().batch() if wanted else nullcontext()

    def close(self) -> None:
        connection, self._connection, self._producer = self._connection, None, None
        if connection is not None:
            with suppress(Exception):
                # Every message is confirmed already, and a goodbye to a dead peer would hang.
                connection.collect(socket_timeout=0.1)


def transport_errors(app: Any) -> tuple[type[Exception], ...]:
    """What the app's transport raises when the broker is down, or refuses."""
    connection = app.connection_for_write()
    return (OperationalError, OSError, *connection.connection_errors, *connection.channel_errors)


def open_connection(app: Any) -> Any:
    given = dict(app.conf.broker_transport_options or {})
    driver = app.connection_for_write().transport.driver_type
    if driver == "redis":
        limits = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
        given = {**limits, **given, "retry_on_timeout": False}
        if given.get("sentinel_kwargs"):
            given["sentinel_kwargs"] = {**limits, **given["sentinel_kwargs"]}
    elif driver == "amqp":
        given = {"read_timeout": TIMEOUT, "write_timeout": TIMEOUT, **given}
        given["confirm_publish"] = True
    connection = app.connection_for_write(transport_options=given, connect_timeout=TIMEOUT)
    # One try for each of the broker's addresses.
    tries = max(len(connection.alt) - 1, 0)
    return connection.ensure_connection(max_retries=tries, interval_start=0, interval_step=0)
