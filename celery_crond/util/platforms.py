"""What the package needs of a POSIX system. Elsewhere it can be imported, but runs no lock."""

import getpass
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from celery_crond.errors import ConfigError

IS_POSIX = sys.platform != "win32" and hasattr(os, "register_at_fork")

_fork_callbacks: list[Callable[[], None]] = []
_known_pid = os.getpid()


def require_posix(what: str) -> None:
    if not IS_POSIX:
        raise ConfigError(f"{what} needs Linux, macOS or another POSIX system; on Windows, use WSL")


def find_user_name() -> str | None:
    with suppress(KeyError, OSError):  # A container may run as a uid that has no account.
        return getpass.getuser()
    return None


def after_fork(callback: Callable[[], None]) -> None:
    """Calls it in each forked child, which holds nothing of what its parent holds."""
    _fork_callbacks.append(callback)


def check_for_fork() -> None:
    """A server that forks in C, as uWSGI does, tells Python nothing. So each lock asks first."""
    global _known_pid
    if _known_pid != os.getpid():
        _known_pid = os.getpid()
        for callback in _fork_callbacks:
            callback()


if IS_POSIX:
    os.register_at_fork(after_in_child=check_for_fork)
