"""Telling a live holder from a dead one."""

import json
import os
import subprocess
import threading

import pytest

from celery_crond import LockBusy, RedisLocker, hold_lock
from celery_crond.locks.holder import new_holder
from celery_crond.locks.probe import PsutilProbe
from tests.locks import scripts
from tests.support.store import key
from tests.support.waiting import wait_for, wait_until


class Blind(PsutilProbe):
    def is_usable(self):
        return False


class Failing(PsutilProbe):
    def start_time(self, pid):
        raise PermissionError


def plant(app, **fields):
    """Leaves a lock as a process on this host would have."""
    value = new_holder(PsutilProbe(), 60_000, "task-1")._replace(**fields).to_value()
    locker = RedisLocker(app.conf.broker_url, app.main)
    assert locker.take("one", value)
    return locker


def refusal(app, **options):
    with pytest.raises(LockBusy) as busy, hold_lock("one", lease=None, app=app, **options):
        pass
    return busy.value.verdict, busy.value.reason


def dead_pid():
    with subprocess.Popen(["true"]) as process:
        return process.pid


def test_the_age_of_a_lock_plays_no_part(app):
    plant(app, since=0)
    assert refusal(app, auto_release=True) == ("ALIVE", "process_running")


def test_a_reused_pid_is_dead(app):
    plant(app, pid=os.getppid())
    assert refusal(app) == ("DEAD", "pid_reused")


def test_a_zombie_is_dead(app):
    with subprocess.Popen(["sleep", "60"]) as process:
        plant(app, pid=process.pid, started=PsutilProbe().start_time(process.pid))
        assert refusal(app) == ("ALIVE", "process_running")
        process.kill()
        wait_for(lambda: refusal(app) == ("DEAD", "process_gone"))


@pytest.mark.parametrize(
    ("probe", "reason"), [(Blind, "probe_unusable"), (Failing, "probe_failed")]
)
def test_a_probe_that_cannot_see_releases_nothing(app, probe, reason):
    app.conf.crond_process_probe = probe
    plant(app, pid=dead_pid())
    assert refusal(app, auto_release=True) == ("UNKNOWN", reason)


def test_a_value_that_cannot_be_read_releases_nothing(app):
    RedisLocker(app.conf.broker_url, app.main).take("one", json.dumps({"pid": "?"}))
    assert refusal(app, auto_release=True) == ("UNKNOWN", "holder_unreadable")


def test_of_many_that_find_a_dead_lock_one_releases_it_and_one_gets_it(app, caplog):
    plant(app, pid=dead_pid())
    together, tried, won = threading.Barrier(8), threading.Barrier(8), []

    def contend():
        together.wait()
        try:
            with hold_lock("one", lease=None, auto_release=True, app=app):
                won.append(True)
                tried.wait()
        except LockBusy:
            tried.wait()

    threads = [threading.Thread(target=contend) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert won == [True]
    assert [record.event for record in caplog.records].count("lock_released") == 1


def verdict(fleet):
    (lock,) = fleet.control.locks()
    return lock["verdict"], lock["reason"]


def test_a_lost_hosts_lock_waits_for_an_operator_or_for_auto_release(fleet):
    fleet.configure(crond_host_ttl=2)
    holder = fleet.script(scripts.hold_as_another_host)
    fleet.wait_for_note("start")
    assert verdict(fleet) == ("ALIVE", "host_registered")
    fleet.lose_host(holder)
    wait_for(lambda: verdict(fleet) == ("DEAD", "host_gone"))
    waiter = fleet.script(scripts.wait_for_a_lock_without_a_lease)
    fleet.wait_for_event("lock_busy", process=waiter.pid)
    assert not fleet.ledger.read("in")
    fleet.script(
        scripts.take_and_release, name="one", lease=None, on_busy="wait", auto_release=True
    )
    fleet.wait_for_note("in")


@pytest.mark.parametrize("mishap", ["emptied", "restarted"])
def test_just_after_the_store_lost_its_markers_a_foreign_holder_is_unknown(make_fleet, mishap):
    fleet = make_fleet("--appendonly", "yes", "--appendfsync", "always")
    fleet.configure(crond_host_ttl=3)
    holder = fleet.script(scripts.hold_as_another_host)
    fleet.wait_for_note("start")
    fleet.lose_host(holder)
    expires = json.loads(fleet.redis.client.hvals(key("hosts"))[0])["expires"] / 1000
    if mishap == "emptied":
        fleet.redis.client.delete(key("hosts"), key("meta"))
    else:
        fleet.redis.kill()
        wait_until(expires)
        fleet.redis.start()
    assert verdict(fleet) == ("UNKNOWN", "registry_unsettled")
    with pytest.raises(LockBusy, match="only --force"):
        fleet.control.unlock("one")
    wait_for(lambda: verdict(fleet) == ("DEAD", "host_gone"))
    assert fleet.control.unlock("one")["verdict"] == "DEAD"
    assert fleet.control.locks() == []


def test_a_locker_of_the_users_own_that_names_its_holder_gets_verdicts_and_auto_release(app):
    class Mine(dict):
        def take(self, name, value):
            return self.setdefault(name, value) == value

        def release(self, name, value):
            return self.get(name) == value and bool(self.pop(name))

        def holder(self, name):
            return self.get(name)

    holder = new_holder(PsutilProbe(), 60_000, "task-1")
    mine = Mine(one=holder.to_value())
    assert refusal(app, locker=mine, auto_release=True) == ("ALIVE", "process_running")
    mine["one"] = holder._replace(pid=dead_pid()).to_value()
    assert refusal(app, locker=mine) == ("DEAD", "process_gone")
    with hold_lock("one", lease=None, auto_release=True, locker=mine):
        assert json.loads(mine["one"])["pid"] == os.getpid()
    assert not mine
