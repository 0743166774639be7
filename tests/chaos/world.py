"""The processes of a fault run: a store, a broker, a webhook, three beats and two workers."""

import signal
import threading
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

import psutil

from tests.support.collector import Collector
from tests.support.fleet import SCHEDULER, Fleet, keeper_home, send_to_all
from tests.support.waiting import wait_for

from .brokers import BROKERS, DURABLE
from .crontabs import Crontabs
from .jobs import HOSTS, entries_of, jobs_of
from .operating import Operator
from .watched_store import WatchedStore

BEATS, WORKERS = ("beat-0", "beat-1", "beat-2"), HOSTS
PATIENCE = 90
_SIGNING_KEY = "a key that is only for the fault run"


class World(Fleet):
    def __init__(self, folder, broker, mode, plain_copies):
        super().__init__(folder, *DURABLE)
        self.store, self.broker = WatchedStore(self.redis), BROKERS[broker](self)
        self.webhook = Collector()
        self._closers.append(self.webhook.close)
        self.mode, self.version = mode, 0
        if mode == "normal":
            self.may_fork = False  # The time that a start takes is part of a fault.
        today = datetime.now(UTC).date()
        self.jobs = jobs_of(1, plain_copies, today) | jobs_of(0, plain_copies, today)
        self.env |= {"MODE": mode, "COPIES": str(plain_copies), "TODAY": str(today)}
        self.env |= {"WEBHOOK": self.webhook.address, "SIGNING_KEY": _SIGNING_KEY}
        self.beats = BEATS[:2] if mode == "stock" else BEATS
        self.to_store = {name: self.proxy(self.redis) for name in BEATS + WORKERS}
        self.to_broker = {name: self.proxy(self.broker) for name in BEATS}
        self.crontabs = Crontabs(self.folder, BEATS + WORKERS)
        self.members = {}
        # A target has one fault at a time.
        self.busy = defaultdict(threading.Lock)
        # When all of them had first started.
        self.up_since = 0
        self.complaints = []
        self.dropped = 0
        operators_app = self.configure(
            entries_of(self.jobs, "config"),
            crond_redis_url=self.redis.url,
            crond_namespace="chaos",
            crond_signing_key=_SIGNING_KEY,
        )
        self.operator = Operator(operators_app, self.jobs)

    def launch(self, name, **env):
        env |= {"STORE": self.to_store[name].url, "VERSION": str(self.version), "MEMBER": name}
        env["CRONTAB"] = str(self.crontabs.paths[name])
        given = {"module": "tests.chaos.app", "wait": False, **env}
        if name in WORKERS:
            pool = "prefork" if name == WORKERS[0] else "threads"
            # RabbitMQ refuses a worker whose name another has, and two may start at once.
            node = ("-n", f"{name}-{len(self.processes)}@%h")
            given |= {"BROKER": self.broker.url, "HOST": name}
            process = self.worker(*node, pool=pool, size=4, **given)
        else:
            scheduler = "celery.beat.Scheduler" if self.mode == "stock" else SCHEDULER
            broker = self.broker.url_through(self.to_broker[name])
            process = self.beat(scheduler=scheduler, BROKER=broker, **given)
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
