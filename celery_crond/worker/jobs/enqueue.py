"""Sends a signed one-off command to a worker."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from celery_crond.errors import ConfigError
from celery_crond.schedule.actions import read_command
from celery_crond.schedule.job import SHELL_TASK
from celery_crond.schedule.spec import ShellOptions
from celery_crond.settings import Settings
from celery_crond.util.signing import sign_message
from celery_crond.util.suggest import suggest
from celery_crond.util.times import SECOND, Duration, parse_duration, to_ms


def enqueue_shell(
    app: Any,
    command: str | Sequence[str],
    *,
    options: Mapping[str, Any] | None = None,
    valid_for: Duration = "1h",
    **shell_options: Unpack[ShellOptions],
) -> Any:
    """Send one shell command to a worker, signed with `crond_signing_key`.

    The signature covers the command and its options, works once, and expires. Equal commands
    share a lock. Anyone who can read the broker can read the command.

    Args:
        app: The Celery app.
        command: Text for `/bin/sh -c`, or a list that runs with no shell.
        options: Those of `apply_async`, such as `queue` or `countdown`.
        valid_for: How long after the command is due its signature expires.
        **shell_options: As in an entry: `lock`, `timeout`, `output`, `env`, `cwd`, `stdin`, `user`.

    Returns:
        An `AsyncResult`. With a result backend, its `get()` gives a dict with `exit_code`,
        `duration` and `output`, or raises a `CommandFailed`.

    Raises:
        ConfigError: An option is wrong, or `crond_signing_key` is not set.

    Example:
        enqueue_shell(app, "df -h", timeout="1m").get()["output"]
    """
    known = ShellOptions.__annotations__
    for name in shell_options.keys() - known:
        raise ConfigError(f"enqueue_shell has no option {name!r}{suggest(name, known)}")
    entry, options = {"shell": command, **shell_options}, dict(options or {})
    read_command(entry)  # Raises here, and not on the worker.
    due = round((time.time() + (options.get("countdown") or 0)) * SECOND)
    if options.get("eta"):
        due = max(due, to_ms(options["eta"]))
    expires = due + parse_duration(valid_for, "valid_for", least=1)
    settings = Settings(app)
    namespace = settings.signing_key and settings.namespace()
    signed = sign_message(settings.signing_key, entry, expires, namespace=namespace)
    # A command can hold a secret, and Celery shows a message's arguments in logs and events.
    return app.send_task(SHELL_TASK, (), {"command": signed}, **{"kwargsrepr": "{...}", **options})
