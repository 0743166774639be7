"""Holds the ledger, which says what ran, against the store's records and the list of faults.

What a fault may excuse; nothing else is excused:

- An emptied store: a second start, after the emptying, of a slot that was due before it; no record
  of a run that was open then; slots from the lost checkpoint until a beat has joined again; and a
  second holder beside one that had its lock then.
- A store that went back to a snapshot: the same, but a second start only if a worker was struck
  too, and so could not tell the store what it had run.
- A frozen worker: a second holder beside a frozen one whose lease ran out. The fence covers that.
- A host that was struck, or cut off, for long enough to count as gone: its runs of a job with
  `each_host` are missed, and it gets none until it is back. Nor does one that is yet to join, or
  one that was struck while the store lost data, and so could not say that it is there.
- A run recorded as lost: a fault, during that run, of a kind that `MAY_LOSE` lists for its reason.
  Never for a job with retries, and never because its message was dropped.
"""

from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from .jobs import EDITED_OFFSETS, HISTORY, HOST_TTL, LEASE
from .world import WORKERS

_KILLS = {"kill", "lose_host", "kill_pool_process"}
_CUTS = {
    "freeze",
    "restart",
    "fill",
    "empty",
    "go_back",
    "store_refuse",
    "store_hang",
    "store_lose_replies",
}
# In seconds. A run that is sent before the store has noticed a loss counts as from before it.
_NOTICED_WITHIN = 2
_CHECKS_IN_WITHIN = 2
# Kinds of fault on a worker, and faults on a server, that can cost a run.
MAY_LOSE = {
    "worker_died": (_KILLS, set()),
    "worker_lost": (_KILLS, set()),
    "lock_lost": (_CUTS | _KILLS | {"kill_keepers"}, {"store"}),
}


class Struck(NamedTuple):
    kind: str
    target: str
    start: float
    end: float


