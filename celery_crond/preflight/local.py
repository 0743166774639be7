"""Warns of what this host and this app lack for a job."""

import inspect
import os
import pkgutil
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

from celery.schedules import crontab
from kombu.serialization import registry

from celery_crond.adapters.schedules import zone_of_fields
from celery_crond.adapters.tasks import checks_its_arguments, overrides
from celery_crond.errors import ConfigError
from celery_crond.preflight.job_warning import JobWarning
from celery_crond.schedule.actions import (
    Call,
    Command,
    refuse_lazy_function,
    refuse_unfit_arguments,
)
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.sources.message_check import MessageCheck
from celery_crond.util.platforms import IS_POSIX
from celery_crond.util.text import describe_error
from celery_crond.util.times import assume_utc

# A command's first word, if the shell takes it as it stands.
_FIRST_WORD = re.compile(r"\s*([\w./+-]+)(?:\s+[^\s(]|\s*$)")
_BUILT_INTO_SHELLS = frozenset(
    """. alias builtin case cd command declare echo eval exec exit export false for function getopts
    hash if kill let local printf pwd read readonly return select set shift shopt source test time
    times trap true type typeset ulimit umask unset until wait while""".split()
)


def find_local_warnings(app: Any, jobs: Iterable[Job]) -> list[JobWarning]:
    """Imports the functions that `call` jobs name. Jobs with the same cause share a warning."""
    found, inspector = defaultdict(list), _Inspector(app)
    for job in jobs:
        for code_and_cause in inspector.inspect(job):
            found[code_and_cause].append(job.name)
    return [JobWarning(code, cause, names) for (code, cause), names in found.items()]


Findings = Iterator[tuple[str, str]]


class _Inspector:
    def __init__(self, app: Any) -> None:
        self._app = app
        self._messages = MessageCheck(app)
        self._can_mail = bool(Settings(app).mail_channels)
        self._which = cache(shutil.which)
        self._overrides = cache(overrides)
        self._is_accepted = cache(partial(_is_accepted, app))

    def inspect(self, job: Job) -> Findings:
        """Gives a code and a cause for each warning."""
        if isinstance(job.action, Command):
            yield from self._inspect_command(job.action)
            if job.action.mail_to and not self._can_mail:
                yield "no_mail_url", "MAILTO sends no mail until crond_notify has a mailto:// URL"
        elif isinstance(job.action, Call):
            yield from _inspect_call(job.action)
        elif task := self._app.tasks.get(job.task):
            yield from self._inspect_task(job, task)
        yield from self._inspect_delivery(job)
        if isinstance(job.schedule, crontab) and job.schedule.nowfun is not None:
            yield from self._inspect_own_clock(job.schedule)

    def _inspect_delivery(self, job: Job) -> Findings:
        task, conf = self._app.tasks.get(job.task), self._app.conf
        serializer = job.options.get("serializer") or getattr(task, "serializer", None)
        if isinstance(serializer, str) and not self._is_accepted(serializer):
            cause = f"accept_content is {conf.accept_content}, so a worker would drop"
            yield "unaccepted_serializer", f"{cause} its {serializer} message"
        if _has_passed(job.options.get("expires")):
            yield "expired", "its expires has passed, so each run would expire"

    def _inspect_task(self, job: Job, task: Any) -> Findings:
        if self._overrides(task, "Strategy"):
            yield "own_strategy", "its task has a Strategy of its own, which may bypass the gate"
        try:
            if self._overrides(task, "apply_async"):
                self._messages.check_send(job, task)
            is_unchecked = not checks_its_arguments(task)
            may_add_some = any(self._overrides(task, hook) for hook in ("__call__", "before_start"))
            if is_unchecked and not may_add_some:
                inspect.signature(task.run, follow_wrapped=False).bind(*job.args, **job.kwargs)
        except ConfigError as error:
            yield "doubtful_message", f"unless its task's apply_async mends that, {error}"
        except TypeError as error:
            yield "doubtful_message", f"the arguments don't seem to fit the task: {error}"

    def _inspect_command(self, command: Command) -> Findings:
        for program in _programs(command):
            # A relative path depends on where the command starts.
            is_findable = "/" not in program or os.path.isabs(program)
            if is_findable and not self._which(program, path=command.env.get("PATH")):
                if os.path.isabs(program) and os.path.exists(program):
                    yield "missing_program", f"{program!r} is not executable on this host"
                elif program == "root" and command.starts_at_home:
                    cure = "a file with the user column is given as a system crontab"
                    yield "missing_program", f"this host has no program 'root'; {cure}"
                else:
                    yield "missing_program", f"this host has no program {program!r}"
        if command.output and os.path.isdir(os.path.expanduser(command.output)):
            yield "bad_output", f"its output {command.output!r} is a folder, not a file"
        output_folder = command.output and os.path.dirname(os.path.expanduser(command.output))
        for folder in filter(None, (command.cwd, output_folder)):
            if not os.path.isdir(folder):
                yield "missing_folder", f"this host has no folder {folder!r}"
        if command.user is not None and IS_POSIX:
            import pwd

            try:
                pwd.getpwnam(command.user)
            except KeyError:
                yield "missing_user", f"this host has no user {command.user!r}"

    def _inspect_own_clock(self, schedule: Any) -> Findings:
        """Celery 5.7 reads a crontab's fields in the app's zone, whatever `nowfun` gives."""
        with suppress(Exception):  # Beat reports a schedule that raises.
            own_now = schedule.nowfun()
            own, used = own_now.tzinfo, zone_of_fields(schedule, self._app, own_now)
            seasons = [datetime(own_now.year, month, 1, tzinfo=UTC) for month in (1, 7)]
            if own and any(
                at.astimezone(own).utcoffset() != at.astimezone(used).utcoffset() for at in seasons
            ):
                cure = f'leave nowfun out, and give the entry "timezone": "{own}"'
                cause = f"Celery reads its crontab in {used}, not in its nowfun's zone; {cure}"
                yield "ignored_zone", cause


def _is_accepted(app: Any, serializer: str) -> bool:
    names = (serializer, registry.name_to_type.get(serializer))
    accepted = app.conf.accept_content
    return accepted is None or any(name in accepted for name in names)


def _has_passed(expires: object) -> bool:
    if isinstance(expires, datetime):
        return assume_utc(expires) < datetime.now(UTC)
    return isinstance(expires, int | float) and expires <= 0


def _inspect_call(call: Call) -> Findings:
    if not isinstance(call.target, str):
        return
    try:
        function = pkgutil.resolve_name(call.target)
        refuse_lazy_function(function, "call")
        refuse_unfit_arguments(function, call)
    except ConfigError as error:
        yield "bad_function", f"{call.target}: {error}"
    except (Exception, SystemExit) as error:
        yield "bad_function", f"{call.target} can't be loaded here: {describe_error(error)}"


def _programs(command: Command) -> Iterator[str]:
    yield command.argv[0]
    if command.script is not None and command.argv[0].endswith("sh"):
        first = _FIRST_WORD.match(command.script)
        if first and first[1] not in _BUILT_INTO_SHELLS:
            yield first[1]
