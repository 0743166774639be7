"""The ways in which people run Celery."""

import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import celery
import psutil
import pytest

from celery_crond import RedisLocker
from tests.setups.exercise import LOCKED, exercise
from tests.support.fetch import from_pip
from tests.support.fleet import every
from tests.support.servers import free_port
from tests.support.waiting import wait_for

DJANGO = {
    "__init__": "",
    "settings": """
SECRET_KEY, USE_TZ, TIME_ZONE = "test", True, "Europe/Berlin"
INSTALLED_APPS = ["site_app"]
CELERY_BROKER_URL = {broker!r}
CELERY_CROND_REDIS_URL = {store!r}
CELERY_CROND_NAMESPACE = "site"
CELERY_TIMEZONE = TIME_ZONE
CELERY_BEAT_SCHEDULER = "celery_crond.Scheduler"
CELERY_BEAT_SCHEDULE = {{"a": {{"task": "site_app.tasks.bill", "schedule": "* * * * * *"}}}}
""",
    "celery": """
import os
from celery import Celery
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_app.settings")
app = Celery("site_app")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
""",
    "tasks": """
from celery import shared_task
from celery_crond import current_run, locked, timeout
from tests.support.tasks import note

@shared_task
@locked()
@timeout(30)
def bill():
    note("start", zone=str(current_run().scheduled_at.tzinfo))
""",
}


def test_a_django_project_with_celery_settings(fleet):
    store = fleet.another_redis()
    (fleet.folder / "site_app").mkdir()
    for name, source in DJANGO.items():
        source = source.format(broker=fleet.redis.url, store=store.url)
        (fleet.folder / "site_app" / f"{name}.py").write_text(source)
    fleet.worker(module="site_app", wait=False)
    fleet.start(*fleet.celery("beat", module="site_app"))
    assert fleet.wait_for_note("start", 2)["zone"] == "Europe/Berlin"
    (job,) = json.loads(fleet.crond("list", "--json", module="site_app").stdout)
    assert "succeeded" in job["recent"]
    assert store.client.exists("crond:{site}:format")


@pytest.mark.skipif(celery.VERSION < (5, 7), reason="Celery has the setting from 5.7")
def test_the_spawn_start_method(fleet):
    # The app does not import this package, so only the worker's own hook can bring it along.
    (fleet.folder / "bare.py").write_text(
        "from tests.support.tasks import make_app\n"
        f"app = make_app('bare', {fleet.redis.url!r})\n"
        "app.conf.update(worker_pool_start_method='spawn', include=['bare'])\n"
    )
    fleet.configure({"a": every(0.25)})
    worker, beat = fleet.worker(module="bare", wait=False, size=1), fleet.beat()
    pid = fleet.wait_for_outcome("a", "succeeded")["pid"]
    assert "spawn" in " ".join(psutil.Process(pid).cmdline())
    fleet.drain(beat)
    worker.terminate()
    assert worker.wait(30) == 0

    app = fleet.configure({}, LOCKED, worker_pool_start_method="spawn", include=["app"])
    fleet.worker(size=1)
    app.send_task("locked", ["sleep", 300], {"held": True})
    psutil.Process(fleet.wait_for_note("start", held=True)["pid"]).kill()
    assert wait_for(lambda: not fleet.control.locks())


def test_the_first_task_protocol(fleet):
    exercise(fleet, task_protocol=1)


def test_a_worker_with_an_unknown_setting_does_not_start(fleet):
    fleet.configure(crond_hosts_ttl=5)
    worker = fleet.worker(wait=False)
    assert worker.wait(30) != 0
    assert "did you mean 'crond_host_ttl'" in worker.log.read_text()


# As far as the package can tell. Celery and the libraries are loaded first, as on their own system.
WINDOWS = """
import os, signal, sys
import celery.app.task, celery.bin.celery, celery.beat, filelock, psutil, redis
sys.platform = "win32"
for module in ("fcntl", "pwd", "grp"):
    sys.modules[module] = None
for name in ("register_at_fork", "fork", "posix_spawn", "getsid", "killpg", "geteuid", "pread"):
    delattr(os, name)
for name in ("SIGURG", "SIGKILL", "SIGHUP", "SIGQUIT", "SIGCONT", "pthread_kill"):
    delattr(signal, name)

from celery_crond import *
import celery_crond.worker.gate.admission, celery_crond.worker.startup

def body():
    pass

app = celery.Celery(broker="memory://")
for decorator in (locked(), timeout(5), locked(locker=FileLocker("locks"))):
    try:
        app.task(name=str(id(decorator)))(decorator(body))()
    except ConfigError as error:
        print(error)
"""


def test_on_windows_a_tasks_module_imports_and_using_a_lock_gives_a_clear_error(fleet):
    done = fleet.run(fleet.python, "-c", WINDOWS)
    assert done.stdout.count("needs Linux, macOS or another POSIX system") == 3, done.stderr


VIEW = """
from app import *
from celery_crond import hold_lock

with hold_lock("at start", app=app):  # In the master, which then forks in C.
    pass

def application(environ, start_response):
    with hold_lock("one", lease=2, app=app):
        work("hold_gil", float(environ["QUERY_STRING"]), executable=sys.executable)
    start_response("200 OK", [])
    return [b"done"]
"""


@pytest.mark.slow
def test_a_view_under_uwsgi_holds_a_lock(fleet):
    fleet.configure({}, "import sys")
    (fleet.folder / "view.py").write_text(VIEW)
    uwsgi, address = from_pip("uwsgi==2.0.31") / "bin" / "uwsgi", f"127.0.0.1:{free_port()}"
    options = ("--master", "--processes", 2, "--http-socket", address, "--module", "view")
    server = fleet.start(uwsgi, *options, "--virtualenv", sys.prefix)
    wait_for(lambda: "spawned uWSGI worker 2" in server.log.read_text())
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    locker = RedisLocker(fleet.redis.url, "shop")
    with ThreadPoolExecutor(2) as threads:
        reply = threads.submit(direct.open, f"http://{address}/?5")
        assert fleet.wait_for_note("start")["executable"].endswith("uwsgi")
        wait_for(lambda: locker.take("one", "rival"))
        assert fleet.ledger.read("end")
        assert reply.result(30).read() == b"done"
        locker.release("one", "rival")

        threads.submit(direct.open, f"http://{address}/?300")
        psutil.Process(fleet.wait_for_note("start", 2)["pid"]).kill()
        wait_for(lambda: not locker.is_locked("one"))
