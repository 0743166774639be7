"""The queue that a measured beat fills, and that no worker reads."""

import time

from kombu import Connection, Exchange, Queue

from tests.support.rabbitmq import RabbitMQ, amqp_url

_NAME = "celery"


class RedisQueue:
    def __init__(self, rig):
        self.server, self.conf = rig.redis, {}

    def url_for(self, port):
        return f"redis://127.0.0.1:{port}/0"

    def count(self):
        return self.server.client.llen(_NAME)

    def await_message(self):
        while not self.server.client.blmove(_NAME, _NAME, 10):
            pass

    def clear(self):
        self.server.client.unlink(_NAME)

    def close(self):
        pass


class ClassicQueue:
    def __init__(self, rig, exchange_type="direct", arguments=None):
        self.server, self.conf = RabbitMQ(rig), {}
        self._connection = Connection(self.server.url)
        queue = Queue(_NAME, Exchange(_NAME, exchange_type), _NAME, queue_arguments=arguments)
        self._queue = queue(self._connection.default_channel)
        self._queue.declare()

    def url_for(self, port):
        return amqp_url(port)

    def count(self):
        return self._queue.queue_declare(passive=True).message_count

    def await_message(self):
        while not self.count():
            time.sleep(0.01)

    def clear(self):
        self._queue.purge()

    def close(self):
        self._connection.close()


class QuorumQueue(ClassicQueue):
    def __init__(self, rig):
        super().__init__(rig, "topic", {"x-queue-type": "quorum"})
        # What Celery's manual asks for.
        self.conf = {
            "task_default_queue_type": "quorum",
            "task_default_exchange_type": "topic",
            "broker_transport_options": {"confirm_publish": True},
        }
