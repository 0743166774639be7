"""Real beats and workers, on an app that a test describes.

The code that they run is in plain modules beside the tests: set-ups for `Fleet.configure` in
`apps.py`, and functions for `Fleet.script` in `scripts.py`. Those modules don't import pytest, as
each new process would have to load it.

`beat`, `worker`, `script` and `crond` fork from a process that has the libraries loaded already.
They start a new interpreter if `may_fork` is false, for gevent, and if the test has changed
`python` or a variable that Python or Celery reads. FRESH_INTERPRETERS=1 turns forking off for all.
"""

import itertools
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import psutil
from celery.backends.redis import RedisBackend

from celery_crond import Control
from celery_crond.worker.keeper.launch import HOME_DESCRIPTOR

from .apps import Recipe, load_app, recipe_path
from .coverage_plugin import SAVE_AND_STOP
from .environment import environment
from .forks import FORKED, ForkedProcess
from .ledger import Ledger
from .proxy import Proxy
from .servers import ROOT, RedisServer
from .waiting import wait_for

SCHEDULER = "celery_crond.Scheduler"
_COMMAND_PATIENCE = 90
_APP_MODULE = Path(__file__).with_name("app_module.py")


def every(seconds=1, *args, **keys):
    """An entry for the task `work` that leaves out no slot."""
    return {"task": "work", "args": args, "schedule": seconds, "catch_up": "all", **keys}


