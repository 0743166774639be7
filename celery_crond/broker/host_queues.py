"""The queue that a host has for its own runs of the jobs with `each_host`."""

from collections.abc import Iterable
from typing import Any

from kombu import Exchange, Queue

from celery_crond.broker.connection import open_connection
from celery_crond.errors import BrokerError
from celery_crond.runs.ticket import write_host
from celery_crond.util.text import describe_error


def name_host_queue(queue: str, host: str) -> str:
    return f"{queue}@{write_host(host)}"


def is_host_queue(name: str, host: str) -> bool:
    return name.endswith(f"@{write_host(host)}")


def define_host_queue(app: Any, name: str) -> Queue:
    """Beats and workers must declare it alike, or RabbitMQ refuses one of them."""
    exchange = Exchange(name.rpartition("@")[0] + "@hosts", "direct")
    most = app.amqp.queues.max_priority
    arguments = None if most is None else {"x-max-priority": most}
    return Queue(name, exchange, routing_key=name, queue_arguments=arguments)


def route_to_host_queue(app: Any, name: str) -> dict[str, Any]:
    """Options for `apply_async`, which override the route of the task and of its entry."""
    queue = define_host_queue(app, name)
    return {"queue": queue, "exchange": "", "exchange_type": "direct", "routing_key": name}


def make_host_queue_known(app: Any, name: str) -> None:
    """A retry names its queue, which Celery would otherwise make up anew, or refuse."""
    if name not in app.amqp.queues:
        app.amqp.queues.add(define_host_queue(app, name))


def delete_host_queues(app: Any, names: Iterable[str]) -> None:
    """With their messages. Raises BrokerError."""
    try:
        with open_connection(app) as connection, connection.channel() as channel:
            for name in names:
                queue = define_host_queue(app, name)(channel)
                queue.declare()  # On Redis, kombu deletes only what its connection has declared.
                queue.delete()
    except Exception as error:
        raise BrokerError(describe_error(error)) from None
