"""A connection to the broker on which every call has a timeout."""

import time
from contextlib import suppress
from typing import Any

from kombu.exceptions import OperationalError

from celery_crond.broker.producer import TIMEOUT, CheckedProducer
from celery_crond.errors import BrokerError
from celery_crond.util.text import describe_error

# Firewalls drop idle connections without telling either end.
_LONGEST_IDLE = 30.0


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
        given["confirm_publish"] = False  # `CheckedProducer` asks for confirms itself.
    connection = app.connection_for_write(transport_options=given, connect_timeout=TIMEOUT)
    # One try for each of the broker's addresses.
    tries = max(len(connection.alt) - 1, 0)
    return connection.ensure_connection(max_retries=tries, interval_start=0, interval_step=0)
