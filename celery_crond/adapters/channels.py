"""What kombu's channels know about routes, batches and queues.

On Redis, kombu plays the exchange itself, and drops a message that matches no binding with no
error. Only its routing table can tell beforehand.
"""

from typing import Any

from amqp import Channel as AmqpChannel
from kombu.transport.virtual import Channel as VirtualChannel


def is_routed_by_kombu(channel: Any) -> bool:
    """True for Redis and other transports that have no exchanges of their own."""
    return isinstance(channel, VirtualChannel)


def has_confirms(channel: Any) -> bool:
    """True for RabbitMQ, whose channel is py-amqp's own."""
    return isinstance(channel, AmqpChannel)


def has_route(channel: Any, exchange: str, routing_key: str) -> bool:
    """Whether such a channel would put the message in a queue."""
    exchange_type = channel.typeof(exchange)
    if not exchange or exchange_type.type == "fanout":
        return True
    return bool(exchange_type.lookup(channel.get_table(exchange), exchange, routing_key, None))


def supports_batches(channel: Any) -> bool:
    """Whether `Producer.batch()` makes one round trip. It does on Redis, from kombu 5.7 on."""
    return bool(getattr(channel, "supports_batch_publish", False))


def count_virtual_queue(channel: Any, queue: str) -> int:
    """A passive declare would do, but some versions ignore `global_keyprefix` in it."""
    return int(channel._size(queue))
