"""The options of a lock, as an entry or a decorator gives them. They are checked at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from celery_crond.errors import ConfigError
from celery_crond.util.times import SECOND, Duration, parse_duration

OnBusy = Literal["skip", "wait", "raise", "replace"]
By = str | Sequence[str] | Callable[..., object] | None

DEFAULT_LEASE = 120
LONGEST_LOCK_NAME = 1000

_ON_BUSY = get_args(OnBusy)


@dataclass(frozen=True, slots=True)
class LockOptions:
    name: str | None
    by: By
    on_busy: OnBusy
    lease: int | None
    auto_release: bool
    locker: Any

    @property
    def waits(self) -> bool:
        return self.on_busy in ("wait", "replace")


def lock_options(
    name: str | None = None,
    by: By = None,
    on_busy: OnBusy = "skip",
    lease: Duration | None = DEFAULT_LEASE,
    auto_release: bool = False,
    locker: Any = None,
) -> LockOptions:
    if callable(name):
        raise ConfigError("write @locked(), with parentheses")
    if name is not None and not (isinstance(name, str) and 0 < len(name) <= LONGEST_LOCK_NAME):
        raise ConfigError(f"a lock's name is text of 1 to {LONGEST_LOCK_NAME} characters")
    if not (by is None or callable(by) or isinstance(by, str | list | tuple)):
        raise ConfigError("by must be a parameter's name, a list of them, or a function")
    if on_busy not in _ON_BUSY:
        raise ConfigError(f"on_busy must be 'skip', 'wait', 'raise' or 'replace', not {on_busy!r}")
    span = None if lease is None else parse_duration(lease, "lease", least=SECOND)
    if auto_release and span is not None:
        raise ConfigError("auto_release needs lease=None: a lock with a lease frees itself")
    if locker is not None:
        check_locker(locker, "locker")
        if auto_release and not hasattr(locker, "holder"):
            raise ConfigError("auto_release needs a RecoverableLocker: one that has holder()")
    return LockOptions(name, by, on_busy, span, auto_release, locker)


def check_locker(locker: object, what: str) -> None:
    if isinstance(locker, type) or not (hasattr(locker, "take") and hasattr(locker, "release")):
        raise ConfigError(f"{what} must be an object with take() and release()")
