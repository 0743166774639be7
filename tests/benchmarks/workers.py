"""What a scheduled run costs a worker, beside a plain task."""

import time

from tests.support.waiting import wait_for

from .rig import PATIENCE, open_rig
from .worker_app import add_empty_tasks

RUNS, PROCESSES = 6000, 4
# The first runs wait for the worker's keeper to start, and the last are in its prefetch.
LEFT_OUT = 500


def fill_queue(rig, task, *, is_scheduled):
    names = [f"job-{number}" for number in range(RUNS)]
    slot = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 4))
    entries = {name: {"task": task, "args": [name], "schedule": slot} for name in names}
    app = rig.configure(entries if is_scheduled else {}, add_empty_tasks, crond_history_limit=50)
    if is_scheduled:
        rig.beat(wait=False)
    else:
        for name in names:
            app.tasks[task].delay(name)
    wait_for(lambda: rig.queue.count() == RUNS)


def time_worker(rig):
    """Runs a second, by how fast the queue shrinks."""

    def await_count(most):
        deadline = time.monotonic() + PATIENCE
        while (count := rig.queue.count()) > most:
            assert time.monotonic() < deadline, rig.logs()
            time.sleep(0.02)
        return count, time.perf_counter()

    rig.worker(size=PROCESSES)
    (before, started), (after, ended) = await_count(RUNS - LEFT_OUT), await_count(LEFT_OUT)
    return (before - after) / (ended - started)


def measure_rate(task, *, is_scheduled):
    with open_rig(0) as rig:
        fill_queue(rig, task, is_scheduled=is_scheduled)
        rate = time_worker(rig)
        if is_scheduled:
            wait_for(lambda: not rig.control.list(state="running") and not rig.queue.count())
            assert rig.control.show(f"job-{RUNS // 2}")["counts"] == {"succeeded": 1}
        return rate


def throughput(report, repeats):
    rounds = [
        (
            measure_rate("empty", is_scheduled=False),
            measure_rate("empty", is_scheduled=True),
            measure_rate("locked", is_scheduled=True),
        )
        for _ in range(repeats)
    ]
    plain, scheduled, locked = zip(*rounds, strict=True)
    report.at_least("scheduled runs a second, and plain tasks", scheduled, plain, 0.8)
    report.at_least("scheduled and locked runs a second, and plain tasks", locked, plain, 0.6)
