"""Every exception that the package raises."""

from collections.abc import Mapping, Sequence
from typing import Any


class CrondError(Exception):
    """The base of this package's errors.

    `TimedOut`, `LockLost` and `Stopped` are not of this class while they stop a body. They are by
    the time they leave the decorated function.
    """


class ConfigError(CrondError, ValueError):
    """A setting, an option, an argument or a schedule entry can't be used.

    The message names it and says why. Nothing has been changed.
    """


class ScheduleError(ConfigError):
    """One or more entries of a schedule can't be used.

    Attributes:
        problems: One line for each broken entry, with its name and the cause.
    """

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__(list(problems))
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n  ".join(["the schedule can't be used:", *self.problems])


class UnknownJob(CrondError, LookupError):
    """No job has that name, or this app does not declare the job and so can't run it."""


class StoreError(CrondError):
    """The store could not be used: Redis did not answer in time, or it refused.

    The step may have been carried out all the same. A `FileLocker` raises this too, when its
    directory can't be used.
    """


class StoreFormatError(StoreError):
    """A newer release wrote the store, so this one leaves it alone. Upgrade the package."""


class BrokerError(CrondError):
    """The broker could not be reached, or did not take a message."""


class KeeperError(CrondError):
    """The keeper process can't be started, or has no room for its files."""


class JobRefused(CrondError):
    """A worker will not run this message: its job is not declared, or not validly signed."""


class _DetailedError(CrondError):
    """Keeps its details in `args`, the only part that a result backend restores."""

    def __init__(self, message: str, details: Mapping[str, object] | None = None) -> None:
        self.details: dict[str, Any] = dict(details or {})
        super().__init__(message, self.details)

    def __str__(self) -> str:
        return str(self.args[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.args[0]!r})"

    def __getattr__(self, name: str) -> Any:
        try:
            return self.args[1][name]
        except KeyError:
            raise AttributeError(name) from None


class LockBusy(_DetailedError):
    """Someone else holds the lock.

    Attributes:
        lock: The lock's name.
        verdict: Whether the holder lives: "ALIVE", "DEAD" or "UNKNOWN".
        reason: What the verdict rests on, such as "process_running".
        holder: A dict with `host`, `pid`, `since` and `task_id`, or None if it is not known.
    """

    lock: str
    verdict: str
    reason: str
    holder: dict[str, Any] | None


class CommandFailed(_DetailedError):
    """A shell command failed. Its four subclasses say how.

    Attributes:
        exit_code: The command's exit code, or None if it did not exit by itself.
        signal: The name of the signal that ended it, such as "SIGKILL", or None.
        duration: How long it ran, in seconds.
        output: The last 8 KB of its stdout and stderr.
    """

    exit_code: int | None
    signal: str | None
    duration: float
    output: str


class CommandExited(CommandFailed):
    """The command ended with a code other than 0, which is in `exit_code`."""


class CommandKilled(CommandFailed):
    """A signal ended the command, or its worker stopped it in order to shut down."""


class CommandTimedOut(CommandFailed):
    """The command ran past its `timeout`, and all of its processes were stopped."""


class CommandNotStarted(CommandFailed):
    """The command could not be started, as when its program, folder or user is missing."""


class TimedOut(BaseException):
    """Raised inside a function that has run past its `@timeout`.

    There, `except Exception` does not catch it; clean up with `finally`. When it leaves the
    decorated function it becomes a `CrondError` as well, so Celery records a failure and
    `autoretry_for` applies.
    """


class LockLost(BaseException):
    """Raised inside code that holds a lock, shortly before a lease that can't be renewed ends.

    There, `except Exception` does not catch it. Stop writing at once, as another holder may
    follow. When it leaves the locked function or block it becomes a `CrondError` as well.
    """


class Stopped(BaseException):
    """Raised inside a run that is being stopped, or inside a lock's holder that is being replaced.

    There, `except Exception` does not catch it; clean up with `finally`. The lock stays held until
    the body has ended. A task that is stopped ends as `REVOKED`. Any other code gets the exception
    again as a `CrondError`, when it leaves the locked function or block.
    """


# Celery takes only an `Exception` as a task's failure, so the three become these as they leave
# the body that they stopped.
class TimedOutError(CrondError, TimedOut):
    """What the caller of a timed-out body sees."""


class LockLostError(CrondError, LockLost):
    """What the caller of a body that lost its lock sees."""


class StoppedError(CrondError, Stopped):
    """What the caller of a body that was stopped sees."""
