"""The two brokers, with what a fault run needs of each."""

import time
from contextlib import suppress

from amqp.exceptions import NotFound
from kombu import Connection

from tests.support.rabbitmq import RabbitMQ, amqp_url

# Each write reaches the kernel before its reply, so a killed server loses nothing.
DURABLE = ("--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-min-size", "4mb")


class RedisBroker:
    def __init__(self, fleet):
        self._server = fleet.another_redis(*DURABLE)
        self.port, self.url = self._server.port, self._server.url

    def start(self):
        self._server.start()

    def kill(self):
        self._server.kill()

    def url_through(self, proxy):
        return proxy.url

    def has_process(self, process):
        return process.pid == self._server.process.pid

    def take_messages(self, queues, seconds):
        """Takes a share of them, as a worker that then forgets them would. Returns how many."""
        deadline, taken = time.monotonic() + seconds, 0
        while time.monotonic() < deadline:
            taken += self._server.client.brpop(queues, 0.1) is not None
        return taken


class RabbitBroker(RabbitMQ):
    def url_through(self, proxy):
        return amqp_url(proxy.port)

    def take_messages(self, queues, seconds):
        deadline, taken = time.monotonic() + seconds, []

        def forget(message):
            taken.append(message)
            message.channel.basic_ack(message.delivery_tag)

        with Connection(self.url) as connection:
            for queue in queues:
                channel = connection.channel()
                channel.basic_qos(0, 1, False)  # One at a time, or it would get the whole queue.
                with suppress(NotFound):  # A beat deletes the queue of a host that is gone.
                    channel.basic_consume(queue, callback=forget)
            while time.monotonic() < deadline:
                with suppress(TimeoutError):
                    connection.drain_events(timeout=0.1)
        return len(taken)


BROKERS = {"redis": RedisBroker, "rabbitmq": RabbitBroker}
