"""One seeded fault run, from start to verdict."""

import signal
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import redis

from tests.support.store import key
from tests.support.waiting import wait_for

from .checker import Checker, Struck
from .faults import plan_faults
from .world import PATIENCE, WORKERS, World

_AT_ONCE = 3


def run_faults(folder, seed, count, *, mode="normal", plain_copies=7, pace=1.0):
    """`pace` is the seconds between faults. Returns the checker, which has the results."""
    with closing(World(folder, mode, plain_copies)) as world:
        world.busy, epochs, is_over = defaultdict(threading.Lock), set(), threading.Event()
        reader = threading.Thread(target=_keep_reading, args=(world, epochs, is_over), daemon=True)
        reader.start()
        try:
            with ThreadPoolExecutor() as threads:
                list(threads.map(world.launch, WORKERS + world.beats))
            world.up_since = time.time()
            _wait_for_runs(world)
            struck = _strike(world, plan_faults(seed, count, mode), pace)
            until, stuck = _settle(world)
        finally:
            is_over.set()
            reader.join()
        world.read_records()
        checker = Checker(world, struck, epochs, until)
        checker.check()
        checker.check_size(*world.count_entries())
        errors = [f"{event['process']}" for event in world.events.read("tick_error")]
        for name, found in {**stuck, "process": world.complaints, "tick error": errors}.items():
            if found:
                checker.violations[name] += map(str, found)
        checker.faults, checker.dropped = struck, world.dropped
        return checker


def _keep_reading(world, epochs, is_over):
    while not is_over.wait(0.1):
        with suppress(redis.RedisError, TypeError), world.reading:
            epochs.add(int(world.store.client.hget(key("meta", "chaos"), "epoch_since")))
        if int(time.time() * 10) % 10 == 0:
            world.read_records()


def _strike(world, faults, pace):
    room = threading.Semaphore(_AT_ONCE)

    def strike(fault):
        try:
            with world.busy[fault.target]:
                start = time.time()
                fault.strike(world, fault.target, fault.size)
                return Struck(fault.kind, fault.target, start, time.time())
        finally:
            room.release()

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        begun = []
        for fault in faults:
            room.acquire()
            begun.append(threads.submit(strike, fault))
            time.sleep(pace)
        return [future.result() for future in begun]


def _wait_for_runs(world):
    """Until slots that are still to come have run."""
    after = time.time() + 2

    def has_run():
        notes = world.ledger.read()[-300:]
        return any(note.get("slot", 0) > after for note in notes if note["event"] == "start")

    wait_for(has_run, "runs", PATIENCE)


def _settle(world):
    """Lets all catch up, and stops it. Returns the last slot to check, and what was left behind."""
    calm, stuck = int(time.time() * 1000), {}

    def left_after(what, find, patience=PATIENCE):
        with suppress(TimeoutError):
            wait_for(lambda: not find(), patience=patience)
        stuck[what] = list(find())

    def without_success():
        world.read_records()
        # Jobs that share a lock may lose each race for it, and a deploy takes one job away.
        return [
            name
            for name, records in world.records.items()
            if not name.startswith(("only-in", "sharing-latest", "sharing-none"))
            and not any(s > calm and r["outcome"] == "succeeded" for s, r in list(records.items()))
        ]

    def stuck_runs():
        # No beat can send a run of the job that a deploy took away. It is closed after a day.
        undeclared = f"only-in-{1 - world.version}"
        return [
            (job, slot) for job, slot in world.open_runs() if slot <= calm and job != undeclared
        ]

    _wait_for_runs(world)
    if world.mode == "normal":
        left_after("stuck job", without_success)
        left_after("stuck run", stuck_runs)
    for group in (world.beats, WORKERS):
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda name: world.end(name, signal.SIGTERM), group))
    left_after("orphan process", lambda: [process.pid for process in world.family()], 15)
    stuck["stuck lock"] = [
        name
        for name, lock in world.store.client.hgetall(key("locks", "chaos")).items()
        if int(lock.split()[0]) > time.time() * 1000
    ]
    return calm, stuck
