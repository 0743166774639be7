"""What a worker does for a `shell` or a `call` entry."""

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.schedule.crontab.mail import MailTo
from celery_crond.schedule.lock_options import LockOptions, lock_options
from celery_crond.util.suggest import suggest
from celery_crond.util.times import parse_duration

_LOCK_KEYS = ("name", "on_busy", "lease", "auto_release", "locker")
_DEFAULT_LOCK = lock_options()


@dataclass(frozen=True, slots=True, repr=False)
class Command:
    argv: Sequence[str]
    lock: LockOptions | None
    timeout: int | None
    output: str | None
    env: Mapping[str, str]
    cwd: str | None
    stdin: str | None
    user: str | None
    # A crontab's command starts in its user's home, as under cron.
    starts_at_home: bool = False
    mail_to: MailTo | None = None

    @property
    def script(self) -> str | None:
        """The text that the program is given with `-c`, if that is all that it is given."""
        return self.argv[2] if len(self.argv) == 3 and self.argv[1] == "-c" else None


@dataclass(frozen=True, slots=True, repr=False)
class Call:
    target: str | Callable[..., object]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    lock: LockOptions | None
    timeout: int | None


def read_command(entry: Mapping[str, Any]) -> Command:
    command = entry["shell"]
    if isinstance(command, str):
        argv = ["/bin/sh", "-c", _text(command, "shell")] if command.strip() else []
    elif isinstance(command, list | tuple):
        argv = [_text(word, "each word of shell") for word in command]
    else:
        raise ConfigError(f"shell must be text or a list, not a {type(command).__name__}")
    if not argv or not argv[0]:
        raise ConfigError("shell is empty")
    env = entry.get("env") or {}
    if not isinstance(env, Mapping):
        raise ConfigError("env must be a dict")
    env = {_text(name, "a name in env"): _text(value, f"env {name}") for name, value in env.items()}
    if any(not name or "=" in name for name in env):
        raise ConfigError("a name in env is empty or holds '='")
    stdin = entry.get("stdin")
    if not isinstance(stdin, str | None):
        raise ConfigError(f"stdin must be text, not a {type(stdin).__name__}")
    return Command(
        argv=argv,
        output=_optional_text(entry, "output"),
        cwd=_optional_text(entry, "cwd"),
        user=_optional_text(entry, "user"),
        lock=read_lock(entry, default=True),
        timeout=read_timeout(entry),
        env=env,
        stdin=stdin,
    )


def read_call(entry: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    target = entry["call"]
    if isinstance(target, str):
        if not re.fullmatch(r"[\w.]+:[\w.]+", target):
            raise ConfigError(f"call must look like 'module:name', not {target!r:.80}")
    elif not callable(target):
        raise ConfigError(f"call must be a function or text, not a {type(target).__name__}")
    else:
        refuse_lazy_function(target, "call")
    return Call(target, args, kwargs, read_lock(entry, default=True), read_timeout(entry))


def is_lazy_function(function: object) -> bool:
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    return any(is_lazy(function) for is_lazy in lazy)


def refuse_lazy_function(function: object, what: str) -> None:
    if is_lazy_function(function):
        raise ConfigError(f"{what} needs a plain function: an async one or a generator runs later")


def wants_run(function: Callable[..., object], call: Call) -> bool:
    """Whether the function gets the `Run` before the entry's arguments."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return False
    try:
        given = signature.bind(*call.args, **call.kwargs).arguments
    except TypeError:
        return True
    # `def purge(days=30)` must not get a Run as its days.
    first = next(iter(signature.parameters.values()), None)
    if first is None or first.name in given or first.kind is not first.POSITIONAL_OR_KEYWORD:
        return False
    return first.name == "run" or "Run" in str(first.annotation)


def refuse_unfit_arguments(function: Any, call: Call) -> None:
    if not callable(function):
        raise ConfigError(f"call needs a function, not a {type(function).__name__}")
    first = [None] if wants_run(function, call) else []
    try:
        # A decorator may add arguments, so it is the outermost function that must take them.
        inspect.signature(function, follow_wrapped=False).bind(*first, *call.args, **call.kwargs)
    except TypeError as error:
        raise ConfigError(f"the arguments don't fit the function: {error}") from None
    except ValueError:
        pass  # Some functions that are written in C have no signature.


def _text(value: object, what: str) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise ConfigError(f"{what} must be text, not a {type(value).__name__}")
    if "\0" in text:
        raise ConfigError(f"{what} holds a NUL character")
    return text


def _optional_text(entry: Mapping[str, Any], key: str) -> str | None:
    return None if entry.get(key) is None else _text(entry[key], key)


def read_lock(entry: Mapping[str, Any], *, default: bool) -> LockOptions | None:
    options = entry.get("lock", default)
    if isinstance(options, bool):
        return _DEFAULT_LOCK if options else None
    if not isinstance(options, Mapping):
        raise ConfigError("lock must be True, False or a dict of locked()'s options")
    # The job has no parameters, so `by=()` is what it has already.
    options = {key: value for key, value in options.items() if key != "by" or value}
    for key in options:
        if key not in _LOCK_KEYS:
            raise ConfigError(f"a job's lock has no option {key!r}{suggest(key, _LOCK_KEYS)}")
    return lock_options(**options)


def read_timeout(entry: Mapping[str, Any]) -> int | None:
    value = entry.get("timeout")
    limit = 0 if value is None else parse_duration(value, "timeout")
    return limit or None
