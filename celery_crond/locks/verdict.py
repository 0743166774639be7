"""Tells a live holder from a dead one. The age of a lock plays no part."""

from enum import StrEnum
from typing import NamedTuple, TypedDict

from celery_crond.errors import StoreError
from celery_crond.locks.holder import Holder, read_holder
from celery_crond.locks.host import host_id
from celery_crond.locks.probe import ProcessProbe
from celery_crond.runs.ending import HolderSummary
from celery_crond.store.locks import Presence, find_worker
from celery_crond.store.store import Store


class Verdict(StrEnum):
    """Whether the holder of a lock lives. Each member equals its name as text.

    On the holder's own host it comes from the process probe, and elsewhere from the host
    registry. It never rests on the lock's age. Only `DEAD` lets `auto_release` or `crond unlock`
    free a lock, and nothing acts on `UNKNOWN`.
    """

    ALIVE = "ALIVE"
    DEAD = "DEAD"
    UNKNOWN = "UNKNOWN"


class Evidence(StrEnum):
    """What a verdict on a holder rests on. Users see it as the verdict's `reason`."""

    # That it is alive.
    PROCESS_RUNNING = "process_running"
    HOST_REGISTERED = "host_registered"
    KERNEL_LOCK_HELD = "kernel_lock_held"
    # That it is dead.
    PROCESS_GONE = "process_gone"
    PID_REUSED = "pid_reused"
    HOST_GONE = "host_gone"
    # Why it can't be told.
    REGISTRY_UNSETTLED = "registry_unsettled"
    REGISTRY_UNREACHABLE = "registry_unreachable"
    NO_REGISTRY = "no_registry"
    PROBE_UNUSABLE = "probe_unusable"
    PROBE_FAILED = "probe_failed"
    START_TIME_UNKNOWN = "start_time_unknown"
    HOLDER_UNREADABLE = "holder_unreadable"


class JudgementSummary(TypedDict):
    verdict: str
    reason: str
    holder: HolderSummary | None


class Judgement(NamedTuple):
    verdict: Verdict
    evidence: Evidence
    holder: Holder | None = None

    def summary(self) -> JudgementSummary:
        holder = self.holder.summary() if self.holder else None
        return {"verdict": self.verdict.value, "reason": self.evidence.value, "holder": holder}

    def __str__(self) -> str:
        holder = self.holder
        who = f"pid {holder.pid} on {holder.host}" if holder else "an unknown holder"
        return f"{who} ({self.verdict}: {self.evidence})"


_BY_PRESENCE = {
    Presence.PRESENT: (Verdict.ALIVE, Evidence.HOST_REGISTERED),
    Presence.ABSENT: (Verdict.DEAD, Evidence.HOST_GONE),
    Presence.UNSETTLED: (Verdict.UNKNOWN, Evidence.REGISTRY_UNSETTLED),
}


def judge(value: str | None, probe: ProcessProbe, registry: Store | None) -> Judgement:
    holder = None if value is None else read_holder(value)
    if holder is None:
        return Judgement(Verdict.UNKNOWN, Evidence.HOLDER_UNREADABLE)
    if holder.host_id == host_id():
        return Judgement(*_ask_probe(holder, probe), holder)
    if registry is None:
        return Judgement(Verdict.UNKNOWN, Evidence.NO_REGISTRY, holder)
    try:
        found = find_worker(registry, holder.worker, holder.host_ttl)
    except StoreError:
        return Judgement(Verdict.UNKNOWN, Evidence.REGISTRY_UNREACHABLE, holder)
    return Judgement(*_BY_PRESENCE[found.presence], holder)


def _ask_probe(holder: Holder, probe: ProcessProbe) -> tuple[Verdict, Evidence]:
    try:
        if not probe.is_usable():
            return Verdict.UNKNOWN, Evidence.PROBE_UNUSABLE
        started = probe.start_time(holder.pid)
    except Exception:
        return Verdict.UNKNOWN, Evidence.PROBE_FAILED
    if started is None:
        return Verdict.DEAD, Evidence.PROCESS_GONE
    if holder.started is None:
        return Verdict.UNKNOWN, Evidence.START_TIME_UNKNOWN
    if started != holder.started:
        return Verdict.DEAD, Evidence.PID_REUSED
    return Verdict.ALIVE, Evidence.PROCESS_RUNNING
