"""What a fault may excuse. Each excuse is a row of the table in docs/guarantees.md.

A method returns the excuse in words, or nothing if there is none.
"""

import math

from .. import source
from ..jobs import HOST_TTL
from ..world import BEATS, WORKERS

_KILLS = {"kill", "lose_host", "kill_pool_process"}
_CUTS = {"freeze", "store_refuse", "store_hang", "store_lose_replies"}
_RESTARTS = {"kill", "terminate", "set_clock_wrong", "deploy"}
# In seconds. A run that is sent before the store has noticed a loss counts as from before it.
NOTICED_WITHIN = 2
_CHECKS_IN_WITHIN = 2
_CONFIRMED_WITHIN = 1
# Kinds of fault on a worker, and faults on a server, that can cost a run.
_MAY_LOSE = {
    "worker_died": (_KILLS, set()),
    "worker_lost": (_KILLS, set()),
    # A command whose host is lost can die a moment before its worker does.
    "signal": (_KILLS, set()),
    "lock_lost": (_CUTS | _KILLS | {"kill_keepers"}, {"store"}),
}


class Excuses:
    def __init__(self, evidence):
        self._evidence, self._losses = evidence, evidence.store.losses
        self._faults_between = evidence.faults_between

    def lost_data(self, start, end):
        kinds = [loss.kind for loss in self._losses if start <= loss.at <= end]
        return "emptied store" if "emptied store" in kinds else next(iter(kinds), None)

    def second_start(self, slot, again):
        for loss in self._losses:
            if not slot / 1000 <= loss.at <= again + 1:
                continue
            if loss.snapshot_at is None:
                return loss.kind
            if self._faults_between(loss.snapshot_at, loss.at + 5, WORKERS):
                return "snapshot, with a worker struck"
        return None

    def frozen_worker(self, start, end):
        faults = self._faults_between(start - 0.5, end + 0.5, WORKERS)
        return "frozen worker" if any(fault.kind == "freeze" for fault in faults) else None

    def could_be_lost(self, reason, begun, ended):
        kinds, servers = _MAY_LOSE.get(reason, ((), ()))
        faults = self._faults_between(begun - 1, ended + 1, [*WORKERS, *servers])
        return any(fault.target in servers or fault.kind in kinds for fault in faults)

    def was_away(self, host, slot, record):
        """A host is gone after `HOST_TTL`. Only the slots from then on may have no record."""
        due = slot / 1000
        if due < self._evidence.world.up_since + _CHECKS_IN_WITHIN:
            return True  # A beat may be up before the first worker is.
        until = record["ended"] / 1000 if record else due - HOST_TTL / 2
        return any(start <= until and due <= end for start, end in self._find_silences(host))

    def forgotten_host(self, host, slot):
        """The store lost data while the host was silent, and the slot was due before its return."""
        due = slot / 1000
        for start, end in self._find_silences(host):
            if start <= due <= end and (loss := self.lost_data(start - _CHECKS_IN_WITHIN, due)):
                return f"{loss}, with its host struck"
        return None

    def forgotten_slot(self, name, slot):
        for loss in self._losses:
            # Of a job that the store did not have, the loss can have cost no earlier slot.
            unknown = ((loss.snapshot_at or loss.at) - NOTICED_WITHIN) * 1000
            checkpoint = loss.checkpoints.get(name.partition("@")[0], unknown)
            if (name, slot) in loss.open_runs or checkpoint < slot <= self._back_at(name, loss):
                return loss.kind
        return None

    def forgotten_run_between(self, name, after, before):
        """For a job whose slots can't be listed: a run of it was open when the store lost data."""
        for loss in self._losses:
            if any(job == name and after < slot < before for job, slot in loss.open_runs):
                return loss.kind
        return None

    def forgotten_pause(self, paused, slot):
        """Until the operator has paused it again, and only if a beat may not have known of it."""
        for loss in self._losses:
            if not loss.may_have_undone(paused) or slot / 1000 > self._set_up_at(loss):
                continue
            if paused.end > loss.at - NOTICED_WITHIN:
                return f"{loss.kind}, just after the pause"
            if self._faults_between(loss.at - NOTICED_WITHIN, slot / 1000, [*BEATS, "schedule"]):
                return f"{loss.kind}, with a beat struck"
        return None

    def forgotten_resume(self, resumed, slot):
        for loss in self._losses:
            since = loss.snapshot_at or loss.at - NOTICED_WITHIN
            is_recent = since <= resumed.end and resumed.start <= loss.at
            if is_recent and slot / 1000 <= self._set_up_at(loss):
                return loss.kind
        return None

    def undone_removal(self, removed):
        snapshots = [loss for loss in self._losses if loss.snapshot_at]
        return "snapshot" if any(loss.may_have_undone(removed) for loss in snapshots) else None

    def cut_delivery(self, message):
        """The channel took the message, and the beat may not have been able to tell the store."""
        start = end = message.at
        for fault in self._faults_between(start, end, ["channel"]):
            end = fault.end
        faults = self._faults_between(start, end + _CONFIRMED_WITHIN, [message.beat, "schedule"])
        if any(fault.kind in _CUTS | _RESTARTS for fault in faults):
            return "its beat was struck"
        if self._faults_between(start, end + _CONFIRMED_WITHIN, ["store"]):
            return "the store was struck"
        return None

    def _back_at(self, name, loss):
        """The time, in milliseconds, from which the job is served again after the loss."""
        evidence, origin = self._evidence, self._evidence.world.jobs[name].origin
        if name.startswith("only-in"):
            return evidence.until  # The other version's job has no beat to remember it.
        if origin == "one-off":
            return math.inf if evidence.operator.one_offs[name].added.start <= loss.at else 0
        later_epochs = [since for since in evidence.store.epochs if since >= loss.at * 1000 - 50]
        rejoined = min(later_epochs, default=0)
        is_job_lost = loss.snapshot_at is None or name not in loss.checkpoints
        if is_job_lost and origin in ("added", "group"):
            return max(rejoined, self._set_up_at(loss) * 1000)
        if is_job_lost and origin == "source":
            return self._source_read_at(max(rejoined / 1000, loss.at)) * 1000
        return rejoined

    def _set_up_at(self, loss):
        return min(span.end for span in self._evidence.operator.set_ups if span.start > loss.at)

    def _source_read_at(self, since):
        """By when a beat must have read its sources and told the store."""
        needed = source.INTERVAL + NOTICED_WITHIN
        faults = self._faults_between(since, math.inf, ["source", "store"])
        for fault in sorted(faults, key=lambda fault: fault.start):
            if fault.start <= since + needed:
                since = max(since, fault.end)
        return since + needed

    def _find_silences(self, host):
        """The spans in which the host may not have checked in. One can last over several faults."""
        silences = []
        faults = self._faults_between(0, math.inf, [host])
        for fault in sorted(faults, key=lambda fault: fault.start):
            goes_on = silences and fault.start <= silences[-1][1]
            start = silences.pop()[0] if goes_on else fault.start
            silences.append((start, fault.end + _CHECKS_IN_WITHIN))
        return silences
