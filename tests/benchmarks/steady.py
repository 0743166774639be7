"""What costs something all the time: an idle beat, a fast job, a lock, a stop, the gate."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import mean, median, quantiles

from celery_crond import Scheduler, hold_lock
from tests.support.busy_host import TIMEOUT, time_out_on_a_busy_host
from tests.support.fleet import every
from tests.support.locked_task import add_locked_task
from tests.support.store import slot_of, tick_until
from tests.support.waiting import wait_for

from .bursts import JOBS
from .rig import NEVER_SOON, OURS, SCHEDULERS, STOCK, cpu_seconds, open_rig

# Stock beat wakes every 300 s, so a shorter look would see none of its work.
IDLE_SECONDS = 310


def idle(report, repeats):
    with ExitStack() as stack:
        plans = [(OURS, JOBS), (STOCK, JOBS), (OURS, 10)]
        rigs = [stack.enter_context(open_rig(jobs, NEVER_SOON)) for _, jobs in plans]
        beats = [rig.start_beat(name) for rig, (name, _) in zip(rigs, plans, strict=True)]
        time.sleep(10)
        before = [cpu_seconds(beat) for beat in beats]
        for rig in rigs:
            rig.redis.client.config_resetstat()
        time.sleep(IDLE_SECONDS)
        used = [cpu_seconds(beat) - start for beat, start in zip(beats, before, strict=True)]
        many, few = (rigs[at].redis.client.info("commandstats")["cmdstat_evalsha"] for at in (0, 2))
    report.within(f"idle CPU s in {IDLE_SECONDS} s, and stock beat's", used[:1], used[1:2], 1)
    report.within("idle Redis calls with 10,000 jobs and 10", [many["calls"]], [few["calls"]], 1.05)


def punctuality(report, repeats):
    def watch(rig):
        rig.redis.client.unlink("celery")
        return [(rig.redis.client.brpop("celery", 15)[1], time.time()) for _ in range(61)]

    with ExitStack() as stack, ThreadPoolExecutor(3) as threads:
        rigs = {name: stack.enter_context(open_rig(1, 1.0)) for name in SCHEDULERS}
        for name, rig in rigs.items():
            rig.start_beat(name)
        time.sleep(2)
        seen = dict(zip(rigs, threads.map(watch, rigs.values()), strict=True))
    for name, arrivals in seen.items():
        # The peers' messages name no slot, so their grid begins at their first message.
        start = slot_of(json.loads(arrivals[0][0])) if name == OURS else arrivals[0][1]
        delays = [(at - start - number) * 1000 for number, (_, at) in enumerate(arrivals)]
        drift = median(delays[-5:]) - median(delays[:5])
        worst = quantiles(delays, n=100, method="inclusive")[-1]
        report.line(
            f"a 1 s job on {name}: median delay {median(delays):.1f} ms, 99th percentile "
            f"{worst:.1f} ms, drift {drift:.1f} ms a minute"
        )


def lock(report, repeats):
    def micros(make, count, pause):
        times = []
        for _ in range(count):
            time.sleep(pause)
            started = time.perf_counter()
            with make():
                pass
            times.append(time.perf_counter() - started)
        return mean(times) * 1e6

    with open_rig(0) as rig:
        locks = (
            lambda: hold_lock("a", app=rig.app),
            lambda: rig.redis.client.lock("b", timeout=120),
        )
        for what, count, pause in (("back to back", 2000, 0), ("every 0.25 s", 20, 0.25)):
            rounds = [[micros(m, count, pause) for m in locks] for _ in range(1 + 3 * repeats)]
            figures = zip(*rounds[1:], strict=True)
            report.within(f"µs to take and release a lock {what}, and redis-py's", *figures, 2)


def greenlets(report, repeats):
    def cpu_per_task(count):
        with open_rig(0) as rig:
            app, worker = rig.configure({}, add_locked_task), rig.worker(pool="gevent", size=count)
            before = cpu_seconds(worker)
            for number in range(count):
                app.send_task("locked", ["sleep", 10], {"number": number})
            rig.wait_for_note("end", count)
            wait_for(lambda: not rig.control.locks())
            return (cpu_seconds(worker) - before) / count * 1000

    many, few = ([cpu_per_task(count) for _ in range(repeats)] for count in (2000, 200))
    report.within("ms of CPU for each of 2,000 locked greenlets, and of 200", many, few, 1.5)


def stops(report, repeats):
    def latest_sigterm(pool):
        with open_rig(0) as rig:
            time_out_on_a_busy_host(rig, pool, commands=64, others=500)
            times = (map(float, run["output"].split()) for run in rig.control.history(limit=64))
            return max(stopped - started for started, stopped in times)

    for pool in ("threads", "prefork"):
        seconds = [latest_sigterm(pool) for _ in range(repeats)]
        what = f"s until the last of 64 commands on {pool} has its SIGTERM, and their timeout"
        report.within(what, seconds, [TIMEOUT], 1.5)


def gate(report, repeats):
    runs = 200
    with open_rig(0) as rig:
        store = rig.another_redis()
        proxy, calls = rig.proxy(store), []
        proxy.on_request = calls.append
        rig.configure(module="counted", crond_redis_url=proxy.url, crond_namespace="shop")
        app = rig.configure({"a": every(0.005)}, crond_redis_url=store.url, crond_namespace="shop")
        rig.worker(module="counted", size=1)
        for _ in range(runs):
            app.send_task("work")
        rig.wait_for_note("end", runs)
        plain = len(calls)
        tick_until(Scheduler(app), lambda: len(rig.ledger.slots("a")) > runs)
        rig.drain()
        own = sum(call.count(b"EVALSHA") for call in calls if b'"job":"a"' in call)
        report.line(
            f"round trips: {own / len(rig.ledger.slots('a')):.2f} a scheduled run, "
            f"{plain / runs:.2f} any other task"
        )
        kept = store.client.memory_usage("crond:{shop}:v1:history:a", samples=0)
        report.line(f"{kept / len(rig.ledger.slots('a')):.0f} bytes a recorded run")
