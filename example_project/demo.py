"""Runs the shop on a private Redis, kills its beats, and counts what ran."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

CELERY = [sys.executable, "-m", "celery", "-A", "example_project.shop"]
BEAT = [*CELERY, "beat", "-S", "celery_crond.Scheduler"]
OUTAGE = 7
PATIENCE = 60


class Demo:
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
        self.shown = 0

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

    def readings(self) -> list[tuple[datetime, bool]]:
        words = map(str.split, self.lines("usage.log"))
        return [(datetime.fromisoformat(slot), timing == "late") for slot, timing in words]

    def watch(self, is_done: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            self.exit_if_one_died()
            has_finished = is_done()
            for slot, late in self.readings()[self.shown :]:
                print(f"   meter-usage ran for {slot:%H:%M:%S}{'  (caught up)' * late}", flush=True)
                self.shown += 1
            if has_finished:
                return
            if time.monotonic() > deadline:
                sys.exit("\n".join(["The demo is stuck.", *map(self.end_of_log, self.running)]))
            time.sleep(0.05)

    def watch_runs(self, count: int) -> None:
        """Until that many slots that are still to come have run."""
        now = datetime.now(UTC)
        self.watch(lambda: sum(slot > now for slot, _ in self.readings()) >= count)

    def crond(self, *words: str) -> str:
        command = [*CELERY, "crond", *words]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True)
        if done.returncode:
            self.exit_if_one_died()
            sys.exit(f"`crond {' '.join(words)}` failed:\n{done.stderr}")
        return done.stdout


def play(demo: Demo) -> bool:
    print("1. Starting a private Redis, a worker and two beats.", flush=True)
    server = shutil.which("redis-server") or shutil.which("valkey-server") or "redis-server"
    demo.start(
        "Redis server", server, "--port", str(demo.port), "--bind", "127.0.0.1", "--save", ""
    )
    demo.start("worker", *CELERY, "worker", "--concurrency", "2")
    demo.start("first beat", *BEAT)
    demo.start("second beat", *BEAT)
    demo.watch(lambda: demo.readings() and demo.crond("hosts").count("\nbeat") == 2)
    demo.watch_runs(3)

    print("2. Killing one beat. The other carries on, with no gap.", flush=True)
    demo.stop("first beat", signal.SIGKILL)
    demo.watch_runs(5)

    print(f"3. Killing the other. No beat runs for {OUTAGE} seconds.", flush=True)
    demo.stop("second beat", signal.SIGKILL)
    down = datetime.now(UTC)
    demo.watch(lambda: (datetime.now(UTC) - down).total_seconds() > OUTAGE)

    print("4. Starting a beat. It catches up from the checkpoint in Redis.", flush=True)
    back = datetime.now(UTC)
    demo.start("third beat", *BEAT)
    demo.watch_runs(5)
    demo.stop("third beat", signal.SIGTERM)
    demo.watch(lambda: "sent" not in demo.crond("history", "meter-usage"))

    backups = [line for line in demo.lines("commands.log") if line.startswith("backed up")]
    print(f"5. The shell job `backup` ran too. It last said: {(backups or ['nothing'])[-1]}")
    print(f"\n$ celery -A example_project.shop crond list\n{demo.crond('list')}")

    runs = Counter(slot for slot, _ in demo.readings())
    slots = round((max(runs) - min(runs)).total_seconds()) + 1
    missing, doubled = slots - len(runs), runs.total() - len(runs)
    caught_up = sum(down < slot < back for slot in runs)
    print(
        f"{slots} slots, {runs.total()} runs: {missing} missing, {doubled} doubled, "
        f"{caught_up} caught up from the outage. {len(backups)} backups."
    )
    return not missing and not doubled and caught_up >= OUTAGE - 1 and bool(backups)


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as folder, closing(Demo(Path(folder))) as demo:
            is_right = play(demo)
    except KeyboardInterrupt:
        sys.exit("\nStopped.")
    sys.exit(0 if is_right else "These counts are wrong.")


if __name__ == "__main__":
    main()
