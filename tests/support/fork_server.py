"""A process that has imported Celery and the other libraries, and forks to run a module.

Most of the CPU time of a beat or a worker in a test would go to these imports. The server never
imports celery_crond, so each process loads that for itself, in its usual order.

Each request is a line of JSON on stdin, and each reply is one on stdout. See `forks.py`.
"""

import gc
import json
import os
import runpy
import sys
import tempfile
from importlib import import_module

# Not celery.bin.celery, which loads the plug-ins.
LIBRARIES = """
    celery.bin.amqp celery.bin.beat celery.bin.worker celery.bin.events celery.bin.multi
    celery.app.amqp celery.app.control celery.app.log celery.apps.beat celery.apps.worker
    celery.backends.redis celery.concurrency.prefork celery.worker.components
    celery.worker.consumer celery.worker.strategy kombu.transport.redis
    cron_descriptor croniter filelock psutil redis rich.console rich.table
""".split()


def reply(value):
    os.write(1, f"{json.dumps(value)}\n".encode())


def serve():
    """Returns only in a new process, with the request to start it."""
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            pid, status = os.waitpid(request["poll"], os.WNOHANG)
            reply(os.waitstatus_to_exitcode(status) if pid else None)
        elif os.fork() == 0:
            return request
    sys.exit()


def run_module(command, env, cwd, stdout, stderr):
    """Makes this process into what `python -m module arguments` would have started."""
    os.setsid()
    os.chdir(cwd)
    reply(os.getpid())  # Only now, as its folder tells which fleet it belongs to.
    for number, path in enumerate([os.devnull, stdout, stderr]):
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o644)
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # A library may have looked it up as the server imported it.
    sys.path[0] = cwd
    sys.orig_argv, sys.argv = command, command[2:]
    runpy.run_module(command[2], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for library in LIBRARIES:
        import_module(library)
    assert "celery_crond" not in sys.modules
    gc.freeze()  # A collection would make each process copy the memory that they share.
    run_module(**serve())
