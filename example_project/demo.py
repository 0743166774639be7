"""Runs the shop on a private Redis, kills its beats, and counts what ran."""

import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from example_project.sandbox import Sandbox

CELERY = [sys.executable, "-m", "celery", "-A", "example_project.shop"]
BEAT = [*CELERY, "beat", "-S", "celery_crond.Scheduler"]
OUTAGE = 7


class Demo(Sandbox):
    # How many readings it has printed.
    shown = 0

    def readings(self) -> list[tuple[datetime, bool]]:
        words = map(str.split, self.lines("usage.log"))
        return [(datetime.fromisoformat(slot), timing == "late") for slot, timing in words]

    def watch(self, is_done: Callable[[], object]) -> None:
        def print_news() -> object:
            has_finished = is_done()
            for slot, late in self.readings()[self.shown :]:
                print(f"   meter-usage ran for {slot:%H:%M:%S}{'  (caught up)' * late}", flush=True)
                self.shown += 1
            return has_finished

        self.wait_until(print_news)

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
    demo.start_redis()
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
    try:
        with Demo.open() as demo:
            is_right = play(demo)
    except KeyboardInterrupt:
        sys.exit("\nStopped.")
    sys.exit(0 if is_right else "These counts are wrong.")


if __name__ == "__main__":
    main()
