"""The states of an open run, and why a run exists. The values are stored."""

from enum import StrEnum


class RunState(StrEnum):
    """Where a run is between its claim and its ending. `docs/architecture.md` has the diagram."""

    # Its message is with the broker, or on its way there.
    SENT = "sent"
    # The gate has admitted an attempt.
    RUNNING = "running"
    # Its message was requeued without the body having run, mostly because its lock is busy.
    WAITING = "waiting"
    # Its task asked for a retry.
    RETRYING = "retrying"
    # It was given up because its process died. An `acks_late` message can still start it again.
    DEAD = "dead"


class Cause(StrEnum):
    """What made a run."""

    # A beat claimed its slot. Only these runs move a job's checkpoint.
    SCHEDULE = "schedule"
    TRIGGER = "trigger"
    BACKFILL = "backfill"
    REBOOT = "reboot"
    # One worker's own copy of a run that was sent to a broadcast queue.
    BROADCAST = "broadcast"
