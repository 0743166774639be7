"""The queues from which a running worker takes messages, as its remote control changes them.

Only the consumer's own thread may touch its connection, so changes wait for that thread. While
the worker reconnects it has no kombu consumer.
"""

from typing import Any

from kombu import Queue


def list_consumed_queues(consumer: Any) -> list[Queue] | None:
    """None while it is not connected."""
    task_consumer = consumer.task_consumer
    return None if task_consumer is None else list(task_consumer.queues)


def start_consuming(consumer: Any, name: str) -> None:
    """The app must know the queue. Nothing happens if the worker is not connected by then."""

    def start() -> None:
        if consumer.task_consumer is not None:
            consumer.add_task_queue(name)

    consumer.call_soon(start)


def stop_consuming(consumer: Any) -> None:
    """The worker goes on with the messages that it has, and still answers its remote control."""

    def stop() -> None:
        for queue in list_consumed_queues(consumer) or ():
            consumer.cancel_task_queue(queue.name)

    consumer.call_soon(stop)
