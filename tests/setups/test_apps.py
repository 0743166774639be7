"""The ways in which people run Celery."""

import json
import shutil
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import celery
import psutil
import pytest

from celery_crond import RedisLocker
from tests.setups.exercise import exercise
from tests.support.fetch import from_pip
from tests.support.fleet import every
from tests.support.locked_task import add_locked_task
from tests.support.servers import free_port
from tests.support.waiting import wait_for


@pytest.mark.heavy
def test_a_django_project_with_celery_settings(fleet):
    fleet.may_fork = False  # The order in which Django and Celery load is part of the set-up.
    store = fleet.another_redis()
    shutil.copytree(Path(__file__).with_name("site_app"), fleet.folder / "site_app")
    fleet.env |= {"BROKER": fleet.redis.url, "STORE": store.url}
    fleet.worker(module="site_app", wait=False)
    fleet.start(*fleet.celery("beat", module="site_app"))
    assert fleet.wait_for_note("start", 2)["zone"] == "Europe/Berlin"
    (job,) = json.loads(fleet.crond("list", "--json", module="site_app").stdout)
    assert "succeeded" in job["recent"]
    assert store.client.exists("crond:{site}:format")


@pytest.mark.skipif(celery.VERSION < (5, 7), reason="Celery has the setting from 5.7")
@pytest.mark.heavy
def test_the_spawn_start_method(fleet):
    fleet.may_fork = False  # A spawned process takes after the way its parent was started.
    fleet.env["BROKER"] = fleet.redis.url
    fleet.configure({"a": every(0.25)})
    worker = fleet.worker(module="tests.setups.spawning_app", wait=False, size=1)
    beat = fleet.beat()
    pid = fleet.wait_for_outcome("a", "succeeded")["pid"]
    assert "spawn" in " ".join(psutil.Process(pid).cmdline())
    fleet.drain(beat)
    assert fleet.stop_only_worker(worker) == 0

    app = fleet.configure({}, add_locked_task, worker_pool_start_method="spawn", include=["app"])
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


def test_on_windows_a_tasks_module_imports_and_using_a_lock_gives_a_clear_error(fleet):
    done = fleet.run(fleet.python, "-m", "tests.setups.as_on_windows")
    assert done.stdout.count("needs Linux, macOS or another POSIX system") == 3, done.stderr


@pytest.mark.slow
def test_a_view_under_uwsgi_holds_a_lock(fleet):
    fleet.configure()
    uwsgi, address = from_pip("uwsgi==2.0.31") / "bin" / "uwsgi", f"127.0.0.1:{free_port()}"
    options = ("--master", "--processes", 2, "--http-socket", address)
    server = fleet.start(
        uwsgi, *options, "--module", "tests.setups.view", "--virtualenv", sys.prefix
    )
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
