"""The states of an open run, and why a run exists. The values are stored."""

from enum import StrEnum


class RunState(StrEnum):
    """Where a run is between its claim and its ending. `docs/architecture.md` has the diagram."""

    # Its message is with the broker, or on its way there.
    SENT = "sent"
    # The gate has admitted an attempt.
    RUNNING = "running"
    # It has no message. The store keeps it until its turn, its lock or its retry has come.
    PARKED = "parked"
    # Its message was put back in the queue without the body having run.
    REQUEUED = "waiting"
    # Its task has sent a further message itself: a retry, or a replacement.
    RETRYING = "retrying"
    # It was given up because its process died. An `acks_late` message can still start it again.
    DEAD = "dead"


class Cause(StrEnum):
    """What made a run."""

    # A beat claimed its slot. Only these runs move a job's checkpoint.
    SCHEDULE = "schedule"
    TRIGGER = "trigger"
    BACKFILL = "backfill"
    RERUN = "rerun"
    REBOOT = "reboot"
    # One worker's own copy of a run that was sent to a broadcast queue.
    BROADCAST = "broadcast"
