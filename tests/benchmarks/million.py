"""A million hourly jobs that were added at run time, with two beats and a worker."""

import time
from statistics import median, quantiles

from tests.support.waiting import wait_for

from .rig import PATIENCE, open_rig, peak_megabytes
from .worker_app import add_empty_tasks, note_sends

JOBS, ADDED_AT_ONCE = 1_000_000, 10_000
WATCHED_SECONDS = 120
SCHEDULES = {"spread over the seconds": "H H * * * *", "spread over the minutes": "H * * * *"}


def add_jobs(control, schedule):
    for first in range(0, JOBS, ADDED_AT_ONCE):
        names = (f"tenant-{number:07}" for number in range(first, first + ADDED_AT_ONCE))
        control.add_many(
            {name: {"task": "empty", "args": [name], "schedule": schedule} for name in names}
        )


def watch_delays(rig):
    """The seconds from slot to broker, for each run of the next two minutes."""
    start = time.time() + 1
    time.sleep(1 + WATCHED_SECONDS)
    wait_for(lambda: not rig.queue.count(), patience=PATIENCE)
    sends = (map(float, line.split()) for line in (rig.folder / "sends").read_text().splitlines())
    return [sent - slot for slot, sent in sends if start <= slot < start + WATCHED_SECONDS]


def measure(report, what, schedule):
    with open_rig(0) as rig:
        rig.configure({}, add_empty_tasks, in_processes=[note_sends], crond_history_limit=50)
        client = rig.redis.client
        rig.log_slow_scripts()
        rig.worker()
        beats = [rig.beat(wait=False), rig.beat(wait=False)]
        wait_for(lambda: len(rig.control.hosts()["beats"]) == len(beats))
        empty, started = client.info("memory")["used_memory"], time.monotonic()
        add_jobs(rig.control, schedule)
        report.line(f"{what}: added in {time.monotonic() - started:.0f} s")
        stored = (client.info("memory")["used_memory"] - empty) / JOBS
        delays = watch_delays(rig)
        assert len(delays) > 0.97 * JOBS * WATCHED_SECONDS / 3600
        report.line(
            f"{what}: {len(delays)} runs were sent after a median of {median(delays):.2f} s, and "
            f"the last after {max(delays):.2f} s"
        )
        for name, figure, limit in (
            ("s within which 99% were sent", quantiles(delays, n=100)[-1], 1),
            ("peak MB of a beat", max(map(peak_megabytes, beats)), 100),
            ("bytes a job in Redis, when all are added", stored, 1024),
            ("ms of the slowest script", rig.slowest_script_ms(), 20),
        ):
            report.within(f"{what}: {name}, and the limit", [figure], [limit], 1)


def million(report, repeats):
    for what, schedule in SCHEDULES.items():
        measure(report, what, schedule)
