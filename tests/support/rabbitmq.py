"""A real RabbitMQ on free loopback ports."""

import os
import signal
from contextlib import suppress

import psutil
from kombu import Connection

from .fetch import from_conda
from .fleet import is_gone, send_to_all
from .servers import free_port
from .waiting import wait_for


def amqp_url(port):
    return f"amqp://guest:guest@127.0.0.1:{port}//"


class RabbitMQ:
    def __init__(self, fleet):
        programs, self.port = from_conda("rabbitmq", "rabbitmq-server"), free_port()
        self._fleet, self._program = fleet, programs / "rabbitmq-server"
        self.url = amqp_url(self.port)
        self.conf = {
            "broker": self.url,
            "crond_redis_url": fleet.redis.url,
            "crond_namespace": "shop",
        }
        home = fleet.folder / "rabbitmq"
        home.mkdir()
        self._env = {
            "HOME": str(home),
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(self.port),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
            **{f"RABBITMQ_{name}_BASE": str(home / name) for name in ("MNESIA", "LOG")},
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        }
        self.start()

    def start(self):
        self._process = self._fleet.start(self._program, **self._env)
        wait_for(self._answers, "RabbitMQ", 120)

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    def kill(self):
        """The program is a script, and the server is its child."""
        processes = [self._process, *self._process.children(recursive=True)]
        send_to_all(processes, signal.SIGKILL)
        wait_for(lambda: all(is_gone(process.pid) for process in processes), "RabbitMQ to die")

    def has_process(self, process):
        """Also Erlang's port mapper, which leaves its parent."""
        with suppress(psutil.Error):
            return process.environ().get("RABBITMQ_NODE_PORT") == str(self.port)
        return False

    def _answers(self):
        with suppress(Exception), Connection(self.url) as connection:
            return connection.connect()
        return False
