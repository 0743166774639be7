"""The store of a fault run: what it has recorded, and what it held each time that it lost data."""

import json
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

import redis

from tests.support.store import key
from tests.support.waiting import wait_for

from .jobs import ALARM_CHANNEL, name_of


class Loss(NamedTuple):
    """The store was emptied, or went back to a snapshot."""

    at: float
    # The runs that were open then, and each job's checkpoint as far back as the store could be.
    open_runs: set
    checkpoints: dict
    waiting_alerts: str
    snapshot_at: float | None = None

    @property
    def kind(self):
        return "snapshot" if self.snapshot_at else "emptied store"

    def may_have_undone(self, action):
        return action.start <= self.at and action.end >= (self.snapshot_at or 0)


class WatchedStore:
    def __init__(self, server):
        self.server, self.client = server, server.client
        # What the store has said, read often enough that its short history loses nothing.
        self.records = defaultdict(dict)
        # The same for the records of several slots, one of which may get its own later on.
        self.ranges = defaultdict(dict)
        self.lost_attempts = Counter()
        # When a beat found the store new, or found that it had lost data.
        self.epochs = set()
        self.losses = []
        self.reading = threading.Lock()
        self._last_texts = {}
        self._last_read_at = 0

    def empty(self):
        """Swaps the store for an empty database, which leaves its contents for the checker."""
        with self.reading:
            self.client.swapdb(0, 1)
            at, old = self.server.now(), redis.Redis(port=self.server.port, db=1)
            self._read_histories(old)
            held = self.open_runs(old), _read_checkpoints(old), self.waiting_alerts(old)
            self.losses.append(Loss(at, *held))
            old.flushdb()
            old.close()

    def restart_from_snapshot(self, age):
        client = self.client
        snapshot_at = time.time()
        checkpoints, open_runs = _read_checkpoints(client), self.open_runs()
        client.save()
        time.sleep(age)
        with self.reading:
            client.client_pause(10_000, all=False)  # Writes wait, so the reading is final.
            self._read_histories(client)
            open_runs |= self.open_runs()
            alerts = self.waiting_alerts()
            self.server.kill()
            self.losses.append(Loss(time.time(), open_runs, checkpoints, alerts, snapshot_at))
            self.server.start("--appendonly", "no")
        client.config_set("appendonly", "yes")

        def is_durable():
            state = client.info("persistence")
            return not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])

        wait_for(is_durable)

    def read_epoch(self):
        with self.reading, suppress(redis.RedisError):
            if since := self.client.hget(_key("meta"), "epoch_since"):
                self.epochs.add(int(since))

    def read_records(self):
        with self.reading, suppress(redis.RedisError):
            self._read_histories(self.client)

    def open_runs(self, client=None):
        fields = (client or self.client).hkeys(_key("runs"))
        return {name_of(job, run) for run, job in (field.decode().split() for field in fields)}

    def held_locks(self):
        locks, now = self.client.hgetall(_key("locks")), time.time() * 1000
        return [name for name, lock in locks.items() if int(lock.split()[0]) > now]

    def waiting_alerts(self, client=None):
        """As one text, those that have yet to reach the channel for alarms."""
        items = []
        # In the order in which an alert passes through them, so that none slips by.
        for outbox in ("events", f"channel:{ALARM_CHANNEL}"):
            items += (client or self.client).xrange(_key(f"outbox:{outbox}"))
        return "\n".join(fields[b"text"].decode() for _, fields in items)

    def outboxes_due(self):
        """For each outbox that has something, when a beat may take it. It is 0 if none would."""
        reading, prefix = self.client.pipeline(), _key("outbox:")
        reading.keys(f"{prefix}*")
        reading.zrange(_key("outboxes"), 0, -1, withscores=True)
        streams, due = reading.execute()
        names = (stream.removeprefix(prefix.encode()) for stream in streams)
        return {name.decode(): dict(due).get(name, 0) for name in names}

    def count_entries(self):
        client = self.client
        sizes = {b"hash": client.hlen, b"zset": client.zcard, b"list": client.llen}
        sizes[b"stream"] = client.xlen
        entries = sum(
            sizes.get(client.type(name), lambda _: 1)(name) for name in client.scan_iter()
        )
        return entries, client.zcard(_key("strays"))

    def _read_histories(self, client):
        # Only the jobs with a new record, as the one-offs get to be many.
        now = time.time() * 1000
        active = client.zrangebyscore(_key("active"), self._last_read_at - 1000, "+inf")
        jobs = [job.decode() for job in active]
        pipeline = client.pipeline(transaction=False)
        for job in jobs:
            pipeline.lrange(_key(f"history:{job}"), 0, -1)
        for job, texts in zip(jobs, pipeline.execute(), strict=True):
            known, self._last_texts[job] = self._last_texts.get(job, ()), set(texts)
            for text in reversed(texts):
                if text not in known:
                    self._keep_record(job, json.loads(text))
        self._last_read_at = now

    def _keep_record(self, job, record):
        name, slot = name_of(job, record["key"])
        self.records[name][slot] = record
        if record.get("last", slot) > slot:
            self.ranges[name][slot, record["last"]] = record
        # A record that a worker restores after a loss of data has no earlier attempts.
        lost = sum(attempt["outcome"] == "lost" for attempt in record.get("attempts", ()))
        self.lost_attempts[name, slot] = max(self.lost_attempts[name, slot], lost)


def _key(name):
    return key(name, "chaos")


def _read_checkpoints(client):
    states = client.hgetall(_key("jobs"))
    return {name.decode(): int(state.split()[0]) for name, state in states.items()}
