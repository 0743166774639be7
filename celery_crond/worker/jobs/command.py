"""Runs a shell command in a session of its own, which ends with its timeout or with its worker."""

import logging
import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TypedDict

from celery_crond.errors import (
    CommandExited,
    CommandKilled,
    CommandNotStarted,
    CommandTimedOut,
    LockLost,
    Stopped,
)
from celery_crond.locks.file import held_descriptors
from celery_crond.runs.outcomes import Reason
from celery_crond.schedule.actions import Command
from celery_crond.settings import Settings
from celery_crond.store import runs
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND, format_duration
from celery_crond.util.tokens import new_token
from celery_crond.worker.gate.attempt import active_attempt
from celery_crond.worker.jobs.command_input import Input
from celery_crond.worker.jobs.command_setup import spawn_options
from celery_crond.worker.jobs.mail import LONGEST_MAIL, make_mail
from celery_crond.worker.jobs.output import TAIL, Output
from celery_crond.worker.jobs.side_processes import start_watcher
from celery_crond.worker.keeper.journal import TrackedResource, journal
from celery_crond.worker.keeper.processes import ProcessTree
from celery_crond.worker.keeper.protocol import STOP_GRACE, CommandResource, Phase
from celery_crond.worker.locking.current import locks_held
from celery_crond.worker.stopping.shield import shielded
from celery_crond.worker.stopping.watchdog import watchdog

GRACE = STOP_GRACE
_POLL = 0.05

# `serve` sets the first when it is to start nothing new, and the second to stop what is running.
draining, shutdown = threading.Event(), threading.Event()
# The pids of the commands whose exit codes this process waits for.
running_leaders: set[int] = set()


class CommandResult(TypedDict):
    """The result of a shell job's task, and the details of a `CommandFailed`."""

    exit_code: int | None
    signal: str | None
    duration: float
    output: str


def run_command(command: Command, run: Mapping[str, str], settings: Settings) -> CommandResult:
    """`run` is the command's CROND_… variables. Raises a `CommandFailed` unless it exits with 0."""
    started, running = time.monotonic(), _RunningCommand(command, run, settings)
    deadline = started + command.timeout / SECOND if command.timeout else math.inf
    with running:
        stop_reason = running.wait(deadline)
    if stop_reason is None and running.process.returncode == -signal.SIGKILL:
        # If the keeper did that because the lock is lost, `LockLost` is about to be raised here.
        time.sleep(2 * _POLL)
    code = running.process.returncode
    result: CommandResult = {
        "exit_code": code if code >= 0 else None,
        "signal": _name_signal(-code) if code < 0 else None,
        "duration": round(time.monotonic() - started, 3),
        "output": running.output.tail(),
    }
    if stop_reason is Reason.TIMEOUT:
        limit = format_duration(command.timeout or 0)
        raise CommandTimedOut(f"the command was stopped after {limit}", result)
    if stop_reason is Reason.SHUTDOWN:
        message = "the command was stopped, as its worker was shutting down"
        raise CommandKilled(message, {**result, "reason": stop_reason.value})
    if code < 0:
        raise CommandKilled(f"the command was killed by {result['signal']}", result)
    if code > 0:
        raise CommandExited(f"the command exited with code {code}", result)
    return result


