"""The faults. Each undoes itself before it returns."""

import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from celery_crond import CrondError
from tests.support.fleet import is_keeper, send_to_all
from tests.support.waiting import wait_for

from .world import BEATS, PATIENCE, WORKERS

YEAR = 365 * 86_400


class Fault(NamedTuple):
    strike: Callable
    target: str
    # From 0 to 1: how long it lasts, or which of several things it picks.
    size: float

    @property
    def kind(self):
        return self.strike.__name__


def kill(world, name, size):
    world.end(name, signal.SIGKILL)
    world.launch(name)


def terminate(world, name, size):
    world.end(name, signal.SIGTERM)
    world.launch(name)


def freeze(world, name, size):
    frozen = world.tree(name) if name in WORKERS else [world.members[name]]
    send_to_all(frozen, signal.SIGSTOP)
    time.sleep(0.2 + 4.5 * size**2)
    send_to_all(frozen, signal.SIGCONT)


def lose_host(world, name, size):
    world.lose(name)
    world.launch(name)


def kill_pool_process(world, name, size):
    pool = [child for child in world.members[name].children() if not is_keeper(child)]
    send_to_all(pool[int(size * len(pool)) :][:1], signal.SIGKILL)


def kill_keepers(world, name, size):
    send_to_all([p for p in world.tree(name) if is_keeper(p)], signal.SIGKILL)


def set_clock_wrong(world, name, size):
    world.end(name, signal.SIGKILL)
    world.launch(name, SHIFT=str((-YEAR, -90, 7, YEAR)[int(size * 4)]))


def deploy(world, name, size):
    world.version = 1 - world.version
    for beat in BEATS:
        with world.busy[beat]:
            terminate(world, beat, size)


def restart(world, name, size):
    server = getattr(world, name)
    with world.reading:  # A kill also closes the connections of the test's own client.
        server.kill()
    time.sleep(1.5 * size)
    server.start()


def empty(world, name, size):
    world.empty_store()


def go_back(world, name, size):
    world.restart_store_from_snapshot(age=0.2 + 3 * size)


def drop_messages(world, name, size):
    """Takes its share of the messages, as a worker that then forgets them would."""
    deadline, queues = time.monotonic() + 0.3 + size, [f"celery@{WORKERS[0]}", "celery"]
    while time.monotonic() < deadline:
        world.dropped += world.broker.client.brpop(queues, 0.1) is not None


def stop_runs(world, job, size):
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        with suppress(CrondError):  # None is running, or the store is down.
            return world.operator.stop(job, all=size > 0.5)
        time.sleep(0.1)
    return None


def fill(world, name, size):
    world.store.client.config_set("maxmemory", 1)
    time.sleep(0.2 + 1.5 * size)
    world.store.client.config_set("maxmemory", 0)


def lose_reply_to_a_run(world, job, size):
    """The broker gets the job's next run, and the beat that sent it is not told so."""
    proxies = world.to_broker.values()
    for proxy in proxies:
        proxy.lose_replies_from(f'"{job}"'.encode())
    wait_for(lambda: any(proxy.has_lost_a_reply for proxy in proxies), job, PATIENCE)
    for proxy in proxies:
        proxy.mend()
    # A job's runs go out in order, so when a later one starts, that run has been sent again.
    world.wait_for_slots(job)


def _break_link(mode, link, longest):
    def strike(world, name, size):
        proxy = getattr(world, f"to_{link}")[name]
        proxy.set(mode)
        time.sleep(0.2 + longest * size**2)
        proxy.set("pass")

    strike.__name__ = f"{link}_{mode}"
    return strike


# Each with its possible targets and its weight.
KINDS = [
    (kill, BEATS, 6),
    (terminate, BEATS, 4),
    (freeze, BEATS, 12),
    (set_clock_wrong, BEATS, 2),
    (deploy, ["schedule"], 1.5),
    (kill, WORKERS, 1.5),
    (terminate, WORKERS, 1.5),
    (freeze, WORKERS, 4),
    (lose_host, WORKERS, 1.5),
    (kill_pool_process, WORKERS[:1], 3),
    (kill_keepers, WORKERS, 3),
    (restart, ["store"], 4),
    (empty, ["store"], 1),
    (go_back, ["store"], 2),
    (fill, ["store"], 3),
    (drop_messages, ["broker"], 5),
    (stop_runs, ["stopped"], 5),
    (restart, ["broker"], 2),
    *(
        (_break_link(mode, "store", 3), BEATS + WORKERS, 9)
        for mode in ("refuse", "hang", "lose_replies")
    ),
    *((_break_link(mode, "broker", 4), BEATS, 7) for mode in ("refuse", "hang")),
    (_break_link("lose_replies", "broker", 2), BEATS, 8),
]


def plan_faults(seed, count, mode):
    """Each kind comes once before any comes again by chance."""
    chance = random.Random(seed)
    if mode == "stock":
        return []
    if mode == "no-gate":
        # Under the other policies, a run that may not have been sent gives way to a later one.
        return [Fault(lose_reply_to_a_run, "plain-all-0", 0)] * count
    kinds = chance.sample(KINDS, len(KINDS))[:count]
    kinds += chance.choices(KINDS, [weight for *_, weight in KINDS], k=count - len(kinds))
    return [Fault(strike, chance.choice(targets), chance.random()) for strike, targets, _ in kinds]
