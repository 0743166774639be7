"""What it costs to catch up runs that must go one at a time."""

import time
from collections import Counter
from statistics import median

from celery_crond import Scheduler
from tests.support.fleet import every
from tests.support.store import rewind
from tests.support.waiting import wait_for

from .line_app import add_tasks, note_arrivals
from .rig import PATIENCE, cpu_seconds, open_rig

JOBS, BEHIND, BODY, PROCESSES = 5, 1000, 0.02, 4


def fall_behind(rig, task, jobs, slots, body):
    names = [f"job-{number}" for number in range(jobs)]
    entries = {name: every(3600, name, body, task=task, catch_up_limit=slots) for name in names}
    app = rig.configure(entries, add_tasks, in_processes=[note_arrivals], crond_history_limit=50)
    Scheduler(app).close()
    for name in names:
        rewind(rig, name, (slots - 1) * 3600 + 1)
    return names


def fill_the_queue(rig, runs):
    """The worst case: the beat can't see the lock, and no worker is up to tell it."""
    rig.configure(rig.app.conf.beat_schedule, module="without_tasks", crond_history_limit=50)
    rig.beat(module="without_tasks")
    wait_for(lambda: rig.redis.client.llen("celery") == runs)


def await_runs(rig, names, slots):
    """Returns the seconds from the first message's arrival to the last run's end."""
    control = rig.control
    while sum(job["counts"].get("succeeded", 0) for job in control.list()) < len(names) * slots:
        time.sleep(0.5)
    return rig.ledger.read("end")[-1]["at"] - rig.ledger.read("arrived")[0]["at"]


def line(report, repeats):
    def catch_up(task, sees_lock):
        with open_rig(0) as rig:
            names = fall_behind(rig, task, JOBS, BEHIND, BODY)
            if not sees_lock:
                fill_the_queue(rig, JOBS * BEHIND)
            rig.worker(size=PROCESSES)
            if sees_lock:
                rig.beat()
            seconds = await_runs(rig, names, BEHIND)
            assert task == "free" or all(
                rig.ledger.slots(n) == sorted(rig.ledger.slots(n)) for n in names
            )
            return seconds, max(Counter(note["id"] for note in rig.ledger.read("arrived")).values())

    def compare(sees_lock):
        rounds = [
            (*catch_up("locked", sees_lock), *catch_up("free", sees_lock)) for _ in range(repeats)
        ]
        locked, publishes, free, _ = zip(*rounds, strict=True)
        report.within("the most publishes of one run, and three", [max(publishes)], [3], 1)
        return locked, free

    report.within("s for 5,000 runs of five locked jobs, and with no lock", *compare(True), 1.5)
    locked, free = map(median, compare(False))
    report.line(
        f"the same if each is published first: {locked:.1f} s and {free:.1f} s: "
        f"ratio {locked / free:.2f}"
    )


def long_line(report, repeats):
    def cpu_per_run(slots):
        with open_rig(0) as rig:
            names = fall_behind(rig, "locked", 1, slots, 0)
            rig.worker(size=PROCESSES)
            rig.beat()
            processes = [*rig.family(), rig.redis.process]
            before = sum(map(cpu_seconds, processes))
            await_runs(rig, names, slots)
            return (sum(map(cpu_seconds, processes)) - before) / slots * 1000

    many, few = ([cpu_per_run(slots) for _ in range(repeats)] for slots in (10_000, 1000))
    report.within("ms of CPU for each run of a line of 10,000, and of 1,000", many, few, 1.2)


def bystander(report, repeats):
    def wait_behind(task):
        with open_rig(0) as rig:
            fall_behind(rig, task, JOBS, BEHIND, BODY if task == "locked" else 0)
            fill_the_queue(rig, JOBS * BEHIND)
            rig.app.send_task("work", kwargs={"is_bystander": True})
            rig.worker(size=PROCESSES)
            (start,) = wait_for(
                lambda: rig.ledger.read("start", is_bystander=True), patience=PATIENCE
            )
            return start["at"] - rig.ledger.read("arrived")[0]["at"]

    locked, empty = ([wait_behind(task) for _ in range(repeats)] for task in ("locked", "free"))
    what = "s that a task waits behind 5,000 locked runs, and behind 5,000 that do nothing"
    report.within(what, locked, empty, 1.1)
