"""A run as its message carries it."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple, Self
from urllib.parse import quote, unquote

from celery_crond.runs.rules import NO_RULES, RunRules, read_rules, write_rules
from celery_crond.runs.states import Cause
from celery_crond.util.times import find_zone, to_iso, to_ms

# How many messages of the run came before this one, not counting its task's own retries.
HOPS_HEADER = "crond_hops"
_LATE_FLAG, _WAITS_FLAG = "l", "w"


class Ticket(NamedTuple):
    """All that a worker needs to know about a run. It travels in the message's headers."""

    namespace: str
    job: str
    slot: int
    zone: str = "UTC"
    # The store's epoch when the run was opened. In a later one, the store may have forgotten it.
    epoch: str = ""
    late: bool = False
    # If its lock is busy or earlier runs are open, it waits and is never skipped.
    waits_its_turn: bool = False
    # How long after its slot it was due.
    jitter: int = 0
    # Empty for the run that a beat claimed. `key_suffix` makes it for any other run of the slot.
    suffix: str = ""
    rules: RunRules = NO_RULES
    hops: int = 0
    # When the store handed the run out, if this is not its first message.
    sent_at: int | None = None
    # The one that must run it, for a job with `each_host`.
    host: str = ""

    @property
    def key(self) -> str:
        """Names the run among the runs of its job."""
        key = f"{self.slot}-{self.suffix}" if self.suffix else str(self.slot)
        return f"{key}@{write_host(self.host)}" if self.host else key

    @property
    def line_name(self) -> str:
        """Names the runs that it takes turns with, as `store/lua/shared/runs.lua` does."""
        return f"{self.job}\0@{write_host(self.host)}" if self.host else self.job

    @property
    def path(self) -> list[str]:
        """Names the run among all others."""
        return [self.namespace, self.job, self.key]

    @property
    def id(self) -> str:
        return run_id(self.namespace, self.job, self.key)

    @property
    def cause(self) -> str:
        """The value of a `Cause`, or of one that a newer release has."""
        return self.suffix.partition("-")[0] or Cause.SCHEDULE.value

    @property
    def is_claimed_by_a_beat(self) -> bool:
        return not self.suffix

    @property
    def is_for_a_past_slot(self) -> bool:
        return self.cause in (Cause.BACKFILL, Cause.RERUN)

    @property
    def due_at(self) -> int:
        return self.slot + self.jitter

    def log_fields(self) -> dict[str, str]:
        fields = {"job": self.job, "slot": to_iso(self.slot), "run_id": self.id}
        return fields | {"host": self.host} if self.host else fields

    def to_headers(self) -> dict[str, str]:
        flags = _LATE_FLAG if self.late else ""
        if self.waits_its_turn:
            flags += _WAITS_FLAG
        headers = {
            "crond_job": self.job,
            "crond_slot": to_iso(self.slot),
            "crond_namespace": self.namespace,
            # Workers of release 0.1.0 need exactly these five fields: put new facts in new headers.
            "crond_run": f"{self.epoch} {self.zone} {self.jitter} {flags} {self.suffix}",
        }
        if self.rules is not NO_RULES:
            headers["crond_rules"] = write_rules(self.rules)
        if self.sent_at is not None:
            headers |= {HOPS_HEADER: str(self.hops), "crond_sent_at": str(self.sent_at)}
        if self.host:
            headers["crond_host"] = self.host
        return headers

    @classmethod
    def from_headers(cls, headers: Mapping[str, Any]) -> Self:
        # The last two may be empty and trimmed away, and a later release may add more.
        fields = [*str(headers["crond_run"]).split(" "), "", ""]
        epoch, zone, jitter, flags, suffix = fields[:5]
        slot = to_ms(datetime.fromisoformat(headers["crond_slot"]))
        find_zone(zone)  # Raises for a zone that this host does not know.
        return cls(
            namespace=str(headers["crond_namespace"]),
            job=str(headers["crond_job"]),
            slot=slot,
            zone=zone,
            epoch=epoch,
            late=_LATE_FLAG in flags,
            waits_its_turn=_WAITS_FLAG in flags,
            jitter=int(jitter),
            suffix=suffix,
            rules=read_rules(headers["crond_rules"]) if "crond_rules" in headers else NO_RULES,
            hops=int(headers.get(HOPS_HEADER, 0)),
            sent_at=int(headers["crond_sent_at"]) if "crond_sent_at" in headers else None,
            host=str(headers.get("crond_host", "")),
        )

    @classmethod
    def from_key(cls, namespace: str, job: str, key: str, zone: str) -> Self:
        """As much of a ticket as the store keeps."""
        suffix, host = _suffix_of_key(key), host_of_key(key)
        return cls(namespace, job, slot_of_key(key), zone, suffix=suffix, host=host)


def slot_of_key(key: str) -> int:
    slot = int(key.partition("@")[0].removeprefix("-").partition("-")[0])
    return -slot if key.startswith("-") else slot


def is_claimed_key(key: str) -> bool:
    """Whether a beat claimed the run, as opposed to an operator or a boot."""
    return not _suffix_of_key(key)


def _suffix_of_key(key: str) -> str:
    return key.partition("@")[0].removeprefix("-").partition("-")[2]


def host_of_key(key: str) -> str:
    """Empty unless the run is for one host."""
    return read_host(key.partition("@")[2])


def write_host(host: str) -> str:
    """A host's name as a part of a key or of a queue's name, with no blank and no `@`."""
    return quote(host, safe="")


def read_host(text: str) -> str:
    return unquote(text)


def key_suffix(cause: Cause, nonce: str) -> str:
    """Tells a run that no beat claimed from its slot's own run, and from others of that cause."""
    return f"{cause}-{nonce}"


def run_id(namespace: str, job: str, key: str) -> str:
    """A version 8 UUID. It is spelled out, as the `uuid` module would take a tenth of a send."""
    name = f"{len(namespace)}:{namespace}:{key}:{job}".encode(errors="surrogateescape")
    bits = hashlib.blake2b(name, digest_size=16).hexdigest()
    variant = "89ab"[int(bits[16], 16) & 3]
    return f"{bits[:8]}-{bits[8:12]}-8{bits[13:16]}-{variant}{bits[17:20]}-{bits[20:32]}"
