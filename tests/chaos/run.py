"""One seeded fault run, from start to verdict."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.support.waiting import wait_for

from .checks.evidence import Evidence, Struck
from .checks.verdict import reach_verdict
from .faults import plan_faults
from .settling import has_run_after, settle, wait_for_runs
from .world import PATIENCE, WORKERS, World

_AT_ONCE = 3
# A fault on one of these slows no beat, worker or server, so it comes on top of those.
_BESIDE_THE_FLEET = ("source", "channel", "crontab", "sometimes-paused", "sometimes-in-group")
# In seconds.
_READ_INTERVAL, _ONE_OFF_INTERVAL = 0.1, 1.0
_LONGEST_LAG = 15


def run_faults(folder, seed, count, *, broker="redis", mode="normal", plain_copies, pace):
    """`pace` is the seconds between faults."""
    with closing(World(folder, broker, mode, plain_copies)) as world:
        with _in_background(_keep_reading, world):
            world.operator.set_up()
            with ThreadPoolExecutor() as threads:
                list(threads.map(world.launch, WORKERS + world.beats))
            world.up_since = time.time()
            with _in_background(_keep_operating, world):
                wait_for_runs(world)
                struck = _strike(world, plan_faults(seed, count, broker, mode), pace)
            until, left_behind = settle(world)
        world.store.read_records()
        return reach_verdict(Evidence(world, struck, until), left_behind)


@contextmanager
def _in_background(function, world):
    """What the function raises is raised at the end of the block."""
    is_over = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(function, world, is_over)
        try:
            yield
        finally:
            is_over.set()
        running.result()


def _keep_reading(world, is_over):
    for turn in itertools.count():
        if is_over.wait(_READ_INTERVAL):
            return
        world.store.read_epoch()
        if turn % 8 == 0:
            world.store.read_records()


def _keep_operating(world, is_over):
    operator, losses = world.operator, world.store.losses

    def is_set_up():
        return not losses or losses[-1].at < operator.set_ups[-1].start

    while not is_over.wait(_ONE_OFF_INTERVAL):
        operator.add_one_off()
        # Not sooner, as that would hide whether the beats write back what they remember.
        if not is_set_up() and has_run_after(world, losses[-1].at + 1):
            operator.set_up()
    if not is_set_up():
        operator.set_up()


def _wait_until_caught_up(world):
    """More faults would put a fleet that is far behind only further behind."""
    what = "the fleet to catch up; on a slow or busy machine, lower --plain-jobs"
    wait_for(lambda: has_run_after(world, time.time() - _LONGEST_LAG), what, PATIENCE)


def _strike(world, faults, pace):
    room = threading.Semaphore(_AT_ONCE)

    def strike(fault):
        try:
            with world.busy[fault.target]:
                start = time.time()
                fault.strike(world, fault.target, fault.size)
                return Struck(fault.kind, fault.target, start, time.time())
        finally:
            if fault.target not in _BESIDE_THE_FLEET:
                room.release()

    with ThreadPoolExecutor(_AT_ONCE + len(_BESIDE_THE_FLEET)) as threads:
        begun = []
        for fault in faults:
            next_at = time.monotonic() + pace
            _wait_until_caught_up(world)
            if fault.target not in _BESIDE_THE_FLEET:
                room.acquire()
            begun.append(threads.submit(strike, fault))
            time.sleep(max(next_at - time.monotonic(), 0))
        return [future.result() for future in begun]
