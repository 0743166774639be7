"""Real Redis servers on free loopback ports."""

import atexit
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .waiting import wait_for

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
# Below the ports that the system hands to clients, so that none takes a stopped server's port.
_PORTS_PER_PROCESS = 100
_next_port = 0


def free_port():
    """A port from a block that this process has reserved by listening on its first."""
    global _next_port
    while True:
        if _next_port % _PORTS_PER_PROCESS == 0:
            _next_port = _reserve_block() + 1
        port, _next_port = _next_port, _next_port + 1
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def _reserve_block():
    for first in range(15_000, 32_000, _PORTS_PER_PROCESS):
        with suppress(OSError):
            atexit.register(socket.create_server(("127.0.0.1", first)).close)
            return first
    raise OSError("no block of ports is free")


def find_redis():
    path = f"{os.environ['PATH']}{os.pathsep}{TOOLS / 'bin'}"
    for _ in range(2):
        for name in (os.environ.get("TEST_REDIS_SERVER"), "redis-server", "valkey-server"):
            if found := name and shutil.which(name, path=path):
                return found
        subprocess.run([ROOT / ".ci" / "fetch-redis"], check=True)
    raise FileNotFoundError("redis-server")


class RedisServer:
    def __init__(self, folder, *options, program=None, config=None, **client_options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.folder = Path(folder, f"redis-{self.port}")
        self.folder.mkdir(parents=True)
        self._command = [program or find_redis()]
        if config is not None:
            (self.folder / "redis.conf").write_text(config)
            self._command.append(self.folder / "redis.conf")
        self._command += [*map(str, options), "--port", str(self.port), "--bind", "127.0.0.1"]
        self._command += ["--dir", self.folder] + ["--save", ""] * ("--sentinel" not in options)
        self.client = redis.Redis(
            "127.0.0.1", self.port, retry=Retry(NoBackoff(), 0), socket_timeout=20, **client_options
        )
        self.start()

    def start(self, *options):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*self._command, *options], stdout=log, stderr=log, start_new_session=True
            )
        wait_for(self._answers, "Redis to start")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    def now(self):
        seconds, micros = self.client.time()
        return seconds + micros / 1e6

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(redis.RedisError):
            return self.client.ping()
        return False
