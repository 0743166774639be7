"""The Django project in `site`, on a fleet's Redis and on a database that the test starts."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.fetch import from_conda
from tests.support.servers import free_port
from tests.support.waiting import wait_for

MODULE = "tests.sources.site.celery"


class SQLite:
    def __init__(self, folder):
        self._path = Path(folder, "site.sqlite3")
        # A transaction that reads and then writes would fail at once beside any other writer.
        options = {"transaction_mode": "IMMEDIATE", "timeout": 30}
        self._path.parent.mkdir()
        self.settings = {"ENGINE": "django.db.backends.sqlite3", "OPTIONS": options}
        self.settings["NAME"] = str(self._path)

    def stop(self):
        self._path.parent.rename(f"{self._path.parent}-away")

    def start(self):
        Path(f"{self._path.parent}-away").rename(self._path.parent)

    def close(self):
        pass


class PostgreSQL:
    def __init__(self, _):
        self._programs, port = from_conda("postgresql", "postgresql"), free_port()
        # It refuses to run as root, and another user can't reach the test's own folder.
        self._folder = Path(tempfile.mkdtemp(dir="/tmp"))
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "--no-sync", "-A", "trust", "-U", "site", "-E", "UTF8", "--no-locale"
        ).wait()
        self._options = ("-h", "127.0.0.1", "-p", str(port), "-k", "", "-F")
        self.settings = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}
        self.settings |= {"USER": "site", "HOST": "127.0.0.1", "PORT": port}
        self.start()

    def start(self):
        self._server = self._run("postgres", *self._options)
        probe = [self._programs / "pg_isready", "-q", *self._options[:4]]
        wait_for(lambda: subprocess.run(probe).returncode == 0, "PostgreSQL to start")

    def stop(self):
        self._server.send_signal(2)  # A fast shutdown, which ends its sessions.
        self._server.wait(30)

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *options):
        command = [self._programs / program, "-D", self._folder, *options]
        return subprocess.Popen(command, user=self._user, cwd="/", stdout=subprocess.DEVNULL)


class Project:
    """An attribute that it does not have is a function of `site/actions.py`."""

    def __init__(self, fleet, database, **settings):
        self.fleet, self.database = fleet, database(fleet.folder / "database")
        self._settings = {
            "DATABASES": {"default": self.database.settings},
            "CELERY_BROKER_URL": fleet.redis.url,
            "CELERY_CROND_SOURCES": ["django_celery_beat"],
            **settings,
        }
        fleet.env["SITE"] = self.variant()
        fleet.configure(crond_history_limit=1000)
        self._remote = subprocess.Popen(
            [sys.executable, "-m", "tests.sources.site.remote"],
            env=fleet.env,
            cwd=fleet.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.migrate()

    def variant(self, **settings):
        """A value for the variable SITE."""
        return json.dumps(self._settings | settings)

    def beat(self, *options, **keywords):
        return self.fleet.beat(*options, module=MODULE, **keywords)

    def worker(self):
        return self.fleet.worker(module=MODULE, pool="threads", size=4)

    def crond(self, *words, **env):
        return self.fleet.crond(*words, module=MODULE, **env)

    def call(self, path, *args, **kwargs):
        request = json.dumps([f"tests.sources.site.{path}", args, kwargs], default=str)
        print(request, file=self._remote.stdin, flush=True)
        reply = json.loads(self._remote.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply["result"]

    def __getattr__(self, action):
        return lambda *args, **kwargs: self.call(f"actions:{action}", *args, **kwargs)

    def close(self):
        self._remote.kill()
        with suppress(BrokenPipeError):
            self._remote.communicate()
        self.database.close()