class Checker:
    def __init__(self, world, struck, epochs, until):
        self._world, self._struck, self._epochs, self._until = world, struck, epochs, until
        self.violations = defaultdict(list)
        self.excused, self.outcomes = Counter(), Counter()
        self._notes = _read_ledger(world)
        self._starts = defaultdict(lambda: defaultdict(list))
        self._successes = defaultdict(lambda: defaultdict(list))
        for note in self._notes:
            if note["event"] == "done":
                self._successes[note["job"]][note["slot"]].append(note["at"])
            if note["event"] == "start":
                self._starts[note["job"]][note["slot"]].append(note["at"])
        self.runs = sum(len(times) for job in self._starts.values() for times in job.values())

    def check(self):
        for name, job in self._world.jobs.items():
            self._check_once(name, job)
            if self._world.mode == "normal":
                self._check_records(name, job)
        self._check_locks()

    def check_size(self, entries, marks):
        # A fault leaves a few marks, for a day. A run must leave none, unless the store forgot it.
        most_marks = self.runs * 2 if self._world.losses else 10 * len(self._struck) + 100
        bound = (
            len(self._world.jobs) * (HISTORY + 40) + 10 * len(self._struck) + self._world.dropped
        )
        if entries - marks > bound or marks > most_marks:
            self.violations["growing store"].append(f"{entries} entries, {marks} of them marks")

    def _judge(self, violation, detail, excuse):
        if excuse:
            self.excused[f"{violation} ({excuse})"] += 1
        else:
            self.violations[violation].append(detail)

    def _lost_data(self, start, end):
        losses = [loss for loss in self._world.losses if start <= loss.at <= end]
        return losses and (
            "snapshot" if all(loss.snapshot_at for loss in losses) else "emptied store"
        )

    def _excuse_second_start(self, slot, again):
        for loss in self._world.losses:
            if not slot / 1000 <= loss.at <= again + 1:
                continue
            if loss.snapshot_at is None:
                return "emptied store"
            if any(
                fault.target in WORKERS
                and fault.start <= loss.at + 5
                and fault.end >= loss.snapshot_at
                for fault in self._struck
            ):
                return "snapshot, with a worker struck"
        return None

    def _check_once(self, name, job):
        """A run with retries may start again, but succeeds again only if an attempt seemed lost."""
        for slot, times in (self._successes if job.kind == "flaky" else self._starts)[name].items():
            for again in times[1 + self._world.lost_attempts[name, slot] :]:
                self._judge(
                    "started twice", f"{name} {slot}", self._excuse_second_start(slot, again)
                )

    def _check_records(self, name, job):
        records = {}
        for first, entry in self._world.records[name].items():
            for slot in range(first, entry.get("last", first) + 1, job.period):
                if slot not in records or "last" not in entry:
                    records[slot] = entry
        known = sorted(slot for slot in {*records, *self._starts[name]} if slot <= self._until)
        if not known:
            return None if name.startswith("only-in") else self._judge("never ran", name, None)
        if name == "edited":
            slots = known
            self._check_one_timing(known)
        else:
            last = known[-1] if name.startswith("only-in") else self._until
            slots = range(known[0], last + 1, job.period)
        for slot in slots:
            self._check_slot(name, job, slot, records.get(slot))
        return None

    def _check_slot(self, name, job, slot, record):
        where, starts = f"{name} {slot} {record}", self._starts[name].get(slot)
        is_absent = record is None or record.get("reason") in ("host_gone", "no_host")
        if job.host and is_absent and not starts and self._was_away(job.host, slot, record):
            self.excused["a host was away"] += 1
            return None
        if record is None:
            violation = "ran without a record" if starts else "missing without a reason"
            excuse = self._was_forgotten(name, slot)
            if job.host and not starts:
                excuse = excuse or self._was_host_forgotten(job.host, slot)
            return self._judge(violation, where, excuse)
        outcome, reason = record["outcome"], record.get("reason")
        self.outcomes[f"{outcome}{f' ({reason})' * bool(reason)}"] += 1
        ended = record["ended"] / 1000
        if outcome == "succeeded" and not starts:
            self._judge("recorded but did not run", where, None)
        elif outcome in ("missed", "skipped") and starts and not record.get("attempted"):
            self._judge(
                "ran but recorded as not run", where, self._lost_data(slot / 1000, ended + 60)
            )
        elif outcome in ("missed", "skipped") and job.catch_up == "all":
            self._judge("dropped under catch_up=all", where, None)
        elif outcome == "stopped":
            if name != "stopped":
                self._judge("stopped by no one", where, None)
        elif reason == "store_reset":
            excuse = self._lost_data(slot / 1000 - _NOTICED_WITHIN, ended)
            self._judge("lost with the store's data", where, excuse)
        elif outcome not in ("succeeded", "missed", "skipped"):
            if job.retries:
                self._judge("failed with retries left", where, None)
            elif not self._could_be_lost(reason, record.get("started", slot) / 1000, ended):
                self._judge("lost without a cause", where, None)
        return None

    def _was_away(self, host, slot, record):
        """A host is gone after `HOST_TTL`. Only the slots from then on may have no record."""
        due = slot / 1000
        if due < self._world.up_since + _CHECKS_IN_WITHIN:
            return True  # A beat may be up before the first worker is.
        until = record["ended"] / 1000 if record else due - HOST_TTL / 2
        return any(start <= until and due <= end for start, end in self._find_silences(host))

    def _find_silences(self, host):
        """The spans in which the host may not have checked in. One can last over several faults."""
        silences = []
        for fault in sorted(self._struck, key=lambda fault: fault.start):
            if fault.target == host:
                goes_on = silences and fault.start <= silences[-1][1]
                start = silences.pop()[0] if goes_on else fault.start
                silences.append((start, fault.end + _CHECKS_IN_WITHIN))
        return silences

    def _was_host_forgotten(self, host, slot):
        """The store lost data while the host was silent, and the slot was due before its return."""
        due = slot / 1000
        for start, end in self._find_silences(host):
            if start <= due <= end and (loss := self._lost_data(start - _CHECKS_IN_WITHIN, due)):
                return f"{loss}, with its host struck"
        return None

    def _could_be_lost(self, reason, begun, ended):
        # A command whose host is lost can die a moment before its worker does.
        kinds, servers = MAY_LOSE.get(reason, (_KILLS, set()) if reason == "signal" else ((), ()))
        return any(
            fault.start - 1 <= ended
            and fault.end + 1 >= begun
            and (fault.target in servers or (fault.target in WORKERS and fault.kind in kinds))
            for fault in self._struck
        )

    def _was_forgotten(self, name, slot):
        for at, open_runs, checkpoints, snapshot_at in self._world.losses:
            rejoined = min((since for since in self._epochs if since >= at * 1000 - 50), default=0)
            # A job that only the other version declares has no beat to remember it.
            rejoined = self._until if name.startswith("only-in") else rejoined
            if (name, slot) in open_runs or checkpoints.get(
                name.partition("@")[0], 0
            ) < slot <= rejoined:
                return "snapshot" if snapshot_at else "emptied store"
        return None

    def _check_one_timing(self, slots):
        """Two timings at once would halve the distance between slots, and none would widen it."""
        assert all(slot % 1000 in EDITED_OFFSETS for slot in slots)
        for (a, b), (_, c) in pairwise(pairwise(slots)):
            excuse = self._lost_data(a / 1000 - 10, c / 1000 + 10)
            if b - a > 1500:
                self._judge("followed neither timing", f"{a} to {b}", excuse)
            if c - a <= 1000:
                self._judge("followed both timings", f"{a} to {c}", excuse)

    def _check_locks(self):
        holders = defaultdict(list)
        for note in self._notes:
            if not (
                lock := note["event"] in ("start", "end") and self._world.jobs[note["job"]].lock
            ):
                continue
            run, held = (note["job"], note["slot"]), holders[lock]
            if note["event"] == "start":
                held.append((run, note))
                continue
            # A killed holder writes no end. One that ends after a later start overlapped with it.
            mine = next((at for at in reversed(range(len(held))) if held[at][0] == run), None)
            if mine is not None and held[mine + 1 :]:
                first, second = held[mine][1], held[mine + 1][1]
                excuse = self._lost_data(first["at"] - LEASE, note["at"]) or self._froze(
                    first, note
                )
                self._judge("two holders", f"{first} and {second}", excuse)
        for held in holders.values():
            for (_, first), (_, second) in pairwise(held):
                if "fence" in first and first["fence"] >= second["fence"]:
                    excuse = self._froze(first, second) or self._lost_data(
                        first["at"] - LEASE, second["at"]
                    )
                    self._judge("fence out of order", f"{first} and {second}", excuse)

    def _froze(self, first, last):
        return "frozen worker" * any(
            (fault.kind, fault.target in WORKERS) == ("freeze", True)
            and fault.start <= last["at"] + 0.5
            and fault.end >= first["at"] - 0.5
            for fault in self._struck
        )


def _read_ledger(world):
    notes, at = [note for note in world.ledger.read() if "job" in note], 0
    for note in notes:
        # A command writes its slot as text, and no time: that of the line before is near enough.
        at = note.setdefault("at", at)
        seconds = datetime.fromisoformat(note["iso"]).timestamp() if "iso" in note else note["slot"]
        note["slot"] = round(seconds * 1000)
        if "host" in note:
            note["job"] += f"@{note.pop('host')}"
    return notes
