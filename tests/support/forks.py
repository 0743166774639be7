"""Starts processes by way of `fork_server.py`, which saves most of the time of a start."""

import atexit
import itertools
import json
import subprocess
import sys
import threading
from functools import cache

import psutil

from .environment import environment
from .servers import ROOT
from .waiting import wait_for

# The system shows a forked process with its server's environment, in which FLEET is this.
FORKED = "forked"
# A server's processes share a hash seed. With two in turn, two beats of a test still differ in it.
_turns = itertools.cycle(range(2))
_lock = threading.Lock()


class ForkedProcess(psutil.Process):
    """Stands for a `psutil.Popen`. `command` is of the form `python -m module arguments`."""

    def __init__(self, command, env, cwd, stdout, stderr):
        self.args, self.returncode = [str(word) for word in command], None
        paths = {"cwd": str(cwd), "stdout": str(stdout), "stderr": str(stderr)}
        with _lock:
            self._server = _server(next(_turns))
            pid = self._server.ask(command=self.args, env=env, **paths)
        super().__init__(pid)

    def poll(self):
        with _lock:
            if self.returncode is None:
                self.returncode = self._server.ask(poll=self.pid)
        return self.returncode

    def wait(self, timeout):
        try:
            wait_for(lambda: self.poll() is not None, patience=timeout)
        except TimeoutError:
            raise psutil.TimeoutExpired(timeout, self.pid) from None
        return self.returncode


class _Server:
    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.fork_server"],
            env=environment(FORKED),
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        atexit.register(self._process.communicate)  # It ends when its stdin is closed.

    def ask(self, **request):
        """Call it with `_lock` held, so that each thread reads its own answer."""
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, "the fork server has ended"
        return json.loads(answer)


@cache
def _server(turn):
    return _Server()
