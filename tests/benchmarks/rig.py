"""One beat, or a few, on a private Redis, and ways to watch them from outside."""

import json
import re
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.fleet import Fleet
from tests.support.waiting import wait_for

from .queues import RedisQueue

SCHEDULERS = {
    "celery-crond": "celery_crond.Scheduler",
    "RedBeat": "redbeat.RedBeatScheduler",
    "stock beat": "celery.beat.PersistentScheduler",
}
OURS, REDBEAT, STOCK = SCHEDULERS
PATIENCE = 900
EVERY_MINUTE = {"minute": "*"}
NEVER_SOON = {"minute": 0, "hour": 0, "day_of_month": 29, "month_of_year": 2}


@contextmanager
def open_rig(jobs, schedule=EVERY_MINUTE, *, queue=RedisQueue, tracer=None, round_trip=0):
    """`schedule` is text, seconds, or a dict of the arguments of Celery's `crontab`.

    `tracer` is "receiver" or "sentry". `round_trip` is the seconds that are added to each call to
    the broker and the store.
    """
    with tempfile.TemporaryDirectory() as folder, closing(Rig(folder)) as rig:
        rig.may_fork = False  # Start-up and memory are measured.
        rig.configure()
        broker = rig.queue = queue(rig)
        store_url = rig.reach(rig.redis, round_trip).url
        conf = {"crond_redis_url": store_url, "redbeat_redis_url": store_url, **broker.conf}
        conf["broker_url"] = broker.url_for(rig.reach(broker.server, round_trip).port)
        plan = {"jobs": jobs, "schedule": schedule, "tracer": tracer, "conf": conf}
        rig.env["PLAN"] = json.dumps(plan)
        with closing(broker):
            yield rig


class Rig(Fleet):
    def reach(self, server, round_trip):
        """The server, or a proxy that puts it that many seconds away."""
        if not round_trip:
            return server
        proxy = self.proxy(server)
        proxy.delay = round_trip / 2
        return proxy

    def start_beat(self, name):
        """Returns the process once its schedule is set up, with the seconds that this took."""
        started = time.time()
        beat = self.beat(module="tests.benchmarks.measured", scheduler=SCHEDULERS[name], wait=False)
        ready = self.folder / f"ready-{beat.pid}"
        wait_for(lambda: ready.exists() or beat.poll() is not None, patience=PATIENCE)
        assert beat.poll() is None, self.logs()
        beat.start_up = ready.stat().st_mtime - started
        return beat

    def watch_burst(self, jobs, period, give_up_after=None, offset=0):
        """The seconds from the next slot to its first and its last message, and how many came."""
        assert not self.queue.count(), "a slot passed before the watch began"
        self.queue.await_message()
        first = time.time()
        slot = first - (first - offset) % period
        while (count := self.queue.count()) < jobs:
            if time.time() > slot + (give_up_after or period):
                break
            time.sleep(0.005 if time.time() < slot + 3 else 0.05)
        last = time.time()
        self.queue.clear()
        return first - slot, last - slot, count

    def skip_to_quiet(self, jobs):
        """Lets a burst that began during start-up pass."""
        if self.queue.count():
            wait_for(lambda: self.queue.count() % jobs == 0, patience=PATIENCE)
            self.queue.clear()

    def log_slow_scripts(self):
        """From now on, for `slowest_script_ms`."""
        self.redis.client.config_set("slowlog-log-slower-than", 2000)
        self.redis.client.config_set("slowlog-max-len", 100_000)

    def slowest_script_ms(self):
        entries = self.redis.client.slowlog_get(-1)
        scripts = [e["duration"] for e in entries if e["command"].upper().startswith(b"EVAL")]
        return max(scripts, default=0) / 1000


def cpu_seconds(process):
    """Finer than the kernel's ticks, where Linux keeps it."""
    threads = list(Path(f"/proc/{process.pid}/task").glob("*/schedstat"))
    if threads:
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
    return sum(process.cpu_times()[:2])


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status")
    if status.exists():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024
    return process.memory_info().rss / 2**20


def wait_for_room(seconds, period=60):
    """Until the next slot is at least that far away, and no further than it must be."""
    time.sleep((period - time.time() % period - seconds) % period)
