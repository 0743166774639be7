"""What became of a run, and why.

The values are stored, logged and shown to users, so none may change. Users get them as plain text.
What is read from the store stays text too, as a newer release may have written other values.
"""

from enum import StrEnum


class Outcome(StrEnum):
    # History shows an open run with one of these two.
    SENT = "sent"
    RUNNING = "running"

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    # Its process, its worker, its lock or its message went away.
    LOST = "lost"
    # Someone ended it, or took it out of its line.
    STOPPED = "stopped"
    EXPIRED = "expired"
    # It was left out on purpose.
    SKIPPED = "skipped"
    # No beat sent it in time, and the catch-up policy passed it over.
    MISSED = "missed"

    @property
    def is_failure(self) -> bool:
        """Whether it is logged as an error, and sends `run_failed` and not `run_skipped`."""
        return self in FAILURES


FAILURES = frozenset({Outcome.FAILED, Outcome.TIMED_OUT, Outcome.LOST})
FINAL_OUTCOMES = tuple(each for each in Outcome if each not in (Outcome.SENT, Outcome.RUNNING))


class Reason(StrEnum):
    """The detail of an outcome. `docs/reference/outcomes.md` explains each to users."""

    # Of a run that is `sent`.
    UNCONFIRMED = "unconfirmed"
    WAITING = "waiting"
    RETRYING = "retrying"
    REPLACING = "replacing"
    JOB_UNKNOWN = "job_unknown"
    OTHER_VERSION = "other_version"

    # Of a run that `succeeded`. An eager run can also have `failed`.
    IGNORED = "ignored"
    EAGER = "eager"

    # Of a run that `failed`. A run that a worker put back at its shutdown is still `sent`.
    EXCEPTION = "exception"
    EXIT_CODE = "exit_code"
    SIGNAL = "signal"
    NOT_STARTED = "not_started"
    SHUTDOWN = "shutdown"
    REFUSED = "refused"
    NOT_SENT = "not_sent"
    UNKNOWN_TASK = "unknown_task"

    # Of a run that `timed_out`.
    TIMEOUT = "timeout"
    KILLED = "killed"
    TIME_LIMIT = "time_limit"

    # Of a run that is `lost`.
    WORKER_DIED = "worker_died"
    WORKER_LOST = "worker_lost"
    LOCK_LOST = "lock_lost"
    NEVER_ARRIVED = "never_arrived"
    STORE_RESET = "store_reset"

    # Of a run that was `stopped`. One that is revoked before it starts is `skipped`.
    OPERATOR = "operator"
    REPLACED = "replaced"
    REVOKED = "revoked"
    UNLOCKED = "unlocked"

    # Of a run that `expired`.
    EXPIRED = "expired"

    # Of a run that is `skipped`. Under `on_busy="raise"`, a busy lock makes it `failed`.
    LOCK_BUSY = "lock_busy"
    PILED_UP = "piled_up"
    PAUSED = "paused"
    DISABLED = "disabled"
    EXCLUDED = "excluded"
    REMOVED = "removed"

    # Of slots that are `missed`.
    SUPERSEDED = "superseded"
    LIMIT = "limit"
    WINDOW = "window"
    TOO_LATE = "too_late"
    # With `each_host`. A run whose host goes between two attempts is `lost`.
    HOST_GONE = "host_gone"
    NO_HOST = "no_host"


# A slot that was left out for one of these need not be followed by a newer one.
TOO_LATE = frozenset({Reason.EXPIRED, Reason.TOO_LATE, Reason.WINDOW})
