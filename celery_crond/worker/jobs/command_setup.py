"""Who a command runs as, where, and with which environment."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from celery_crond.schedule.actions import Command
from celery_crond.util.platforms import IS_POSIX

if IS_POSIX:
    import pwd

# All that a command which runs as another user gets of the worker's environment.
_SHARED = ("PATH", "LANG", "LC_ALL", "TZ")
_OWN_SETTINGS = ("CROND_", "CELERY_CROND_")


def spawn_options(
    command: Command, run: Mapping[str, str], secrets: Sequence[str]
) -> dict[str, Any]:
    """Options for `Popen`. Raises OSError if the command can't run as its user."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_OWN_SETTINGS) and not any(secret in value for secret in secrets)
    }
    options: dict[str, Any] = {}
    account = _find_account(command.user)
    if command.user is not None and account and account.pw_uid != os.geteuid():
        if os.geteuid() != 0:
            raise PermissionError(f"only a worker that is root can run it as {command.user!r}")
        groups = os.getgrouplist(account.pw_name, account.pw_gid)
        options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
        env = {name: env[name] for name in _SHARED if name in env}
    if account:
        identity = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}
        # For the worker's own user, these only fill in what its environment lacks.
        env = identity | env if command.user is None else env | identity
    if command.starts_at_home:
        env["SHELL"] = command.argv[0]
    env |= {**command.env, **run}

    folder = command.cwd
    if folder is None and (command.starts_at_home or options):
        folder = env["HOME"] if os.path.isdir(env.get("HOME", "")) else "/"
    return {**options, "env": env, "cwd": folder}


def _find_account(user: str | None) -> "pwd.struct_passwd | None":
    try:
        return pwd.getpwuid(os.geteuid()) if user is None else pwd.getpwnam(user)
    except KeyError:
        if user is None:
            return None  # A container may run as a uid that has no account.
        raise PermissionError(f"this host has no user {user!r}") from None
