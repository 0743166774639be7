"""Processes on a private Redis, which all end with the program that started them."""

import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil

PATIENCE = 60


class Sandbox:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder = folder
        # A broker that the environment names for other apps must not get the demo's messages.
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("CELERY_")}
        self.env |= {"SHOP_REDIS": f"redis://127.0.0.1:{self.port}", "SHOP_DATA": str(folder)}
        self.env["TMPDIR"] = str(folder)
        self.processes: list[psutil.Popen] = []
        # The processes that should be running, by name.
        self.running: dict[str, psutil.Popen] = {}

    @classmethod
    @contextmanager
    def open(cls) -> Iterator[Self]:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        with tempfile.TemporaryDirectory() as folder, closing(cls(Path(folder))) as sandbox:
            yield sandbox

    def start_redis(self) -> None:
        server = shutil.which("redis-server") or shutil.which("valkey-server") or "redis-server"
        options = ("--port", str(self.port), "--bind", "127.0.0.1", "--save", "")
        self.start("Redis server", server, *options)

    def start(self, name: str, *command: str) -> None:
        try:
            with (self.folder / f"{name}.log").open("w") as log:
                self.running[name] = psutil.Popen(
                    command, env=self.env, stdout=log, stderr=log, start_new_session=True
                )
        except OSError as error:
            sys.exit(f"The {name} could not be started: {error}")
        self.processes.append(self.running[name])

    def stop(self, name: str, number: signal.Signals) -> None:
        process = self.running.pop(name)
        process.send_signal(number)
        process.wait(PATIENCE)

    def exit_if_one_died(self) -> None:
        for name, process in self.running.items():
            if (code := process.poll()) is not None:
                how = f"with exit code {code}" if code >= 0 else f"by {signal.Signals(-code).name}"
                sys.exit(f"The {name} ended {how}. {self.end_of_log(name)}")

    def wait_until(self, is_done: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            self.exit_if_one_died()
            if is_done():
                return
            if time.monotonic() > deadline:
                sys.exit("\n".join(["The demo is stuck.", *map(self.end_of_log, self.running)]))
            time.sleep(0.05)

    def end_of_log(self, name: str) -> str:
        return "\n".join([f"The end of the {name}'s log:", *self.lines(f"{name}.log")[-15:]])

    def close(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        family = []
        for process in self.processes:
            with suppress(psutil.Error, ProcessLookupError):
                family += [*process.children(recursive=True), process]
                # Not the worker's keeper, which has a group of its own: it cleans up, and ends.
                os.killpg(process.pid, signal.SIGKILL)
        psutil.wait_procs(family, timeout=2)

    def lines(self, name: str) -> list[str]:
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []
