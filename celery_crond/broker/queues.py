"""What can be told of the broker's queues from outside."""

from collections.abc import Iterable
from typing import Any

from amqp.exceptions import NotFound

from celery_crond.adapters.channels import count_virtual_queue, is_routed_by_kombu
from celery_crond.adapters.quorum_queues import without_delay
from celery_crond.broker.connection import open_connection
from celery_crond.errors import BrokerError
from celery_crond.util.text import describe_error


def name_lane(routing_key: str | None, priority: object) -> str:
    """Messages with the same route and priority leave the broker in the order that they came."""
    return f"{priority or 0} {without_delay(routing_key)}"


def find_empty_queues(app: Any, names: Iterable[str]) -> set[str]:
    """Those with no message that waits for a worker. Raises BrokerError."""
    try:
        with open_connection(app) as connection:
            return {name for name in names if not _count_messages(connection, name)}
    except Exception as error:
        raise BrokerError(describe_error(error)) from None


def _count_messages(connection: Any, queue: str) -> int:
    with connection.channel() as channel:
        if is_routed_by_kombu(channel):
            return count_virtual_queue(channel, queue)
        try:
            return int(channel.queue_declare(queue, passive=True).message_count)
        except NotFound:
            return 0
