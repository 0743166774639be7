"""Every exception that the package raises."""

import re
from collections.abc import Iterable, Sequence
from typing import Any


class CrondError(Exception):
    """The base of this package's errors."""


class ConfigError(CrondError, ValueError):
    """A setting, an option or a schedule entry can't be used."""


class ScheduleError(ConfigError):
    """Names every broken entry of a schedule."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__(list(problems))
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n  ".join(["the schedule can't be used:", *self.problems])


class UnknownJob(CrondError, LookupError):
    """No job has that name."""


class StoreError(CrondError):
    """Redis did not answer, or refused."""


class StoreFormatError(StoreError):
    """A newer release wrote the store."""


class BrokerError(CrondError):
    """The broker did not take a message."""


class KeeperError(CrondError):
    """The keeper process can't be started, or has no room for its files."""


class JobRefused(CrondError):
    """A worker will not run this message: its job is not declared, or not validly signed."""


class _DetailedError(CrondError):
    """Keeps its details in `args`, the only part that a result backend restores."""

    def __init__(self, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message, details or {})
        self.details = details or {}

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
    """Someone else holds the lock. Has `lock`, `verdict`, `reason` and `holder`."""


class CommandFailed(_DetailedError):
    """A shell command failed. Has `exit_code`, `signal`, `duration` and `output`."""


class CommandExited(CommandFailed):
    """The command ended with a code other than 0."""


class CommandKilled(CommandFailed):
    """A signal ended the command."""


class CommandTimedOut(CommandFailed):
    """The command ran past its timeout and was stopped."""


class CommandNotStarted(CommandFailed):
    """The command could not be started."""


class TimedOut(BaseException):
    """Raised inside a body that ran past its timeout. `except Exception` does not catch it."""


class LockLost(BaseException):
    """Raised inside a body whose lease can't be renewed. `except Exception` does not catch it."""


# Celery takes only an `Exception` as a task's failure, so the two become these as they leave
# the body that they stopped.
class TimedOutError(CrondError, TimedOut):
    """What the caller of a timed-out body sees."""


class LockLostError(CrondError, LockLost):
    """What the caller of a body that lost its lock sees."""


def suggest(word: object, known: Iterable[str]) -> str:
    """A hint to append to a message about an unknown name.

    A wrong hint is worse than none, so it is given only for what looks like a slip of the hand.
    """
    typed = _letters(str(word))
    found = [name for name in known if _is_slip(typed, _letters(name))]
    return f" (did you mean {found[0]!r}?)" if len(found) == 1 else ""


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _is_slip(typed: str, meant: str) -> bool:
    """Whether they differ by at most one letter that is added, left out, wrong or swapped."""
    if typed == meant:
        return True
    # Among short names, one letter makes another word.
    if len(meant) < 4 or abs(len(typed) - len(meant)) > 1:
        return False
    while typed and meant and typed[0] == meant[0]:
        typed, meant = typed[1:], meant[1:]
    is_swap = typed[:2] == meant[:2][::-1] and typed[2:] == meant[2:]
    return is_swap or typed[1:] in (meant, meant[1:]) or typed == meant[1:]
