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


class JudgementSummary(TypedDict):
    verdict: str
    reason: str
    holder: HolderSummary | None


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    holder: Holder | None = None

    def summary(self) -> JudgementSummary:
        holder = self.holder.summary() if self.holder else None
        return {"verdict": self.verdict.value, "reason": self.reason, "holder": holder}

    def __str__(self) -> str:
        holder = self.holder
        who = f"pid {holder.pid} on {holder.host}" if holder else "an unknown holder"
        return f"{who} ({self.verdict}: {self.reason})"


_BY_PRESENCE = {
    Presence.PRESENT: (Verdict.ALIVE, "host_registered"),
    Presence.ABSENT: (Verdict.DEAD, "host_gone"),
    Presence.UNSETTLED: (Verdict.UNKNOWN, "registry_unsettled"),
}


def judge(value: str | None, probe: ProcessProbe, registry: Store | None) -> Judgement:
    holder = None if value is None else read_holder(value)
    if holder is None:
        return Judgement(Verdict.UNKNOWN, "holder_unreadable")
    if holder.host_id == host_id():
        return Judgement(*_ask_probe(holder, probe), holder)
    if registry is None:
        return Judgement(Verdict.UNKNOWN, "no_registry", holder)
    try:
        found = find_worker(registry, holder.worker, holder.host_ttl)
    except StoreError:
        return Judgement(Verdict.UNKNOWN, "registry_unreachable", holder)
    return Judgement(*_BY_PRESENCE[found.presence], holder)


def _ask_probe(holder: Holder, probe: ProcessProbe) -> tuple[Verdict, str]:
    try:
        if not probe.is_usable():
            return Verdict.UNKNOWN, "probe_unusable"
        started = probe.start_time(holder.pid)
    except Exception:
        return Verdict.UNKNOWN, "probe_failed"
    if started is None:
        return Verdict.DEAD, "process_gone"
    if holder.started is None:
        return Verdict.UNKNOWN, "start_time_unknown"
    if started != holder.started:
        return Verdict.DEAD, "pid_reused"
    return Verdict.ALIVE, "process_running"
