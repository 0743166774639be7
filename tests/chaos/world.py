"""The processes of a fault run: a store, a broker, three beats and two workers."""

import json
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import psutil
import redis

from celery_crond import Control
from tests.support.fleet import SCHEDULER, Fleet, keeper_home, send_to_all
from tests.support.store import key
from tests.support.waiting import wait_for

from .jobs import HOSTS, jobs_of, name_of

# Each write reaches the kernel before its reply, so a killed server loses nothing.
DURABLE = ("--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-min-size", "4mb")
BEATS, WORKERS = ("beat-0", "beat-1", "beat-2"), HOSTS
PATIENCE = 90


class Loss(NamedTuple):
    """The store was emptied, or went back to a snapshot."""

    at: float
    # The runs that were open then, and each job's checkpoint as far back as the store could be.
    open_runs: set
    checkpoints: dict
    snapshot_at: float | None = None


class World(Fleet):
    def __init__(self, folder, mode, plain_copies):
        super().__init__(folder, *DURABLE, "--databases", 256)
        self.store, self.broker = self.redis, self.another_redis(*DURABLE)
        self.mode, self.version = mode, 0
        if mode == "normal":
            self.may_fork = False  # The time that a start takes is part of a fault.
        self.jobs = jobs_of(1, plain_copies) | jobs_of(0, plain_copies)
        self.env |= {"MODE": mode, "COPIES": str(plain_copies)}
        self.beats = BEATS[:2] if mode == "stock" else BEATS
        self.to_store = {name: self.proxy(self.store) for name in BEATS + WORKERS}
        self.to_broker = {name: self.proxy(self.broker) for name in BEATS}
        self.members = {}
        # When all of them had first started.
        self.up_since = 0
        self.complaints = []
        # What the store has said, read often enough that its short history loses nothing.
        self.records = {name: {} for name in self.jobs}
        self.lost_attempts = Counter()
        self.losses = []
        self.dropped = 0
        store = {"crond_redis_url": self.store.url, "crond_namespace": "chaos"}
        self.operator = Control(self.configure(**store))
        self.reading = threading.Lock()

    def launch(self, name, **env):
        env |= {"STORE": self.to_store[name].url, "VERSION": str(self.version)}
        given = {"module": "tests.chaos.app", "wait": False, **env}
        if name in WORKERS:
            pool = "prefork" if name == WORKERS[0] else "threads"
            process = self.worker(pool=pool, size=3, BROKER=self.broker.url, HOST=name, **given)
        else:
            scheduler = "celery.beat.Scheduler" if self.mode == "stock" else SCHEDULER
            process = self.beat(scheduler=scheduler, BROKER=self.to_broker[name].url, **given)
        self.members[name] = process
        mark = f'"pid": {process.pid}}}'.encode()
        with self.ledger.path.open("ab+") as ledger:
            wait_for(lambda: mark in ledger.read() or process.poll() is not None, name, PATIENCE)

    def end(self, name, number):
        process = self.members.pop(name)
        if process.poll() is not None:
            return self.complaints.append(f"{name} had exited by itself: {process.log}")
        process.send_signal(number)
        try:
            code = process.wait(15 if name in BEATS else PATIENCE)
        except psutil.TimeoutExpired:
            code = "nothing in time"
            process.kill()
        if number == signal.SIGTERM and code != 0:
            self.complaints.append(f"{name} answered SIGTERM with {code}: {process.log}")
        return None

    def tree(self, name):
        with suppress(psutil.Error):
            root = self.members[name]
            # A keeper whose parent was killed is no longer among the worker's descendants.
            mark = f"-{root.pid}-"
            keepers = [k for k in self.keepers() if (home := keeper_home(k)) and mark in home.name]
            return list({root, *root.children(recursive=True), *keepers})
        return []

    def lose(self, name):
        send_to_all(self.tree(name), signal.SIGSTOP)
        others = [p for p in self.tree(name) if p != self.members[name]]
        self.end(name, signal.SIGKILL)
        send_to_all(others, signal.SIGKILL)

    def empty_store(self):
        """Swaps the store for an empty database, which leaves its contents for the checker."""
        with self.reading:
            db = len(self.losses) + 1
            self.store.client.swapdb(0, db)
            at, old = self.store.now(), redis.Redis(port=self.store.port, db=db)
            self._read_histories(old)
            self.losses.append(Loss(at, self.open_runs(old), _read_checkpoints(old)))
            old.flushdb()
            old.close()

    def restart_store_from_snapshot(self, age):
        client = self.store.client
        snapshot_at, checkpoints, open_runs = (
            time.time(),
            _read_checkpoints(client),
            self.open_runs(),
        )
        client.save()
        time.sleep(age)
        with self.reading:
            client.client_pause(10_000, all=False)  # Writes wait, so the reading is final.
            self._read_histories(client)
            open_runs |= self.open_runs()
            self.store.kill()
            self.losses.append(Loss(time.time(), open_runs, checkpoints, snapshot_at))
            self.store.start("--appendonly", "no")
        client.config_set("appendonly", "yes")

        def is_durable():
            state = client.info("persistence")
            return not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])

        wait_for(is_durable)

    def open_runs(self, client=None):
        fields = (client or self.store.client).hkeys(key("runs", "chaos"))
        return {name_of(job, run) for run, job in (field.decode().split() for field in fields)}

    def read_records(self):
        with self.reading, suppress(redis.RedisError):
            self._read_histories(self.store.client)

    def count_entries(self):
        client = self.store.client
        sizes = {b"hash": client.hlen, b"zset": client.zcard, b"list": client.llen}
        entries = sum(
            sizes.get(client.type(name), lambda _: 1)(name) for name in client.scan_iter()
        )
        return entries, client.zcard(key("strays", "chaos"))

    def _read_histories(self, client):
        pipeline = client.pipeline(transaction=False)
        for name in self.jobs:
            pipeline.lrange(key(f"history:{name.partition('@')[0]}", "chaos"), 0, -1)
        for name, texts in zip(self.jobs, pipeline.execute(), strict=True):
            for entry in json.loads(b"[%b]" % b",".join(reversed(texts))):
                owner, slot = name_of(name.partition("@")[0], entry["key"])
                if "@" in owner and owner != name:
                    continue  # It is another host's.
                run = name, slot
                self.records[name][run[1]] = entry
                # A record that a worker restores after a loss of data has no earlier attempts.
                lost = sum(attempt["outcome"] == "lost" for attempt in entry.get("attempts", ()))
                self.lost_attempts[run] = max(self.lost_attempts[run], lost)


def _read_checkpoints(client):
    states = client.hgetall(key("jobs", "chaos"))
    return {name.decode(): int(state.split()[0]) for name, state in states.items()}