class Fleet:
    def __init__(self, folder, *redis_options, python=sys.executable, **server):
        self.folder = Path(folder)
        self.python = python
        self.redis = RedisServer(folder, *redis_options, **server)
        self.ledger = Ledger(self.folder / "ledger")
        self.events = Ledger(self.folder / "events")
        self.processes = []
        self._log_numbers = itertools.count()
        self._closers = [self.redis.kill]
        (self.folder / "tmp").mkdir()
        self.env = environment(folder) | {"TMPDIR": str(self.folder / "tmp")}
        self.env["PYTHONPATH"] = os.pathsep.join([str(folder), str(ROOT)])
        self._usual_start = self._start_conditions({})
        self.may_fork = python == sys.executable and not os.environ.get("FRESH_INTERPRETERS")

    def proxy(self, server=None):
        proxy = Proxy((server or self.redis).port)
        self._closers.append(proxy.close)
        return proxy

    def another_redis(self, *options, **server):
        server = RedisServer(self.folder, *options, **server)
        self._closers.append(server.kill)
        return server

    def configure(
        self,
        schedule=None,
        *setups,
        in_processes=(),
        module="app",
        name="shop",
        broker=None,
        **conf,
    ):
        """Writes the app's module, and returns the same app for use in this process.

        Each of `setups` is called with the app wherever it is loaded. Those `in_processes` are not
        called in this process, so they may patch things and connect to signals.
        """
        settings = {"beat_schedule": schedule or {}, "crond_history_limit": 1000, **conf}
        recipe = Recipe(name, broker or self.redis.url, settings, [*setups], [*in_processes])
        path = self.folder / f"{module}.py"
        shutil.copy(_APP_MODULE, path)
        recipe_path(path).write_bytes(pickle.dumps(recipe))
        app = load_app(path, in_test=True)
        self._closers.insert(0, partial(_close_app, app, _track_connections(app)))
        if module == "app":
            self.app = app
        return app

    @property
    def control(self):
        return Control(self.app)

    def start(self, *command, **env):
        log = self._next_log()
        with log.open("a") as file:
            process = psutil.Popen(
                [str(word) for word in command],
                env=self.env | env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.log = log
        self.processes.append(process)
        return process

    def celery(self, *words, module="app"):
        return [self.python, "-m", "celery", "-A", module, *words]

    def beat(self, *options, module="app", scheduler=SCHEDULER, wait=True, **env):
        beat = self._start_module(
            self.celery("beat", "-S", scheduler, *options, module=module), env
        )
        if wait:
            self.wait_for_event("beat_started", process=beat.pid)
        return beat

    def worker(self, *options, pool="prefork", size=2, module="app", wait=True, **env):
        quiet = ("--without-gossip", "--without-mingle", "--without-heartbeat")
        options = ("-P", pool, "-c", size, "-n", f"w{len(self.processes)}@%h", *quiet, *options)
        command = self.celery("worker", *options, module=module)
        # gevent must patch the standard library before anything imports it.
        worker = (
            self.start(*command, **env) if pool == "gevent" else self._start_module(command, env)
        )
        if wait:
            self.wait_for_note("ready", pid=worker.pid)
        return worker

    def script(self, function, *, env=None, **arguments):
        """Calls a module's function in a new process that has the app. Arguments go as JSON."""
        call = (f"{function.__module__}:{function.__name__}", json.dumps(arguments))
        return self._start_module([self.python, "-m", "tests.support.run_script", *call], env or {})

    def run(self, *command, **env):
        words = [str(word) for word in command]
        return subprocess.run(
            words,
            env=self.env | env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=_COMMAND_PATIENCE,
        )

    def crond(self, *words, module="app", **env):
        command = self.celery("crond", *words, module=module)
        if not self._can_fork(env):
            return self.run(*command, **env)
        with NamedTemporaryFile("r") as stdout, NamedTemporaryFile("r") as stderr:
            process = ForkedProcess(command, self.env | env, self.folder, stdout.name, stderr.name)
            code = process.wait(_COMMAND_PATIENCE)
            return subprocess.CompletedProcess(process.args, code, stdout.read(), stderr.read())

    def crond_json(self, *words):
        done = self.crond(*words, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def wait_for_note(self, event, count=1, **fields):
        """Returns the last of the first `count` such notes."""
        return self._wait_in(self.ledger, event, count, fields)

    def wait_for_event(self, event, count=1, **fields):
        return self._wait_in(self.events, event, count, fields)

    def wait_for_slots(self, job, count=1):
        """Until that many slots that are still to come have started."""
        now = self.redis.now()
        wait_for(lambda: sum(slot > now for slot in self.ledger.slots(job)) >= count, job)

    def wait_for_outcome(self, job, outcome=None, **fields):
        """Returns the oldest run that fits. Without an outcome, any finished one does."""
        control, wanted = self.control, {"outcome": outcome, **fields} if outcome else fields

        def find():
            runs = reversed(control.history(job, limit=1000))
            runs = (run for run in runs if outcome or run["outcome"] not in ("sent", "running"))
            return next((run for run in runs if wanted.items() <= run.items()), None)

        return wait_for(find, f"{job} to be {wanted}")

    def drain(self, *beats):
        """Stops the beats, and waits until every run is closed."""
        for beat in beats:
            beat.terminate()
            assert beat.wait(20) == 0
        control = self.control
        try:
            wait_for(lambda: not any(job["open_runs"] for job in control.list()))
        except TimeoutError:
            stuck = [run for run in control.history(limit=1000) if not run["ended_at"]]
            raise TimeoutError(f"these runs did not end: {stuck}") from None

    def stop_only_worker(self, worker):
        """Stops the fleet's one worker when it is idle, and returns its exit code.

        Celery takes 30 s more if SIGTERM comes before the main process has heard from its pool.
        """
        inspect = self.app.control.inspect(timeout=20, limit=1)

        def has_none(reply):
            return list((reply or {}).values()) == [[]]

        wait_for(lambda: has_none(inspect.reserved()) and has_none(inspect.active()))
        worker.terminate()
        return worker.wait(20)

    def touch(self, name):
        (self.folder / name).touch()

    def queued(self, queue="celery"):
        """The messages in a queue, oldest first."""
        return [json.loads(text) for text in reversed(self.redis.client.lrange(queue, 0, -1))]

    def family(self):
        """Every live process that this fleet started, with all that they started."""
        others = (process for process in psutil.process_iter() if process.pid != os.getpid())
        return [process for process in others if self._has_started(process)]

    def keepers(self):
        """Leaves out this process's own, which an earlier test's lock can start at any time."""
        found = [process for process in self.family() if is_keeper(process)]
        own = psutil.Process().children()
        return [keeper for keeper in found if keeper not in own]

    def lose_host(self, worker):
        """Kills a worker with its pool and its keeper, all at one instant."""
        send_to_all([worker, *worker.children(recursive=True)], signal.SIGSTOP)
        send_to_all([*worker.children(recursive=True), worker], signal.SIGKILL)
        worker.wait(10)

    def close(self):
        if "COVERAGE_PROCESS_CONFIG" in self.env:
            self._save_coverage()
        # A process may start another meanwhile, so this may take more than one round.
        while family := self.family():
            send_to_all(family, signal.SIGSTOP)
            homes = [keeper_home(process) for process in family if is_keeper(process)]
            send_to_all(family, signal.SIGKILL)
            for home in filter(None, homes):
                shutil.rmtree(home, ignore_errors=True)
        for process in self.processes:
            process.wait(10)
        for close in self._closers:
            close()

    def logs(self):
        return "\n".join(f"--- {p.args[1:]}\n{p.log.read_text()[-6000:]}" for p in self.processes)

    def _save_coverage(self):
        def is_saving(process):
            with suppress(psutil.Error):
                return process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
            return False

        measured = [process for process in self.family() if not is_keeper(process)]
        send_to_all(measured, SAVE_AND_STOP)
        with suppress(TimeoutError):  # A task may be deaf to signals.
            wait_for(lambda: not any(map(is_saving, measured)), patience=5)

    def _next_log(self):
        return self.folder / f"process-{next(self._log_numbers)}.log"

    def _start_conditions(self, env):
        """What takes effect as Python starts and imports Celery, which a fork would not do anew."""
        variables = (self.env | env).items()
        return self.python, {k: v for k, v in variables if k.startswith(("PYTHON", "CELERY_"))}

    def _can_fork(self, env):
        return self.may_fork and self._start_conditions(env) == self._usual_start

    def _start_module(self, command, env):
        if not self._can_fork(env):
            return self.start(*command, **env)
        log = self._next_log()
        log.touch()
        process = ForkedProcess(command, self.env | env, self.folder, log, log)
        process.log = log
        self.processes.append(process)
        return process

    def _has_started(self, process):
        with suppress(psutil.Error, OSError):
            mark = process.environ().get("FLEET")
            return (
                self.folder.samefile(process.cwd()) if mark == FORKED else mark == str(self.folder)
            )
        return False

    def _wait_in(self, ledger, event, count, fields):
        wait_for(lambda: len(ledger.read(event, **fields)) >= count, f"{count} {event} {fields}")
        return ledger.read(event, **fields)[count - 1]


def _track_connections(app):
    """Returns a list that gains each connection to the broker. Tests drop beats unclosed."""
    connections, connect = [], app.connection_for_write

    def connect_and_track(*args, **options):
        connections.append(connect(*args, **options))
        return connections[-1]

    app.connection_for_write = connect_and_track
    return connections


def _close_app(app, connections):
    """A socket that is left to the collector can fail a later test with a ResourceWarning."""
    for connection in connections:
        connection.collect(socket_timeout=0.1)
    if app.conf.result_backend:
        # A result that is collected later would wait for a Redis that is gone.
        app.backend.remove_pending_result = lambda result: None
        if isinstance(app.backend, RedisBackend):
            app.backend.client.connection_pool.disconnect()
    app.close()


def is_keeper(process):
    with suppress(psutil.Error):
        return "celery_crond.worker.keeper" in process.cmdline()
    return False


def keeper_home(keeper):
    """None if it has ended, as one that was just killed can at any instant."""
    with suppress(OSError):
        return Path(os.readlink(f"/proc/{keeper.pid}/fd/{HOME_DESCRIPTOR}"))
    return None


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def send_to_all(processes, number):
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
