"""A run as its task sees it, and as its message carries it."""

import hashlib
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from celery_crond.util.times import find_zone, to_datetime, to_iso, to_ms


@dataclass(frozen=True, slots=True)
class Run:
    """One job at one slot. `id` is also the Celery task id."""

    job_name: str
    scheduled_at: datetime
    id: str
    late: bool


class Ticket(NamedTuple):
    """All that a worker needs to know about a run. It travels in the message's headers."""

    namespace: str
    epoch: str
    job: str
    slot: int
    zone: str = "UTC"
    late: bool = False
    waits: bool = False
    jitter: int = 0
    # "<cause>-<nonce>" for a run that no beat claimed: it is distinct from its slot's own run.
    manual: str = ""

    @property
    def key(self) -> str:
        """Names the run among the runs of its job."""
        return f"{self.slot}-{self.manual}" if self.manual else str(self.slot)

    @property
    def id(self) -> str:
        return run_id(self.namespace, self.job, self.key)

    def to_run(self) -> Run:
        return Run(self.job, to_datetime(self.slot, find_zone(self.zone)), self.id, self.late)

    def log_fields(self) -> dict[str, Any]:
        return {"job": self.job, "slot": to_iso(self.slot), "run_id": self.id}

    def to_headers(self) -> dict[str, str]:
        # Workers of release 0.1.0 need exactly these five fields: put new facts in new headers.
        flags = "l" * self.late + "w" * self.waits
        return {
            "crond_job": self.job,
            "crond_slot": to_iso(self.slot),
            "crond_namespace": self.namespace,
            "crond_run": f"{self.epoch} {self.zone} {self.jitter} {flags} {self.manual}",
        }

    @classmethod
    def from_key(cls, namespace: str, job: str, key: str, zone: str) -> "Ticket":
        end = (key + "-").index("-", 1)
        return cls(namespace, "", job, int(key[:end]), zone, manual=key[end + 1 :])

    @classmethod
    def from_headers(cls, headers: Mapping[str, Any]) -> "Ticket":
        # A later release may add fields, and blanks at the end may have been trimmed.
        epoch, zone, jitter, flags, manual, *_ = f"{headers['crond_run']}  ".split(" ")
        slot = to_ms(datetime.fromisoformat(headers["crond_slot"]))
        find_zone(zone)
        return cls(
            str(headers["crond_namespace"]),
            epoch,
            str(headers["crond_job"]),
            slot,
            zone,
            "l" in flags,
            "w" in flags,
            int(jitter),
            manual,
        )


def run_id(namespace: str, job: str, key: str) -> str:
    """A version 8 UUID. It is spelled out, as the `uuid` module would take a tenth of a send."""
    name = f"{len(namespace)}:{namespace}:{key}:{job}".encode(errors="surrogateescape")
    bits = hashlib.blake2b(name, digest_size=16).hexdigest()
    variant = "89ab"[int(bits[16], 16) & 3]
    return f"{bits[:8]}-{bits[8:12]}-8{bits[13:16]}-{variant}{bits[17:20]}-{bits[20:32]}"


active_ticket: ContextVar[Ticket | None] = ContextVar("crond_ticket", default=None)


def current_run() -> Run | None:
    """The scheduled run that this code is part of, or None outside one."""
    ticket = active_ticket.get()
    return ticket.to_run() if ticket else None
