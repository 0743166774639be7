"""A worker's consumer that survives the restart of a Redis broker."""

from typing import Any

from celery.worker.consumer import Consumer


class SteadyConsumer(Consumer):  # type: ignore[misc]
    """Celery 5.7 uses a channel after its connection has died, and exits on the AttributeError."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.connection_errors += (AttributeError,)

    def on_connection_error_after_connected(self, error: Exception) -> None:
        # The visibility timeout puts the channel's messages back instead.
        if self.task_consumer is not None:
            self.task_consumer.channel.do_restore = False
        super().on_connection_error_after_connected(error)
