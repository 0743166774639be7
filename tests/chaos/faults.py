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

from . import source
from .crontabs import BROKEN_TEXTS
from .world import BEATS, PATIENCE, WORKERS

YEAR = 365 * 86_400
# Nothing runs in the seconds that RabbitMQ takes to start, so it is restarted less often.
_WEIGHT_OF_RABBITMQ_RESTART = 0.5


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
    server = world.store.server if name == "store" else world.broker
    with world.store.reading:  # A kill also closes the connections of the test's own client.
        server.kill()
    time.sleep(1.5 * size)
    server.start()


def empty(world, name, size):
    world.store.empty()


def go_back(world, name, size):
    world.store.restart_from_snapshot(age=0.2 + 3 * size)


def drop_messages(world, name, size):
    world.dropped += world.broker.take_messages([f"celery@{WORKERS[0]}", "celery"], 0.3 + size)


def stop_runs(world, job, size):
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        with suppress(CrondError):  # None is running, or the store is down.
            return world.operator.control.stop(job, all=size > 0.5)
        time.sleep(0.1)
    return None


def fill(world, name, size):
    world.store.client.config_set("maxmemory", 1)
    time.sleep(0.2 + 1.5 * size)
    world.store.client.config_set("maxmemory", 0)


def pause(world, job, size):
    world.operator.pause_for(0.3 + 2 * size)


def sync_group(world, job, size):
    world.operator.remove_for(0.3 + 2 * size)


def edit_crontab(world, name, size):
    world.crontabs.edit(seconds_between_hosts=0.5 * size)


def break_crontab(world, name, size):
    """For longer than the second after which a file is read."""
    world.crontabs.break_for(name, BROKEN_TEXTS[int(size * len(BROKEN_TEXTS))], seconds=2)


def source_fails(world, name, size):
    _hold_up_source(world, source.FAILS, 1 + 2 * size)


def source_hangs(world, name, size):
    """The longest outlast the 5 s for which a beat waits."""
    _hold_up_source(world, source.HANGS, 1 + 6 * size**2)


def _hold_up_source(world, file, seconds):
    world.touch(file)
    time.sleep(seconds)
    (world.folder / file).unlink()


def channel_fails(world, name, size):
    world.webhook.status = 503
    time.sleep(0.5 + 3 * size)
    world.webhook.status = 200


def channel_hangs(world, name, size):
    world.webhook.is_answering.clear()
    time.sleep(0.5 + 3 * size)
    world.webhook.is_answering.set()


def lose_reply_to_a_run(world, job, size):
    """The broker gets the job's next run, and the beat that sent it is not told so."""
    proxies = world.to_broker.values()
    for proxy in proxies:
        proxy.lose_replies_from(job.encode())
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
    (pause, ["sometimes-paused"], 4),
    (sync_group, ["sometimes-in-group"], 4),
    (edit_crontab, ["crontab"], 4),
    (break_crontab, BEATS + WORKERS, 3),
    (source_fails, ["source"], 2),
    (source_hangs, ["source"], 2),
    (channel_fails, ["channel"], 2),
    (channel_hangs, ["channel"], 2),
    *(
        (_break_link(mode, "store", 3), BEATS + WORKERS, 9)
        for mode in ("refuse", "hang", "lose_replies")
    ),
    *((_break_link(mode, "broker", 4), BEATS, 7) for mode in ("refuse", "hang")),
    (_break_link("lose_replies", "broker", 2), BEATS, 8),
]


def plan_faults(seed, count, broker, mode):
    """Each kind comes once before any comes again by chance."""
    chance = random.Random(seed)
    if mode == "stock":
        return []
    if mode == "no-gate":
        # Under the other policies, a run that may not have been sent gives way to a later one.
        return [Fault(lose_reply_to_a_run, "plain-all-0", 0)] * count
    kinds = chance.sample(KINDS, len(KINDS))[:count]
    kinds += chance.choices(KINDS, [_weigh(*kind, broker) for kind in KINDS], k=count - len(kinds))
    return [Fault(strike, chance.choice(targets), chance.random()) for strike, targets, _ in kinds]


def _weigh(strike, targets, weight, broker):
    if (strike, targets, broker) == (restart, ["broker"], "rabbitmq"):
        return _WEIGHT_OF_RABBITMQ_RESTART
    return weight
