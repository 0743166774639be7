"""The processes of a fault run: a store, a broker, three beats and two workers."""

import json
import signal
import threading
from contextlib import suppress

import psutil
import redis

from tests.support.fleet import SCHEDULER, Fleet, keeper_home, send_to_all
from tests.support.store import key
from tests.support.waiting import wait_for

from .jobs import jobs_of

# Each write reaches the kernel before its reply, so a killed server loses nothing.
DURABLE = ("--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-min-size", "4mb")
BEATS, WORKERS = ("beat-0", "beat-1", "beat-2"), ("worker-0", "worker-1")
PATIENCE = 90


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
        self.complaints = []
        # What the store has said, read often enough that its short history loses nothing.
        self.records = {name: {} for name in self.jobs}
        # For each emptying: its time, the runs that were open, and the checkpoints.
        self.emptyings = []
        self.reading = threading.Lock()

    def launch(self, name, **env):
        env |= {"STORE": self.to_store[name].url, "VERSION": str(self.version)}
        given = {"module": "tests.chaos.app", "wait": False, **env}
        if name in WORKERS:
            pool = "prefork" if name == WORKERS[0] else "threads"
            process = self.worker(pool=pool, size=3, BROKER=self.broker.url, **given)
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
            db = len(self.emptyings) + 1
            self.store.client.swapdb(0, db)
            at, old = self.store.now(), redis.Redis(port=self.store.port, db=db)
            self._read_histories(old)
            states = {n.decode(): s.split() for n, s in old.hgetall(key("jobs", "chaos")).items()}
            checkpoints = {name: int(state[0]) for name, state in states.items()}
            self.emptyings.append((at, self.open_runs(old), checkpoints))
            old.flushdb()
            old.close()

    def open_runs(self, client=None):
        fields = (client or self.store.client).hkeys(key("runs", "chaos"))
        return {(job, int(slot)) for slot, job in (field.decode().split() for field in fields)}

    def read_records(self):
        with self.reading, suppress(redis.RedisError):
            self._read_histories(self.store.client)

    def count_entries(self):
        client = self.store.client
        sizes = {b"hash": client.hlen, b"zset": client.zcard, b"list": client.llen}
        return sum(sizes.get(client.type(name), lambda _: 1)(name) for name in client.scan_iter())

    def _read_histories(self, client):
        pipeline = client.pipeline(transaction=False)
        for name in self.jobs:
            pipeline.lrange(key(f"history:{name}", "chaos"), 0, -1)
        for name, texts in zip(self.jobs, pipeline.execute(), strict=True):
            for entry in json.loads(b"[%b]" % b",".join(reversed(texts))):
                self.records[name][int(entry["key"])] = entry
