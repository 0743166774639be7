"""Sends a signed one-off command to a worker."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from celery_crond.errors import ConfigError, suggest
from celery_crond.schedule.actions import read_command
from celery_crond.schedule.job import SHELL_TASK
from celery_crond.schedule.spec import ShellOptions
from celery_crond.settings import Settings
from celery_crond.util.signing import sign_message
from celery_crond.util.times import SECOND, Duration, parse_duration, to_ms


def enqueue_shell(
    app: Any,
    command: str | Sequence[str],
    *,
    options: Mapping[str, Any] | None = None,
    valid_for: Duration = "1h",
    **shell_options: Unpack[ShellOptions],
) -> Any:
    """Returns an `AsyncResult`, whose result has `exit_code`, `duration` and `output`.

    `options` are those of `apply_async`. The signature expires `valid_for` after the run is due.
    """
    known = ShellOptions.__annotations__
    for name in shell_options.keys() - known:
        raise ConfigError(f"enqueue_shell has no option {name!r}{suggest(name, known)}")
    entry, options = {"shell": command, **shell_options}, dict(options or {})
    read_command(entry)
    due = round((time.time() + (options.get("countdown") or 0)) * SECOND)
    due = max(due, to_ms(options["eta"])) if options.get("eta") else due
    expires = due + parse_duration(valid_for, "valid_for", least=1)
    settings = Settings(app)
    namespace = settings.signing_key and settings.namespace()
    signed = sign_message(settings.signing_key, entry, expires, namespace=namespace)
    # A command can hold a secret, and Celery shows a message's arguments in logs and events.
    return app.send_task(SHELL_TASK, (), {"command": signed}, **{"kwargsrepr": "{...}", **options})
