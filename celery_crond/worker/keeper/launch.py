"""Starts a keeper's process, and finds out why if it does not come up."""

import os
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from celery_crond.errors import KeeperError
from celery_crond.settings import StoreAddress
from celery_crond.store.locks import WorkerIdentity
from celery_crond.util.text import describe_error, redact
from celery_crond.util.unpatched import unpatched
from celery_crond.worker.keeper.home import lock_if_vacant

# A keeper starts with its home, locked, and with the worker's stderr under these numbers. Its own
# stderr goes to the process that started it, until it writes READY there.
HOME_DESCRIPTOR, STDERR_DESCRIPTOR = 3, 4
READY = "celery-crond keeper: ready"

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 30.0
# A keeper that ends in silence was probably killed, and the next may well start.
_SILENT_ENDS_TOLERATED = 2

_children: list[int] = []


class KeeperConfig(NamedTuple):
    """What a keeper is started with. It goes through a pipe, as the address may hold a password."""

    home: Path
    worker: WorkerIdentity
    connection_id: str
    address: StoreAddress | None


class _Started(NamedTuple):
    pid: int
    home: Path
    # The descriptor from which its stderr is read.
    output: int


class Launcher:
    def __init__(self) -> None:
        # A keeper that this process has started and not yet seen at work.
        self._started: _Started | None = None
        self._failures = 0
        self._cause: str | None = None
        self._retry_at = 0.0

    def ensure_running(self, config: KeeperConfig) -> None:
        """Raises KeeperError while it waits to try again after a start that failed."""
        _reap_children()
        if self._started and self._started.home == config.home and self._started.pid in _children:
            return  # It is still starting. If its home was deleted, it will make a new one.
        if time.monotonic() >= self._retry_at:
            # Whoever gets the home's lock starts a keeper, and hands the lock to it.
            with lock_if_vacant(config.home) as lock:
                if lock is None:
                    return
                self._start(config, lock)
        if self._cause and time.monotonic() < self._retry_at:
            raise KeeperError(f"the keeper process can't be started: {self._cause}")

    def forget_failures(self) -> None:
        """For when a keeper is at work."""
        self.close()
        self._failures, self._cause, self._retry_at = 0, None, 0.0

    def close(self) -> None:
        started, self._started = self._started, None
        if started:
            with suppress(OSError):
                unpatched("os", "close")(started.output)

    def _start(self, config: KeeperConfig, lock: int) -> None:
        if self._started:
            lines = _read_lines(self._started.output)
            self.close()
            if READY not in lines:
                self._back_off(redact(lines[-1])[:500] if lines else None)
                return
        try:
            self._started = _spawn(config, lock)
        except Exception as error:
            self._back_off(describe_error(error))

    def _back_off(self, cause: str | None) -> None:
        wait = min(_FIRST_BACKOFF * 2 ** min(self._failures, 20), _LONGEST_BACKOFF)
        self._retry_at = time.monotonic() + wait
        self._failures += 1
        if cause is None and self._failures > _SILENT_ENDS_TOLERATED:
            cause = f"{find_python()} ends at once, with no message"
        self._cause = cause


def find_python() -> str:
    """In a server that embeds Python, such as uWSGI, `sys.executable` is the server."""
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy")):
        return sys.executable
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    for prefix in (sys.exec_prefix, sys.base_exec_prefix):
        if os.access(python := Path(prefix, "bin", name), os.X_OK):
            return str(python)
    raise FileNotFoundError(
        f"sys.executable ({sys.executable}) is not Python, and {sys.exec_prefix}/bin has no {name}"
    )


def _pickle(config: KeeperConfig) -> bytes:
    options = config.address.options if config.address else {}
    for name, value in options.items():
        try:
            pickle.dumps(value)
        except Exception as error:
            raise TypeError(f"the store's option {name} can't be pickled: {error}") from None
    return pickle.dumps(config)


def _spawn(config: KeeperConfig, lock: int) -> _Started:
    """Without `subprocess`, as gevent's works in one thread only."""
    import fcntl  # Windows has none, and must be able to import this module.

    pickled_config = _pickle(config)
    python, close = find_python(), unpatched("os", "close")
    package_root = str(Path(__file__).parents[3])
    path = os.pathsep.join([*map(str, filter(None, sys.path)), package_root])
    (stdin, config_writer), (output, stderr) = os.pipe(), os.pipe()
    wanted = {0: stdin, 2: stderr, HOME_DESCRIPTOR: lock, STDERR_DESCRIPTOR: 2}
    copies = {}
    try:
        for number, descriptor in wanted.items():
            # Out of the way of the numbers that they get in the child.
            copies[number] = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 10)
        pid = unpatched("os", "posix_spawn")(
            python,
            # Without `site`, no tracing library gets into the keeper through `sitecustomize`.
            [python, "-P", "-S", "-m", __package__],
            {**os.environ, "PYTHONPATH": path},
            file_actions=[
                *((os.POSIX_SPAWN_DUP2, copy, number) for number, copy in copies.items()),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            ],
            setpgroup=0,  # Some builds of Python have no `setsid` here.
        )
        _children.append(pid)
        os.write(config_writer, pickled_config)
        os.set_blocking(output, False)
        return _Started(pid, config.home, os.dup(output))
    finally:
        for descriptor in (stdin, config_writer, output, stderr, *copies.values()):
            close(descriptor)


def _read_lines(output: int) -> list[str]:
    try:
        return os.read(output, 64 * 1024).decode(errors="replace").strip().splitlines()
    except OSError:
        return []


def _reap_children() -> None:
    for pid in list(_children):
        with suppress(ChildProcessError):
            if unpatched("os", "waitpid")(pid, os.WNOHANG)[0] == 0:
                continue
        _children.remove(pid)
