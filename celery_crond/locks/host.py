"""Who this host, and the worker that this process is part of, are."""

import os
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from celery_crond.locks.probe import PsutilProbe
from celery_crond.store.locks import WorkerIdentity
from celery_crond.util.fingerprint import digest
from celery_crond.util.pool_process import worker_pid


@cache
def boot_id() -> str:
    """Names this host until it boots again."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        boot = str(psutil.boot_time())
    return digest(f"{socket.gethostname()} {boot}")


@cache
def host_id() -> str:
    """The same for two processes only if a pid means the same to both."""
    with suppress(OSError):
        return digest(boot_id() + os.readlink("/proc/self/ns/pid"))
    return boot_id()


def this_worker() -> WorkerIdentity:
    return _worker(worker_pid())


@cache
def _worker(pid: int) -> WorkerIdentity:
    started = PsutilProbe().start_time(pid)
    return WorkerIdentity(f"{host_id()}-{pid}-{started}", socket.gethostname(), pid)