class _RunningCommand:
    def __init__(self, command: Command, run: Mapping[str, str], settings: Settings) -> None:
        self._command, self._run, self._settings = command, run, settings
        self._attempt = active_attempt.get()
        self._cleanup = ExitStack()

    @shielded
    def __enter__(self) -> None:
        try:
            with ExitStack() as cleanup:
                self._start(cleanup)
                self._cleanup = cleanup.pop_all()
        except (OSError, UnicodeError) as error:
            cause = str(error) if isinstance(error, OSError) else "it is not valid text"
            details = {"exit_code": None, "signal": None, "duration": 0.0, "output": ""}
            raise CommandNotStarted(f"the command could not start: {cause}", details) from None
        fields = {"job": self._run.get("CROND_JOB"), "run_id": self._run["CROND_RUN_ID"]}
        log(logging.INFO, "command_started", "Started pid {pid}", **fields, pid=self.process.pid)

    @shielded
    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._cleanup:
            if error is not None:
                # With the lock gone, or the worker going, there is no time for a grace.
                is_urgent = isinstance(error, LockLost) or not isinstance(
                    error, Exception | Stopped
                )
                self._stop(0 if is_urgent else GRACE)
            self._tell_watcher("over")
        if self._attempt:
            has_failed = self.process.returncode != 0
            mail = make_mail(
                self._command, self.output, self._settings.secrets, has_failed=has_failed
            )
            self._attempt.note_command_output(self.output.tail(), mail)

    def wait(self, deadline: float) -> Reason | None:
        """Returns why the command was stopped, if it did not end by itself."""
        while self.process.poll() is None:
            if shutdown.is_set() or time.monotonic() >= deadline:
                stop_reason = Reason.TIMEOUT if time.monotonic() >= deadline else Reason.SHUTDOWN
                self._stop(GRACE)
                return stop_reason
            self._input.feed()
            self.output.drain(_POLL)
        return None

    def _start(self, cleanup: ExitStack) -> None:
        command, attempt, secrets = self._command, self._attempt, self._settings.secrets
        options = spawn_options(command, self._run, secrets)
        show = partial(runs.show_output, attempt.store, attempt.delivery) if attempt else None
        longest_tail = LONGEST_MAIL if command.mail_to else TAIL
        self.output = Output(command.output or self._settings.output, secrets, show, longest_tail)
        cleanup.callback(self.output.close)
        with held_descriptors() as file_locks:
            self._watcher = start_watcher(file_locks)
        cleanup.enter_context(self._watcher)
        lock_tokens = [lock.token for lock in locks_held()]
        resource = TrackedResource(
            new_token(), CommandResource(self._run["CROND_RUN_ID"], lock_tokens)
        )
        journal.put(resource, Phase.ACTIVE)
        cleanup.callback(journal.remove, resource)
        watchdog.wake()
        self._input = Input(command.stdin)
        cleanup.callback(self._input.close)
        if "user" in options:
            # Or the command could not open /dev/stdout and /dev/stdin.
            for pipe in (self.output.writer, *self._input.pipe):
                with suppress(OSError):
                    os.fchown(pipe, options["user"], options["group"])
        self._input.feed()
        with _default_signals():
            self.process = subprocess.Popen(
                command.argv,
                stdin=self._input.reader,
                stdout=self.output.writer,
                stderr=self.output.writer,
                start_new_session=True,
                **options,
            )
            self._tell_watcher(self.process.pid)
        running_leaders.add(self.process.pid)
        cleanup.callback(running_leaders.discard, self.process.pid)
        self._input.close_reader()
        journal.put(resource, Phase.ACTIVE, self.process.pid)
        self.output.close_writer()

    def _tell_watcher(self, word: object) -> None:
        assert self._watcher.stdin is not None
        with suppress(OSError):
            self._watcher.stdin.write(f"{word}\n".encode())

    def _stop(self, grace: float) -> None:
        tree, kill_at = ProcessTree(self.process.pid), time.monotonic() + grace
        tree.send(signal.SIGTERM, signal.SIGCONT)
        while time.monotonic() < kill_at and tree.members():
            look_at = min(time.monotonic() + _POLL, kill_at)
            while time.monotonic() < look_at:
                self.output.drain(_POLL / 5)
        while tree.send(signal.SIGKILL):
            time.sleep(0.005)
        self.process.wait()


@contextmanager
def _default_signals() -> Iterator[None]:
    """A child inherits an ignored signal, as a pool process's SIGINT is, but not a handled one."""
    with ExitStack() as restore:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            with suppress(ValueError):  # Not the main thread.
                if signal.getsignal(number) is signal.SIG_IGN:
                    signal.signal(number, lambda *_: None)
                    restore.callback(signal.signal, number, signal.SIG_IGN)
        yield


def _name_signal(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
