"""Delays a requeued message in an app that has RabbitMQ's quorum queues.

There Celery has the broker hold a message back, by a route of delay queues. It counts in whole
seconds and refuses less than one. It also takes the route from the `queue` option alone, so a
message that names only its exchange and routing key would go to the default queue. None of that,
nor the function by which Celery detects such queues, is documented.
"""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from celery.utils.quorum_queues import detect_quorum_queues
from kombu import Exchange, Queue

# A message that was delayed arrives with the delay, bit by bit, in front of its routing key.
_DELAY_BITS = re.compile(r"^(?:(?:[01]\.){28})+")


def has_quorum_queues(app: Any) -> bool:
    return bool(detect_quorum_queues(app, app.pool.connection.transport.driver_type)[0])


def without_delay(routing_key: str | None) -> str:
    return _DELAY_BITS.sub("", routing_key or "")


def delay_on_quorum_queues(app: Any, options: dict[str, Any]) -> dict[str, Any]:
    """`options` are those of `send_task`, with a `countdown` and the message's last route."""
    options = dict(options)
    wait = options.pop("countdown")
    if queue := _find_delayable_queue(app, options):
        return {**options, "queue": queue, "countdown": max(math.ceil(wait), 1)}
    # The worker holds it back instead. Given as an option, this would ask for the broker's delay.
    due = datetime.now(UTC) + timedelta(seconds=wait)
    return {**options, "headers": {**options["headers"], "eta": due.isoformat()}}


def _find_delayable_queue(app: Any, options: dict[str, Any]) -> Any:
    """The delay queues lead only to topic exchanges."""
    if "queue" in options:
        queue = app.amqp.queues[options["queue"]]
        return queue if _is_topic(queue.exchange) else None
    exchanges = (queue.exchange for queue in app.amqp.queues.values())
    topics = {exchange.name for exchange in exchanges if _is_topic(exchange)}
    key, was_delayed = _DELAY_BITS.subn("", options.get("routing_key") or "")
    if key and (was_delayed or options.get("exchange") in topics):
        return Queue(exchange=Exchange(options["exchange"], "topic"), routing_key=key)
    return None


def _is_topic(exchange: Any) -> bool:
    return exchange is not None and exchange.type == "topic"
