"""The page's actions on real workers: on one of several hosts, a line of runs, a dead holder."""

import re

import pytest

from celery_crond import Control
from celery_crond.web import create_app
from tests.support.hosts import take_host_name
from tests.support.waiting import wait_for
from tests.web.client import Browser, by_header

ENDLESS = {"shell": "exec sleep 600", "schedule": "0 5 * * *"}


@pytest.fixture
def open_site(fleet):
    def open_site(schedule, **options):
        return Browser(create_app(fleet.configure(schedule, **options), authorize=by_header))

    return open_site


def test_a_run_and_its_rerun_go_to_the_one_host_that_was_picked(fleet, open_site):
    entry = {"shell": "echo on $HOST; exit 3", "schedule": "@yearly", "each_host": True}
    browser = open_site({"a": entry}, in_processes=[take_host_name])
    for host in ("one", "two"):
        fleet.worker(pool="threads", HOST=host)
    wait_for(lambda: fleet.control.show("a")["hosts"] == ["one", "two"])
    fleet.control.tick()

    target, fields = browser.open_form("trigger?job=a")
    assert "A run was sent to two." in browser.send(target, fields | {"host": "two"})
    first = fleet.wait_for_outcome("a", "failed")
    link = f"?job=a&run={first['key']}"
    text = browser.read(f"run{link}")
    assert re.search(r"Output.* on two .*Host ?two, pid.*Exit code ?3", text)
    assert "later run" not in text

    assert "was sent again to two." in browser.send(*browser.open_form(f"rerun{link}"))
    fleet.wait_for_outcome("a", "failed", cause="rerun")
    assert [run["host"] for run in fleet.control.history("a")] == ["two", "two"]
    assert "This slot has a later run: failed." in browser.read(f"run{link}")


def test_a_jobs_stop_drops_its_waiting_runs_only_if_that_is_ticked(fleet, open_site):
    browser, control = open_site({"a": ENDLESS}), fleet.control
    fleet.worker(pool="threads")
    control.backfill("a", "2020-01-01", "2020-01-04")

    def wait_for_run_of(day):
        fleet.wait_for_outcome("a", "running", slot=f"2020-01-0{day}T05:00:00+00:00")

    wait_for_run_of(1)
    assert "Also drop 3 waiting runs" in browser.read("stop?job=a")
    text = browser.send(*browser.open_form("stop?job=a"))
    assert "Stopping 1 run" in text and "Dropped" not in text
    wait_for_run_of(2)
    target, fields = browser.open_form("stop?job=a")
    assert "Dropped 2 waiting runs." in browser.send(target, fields | {"all": "on"})
    wait_for(lambda: control.show("a")["counts"] == {"stopped": 4})


def test_a_dead_holders_lock_is_named_on_the_first_page_and_released_without_force(
    fleet, open_site
):
    browser, worker = open_site({"a": ENDLESS}), fleet.worker(pool="threads")
    fleet.control.trigger("a")
    wait_for(fleet.control.locks)
    assert "alive Its process is running." in browser.read("fleet")
    assert "Release by force" in browser.read("unlock?lock=a")

    fleet.lose_host(worker)
    assert "The lock 'a' has a dead holder" in browser.read()
    assert "dead Its process is gone." in browser.read("fleet")
    target, fields = browser.open_form("unlock?lock=a")
    assert "force" not in target
    assert "The lock is released." in browser.send(target, fields)
    assert fleet.control.locks() == []


def test_a_job_shows_who_changed_it_and_how_its_timing_changed(fleet, open_site):
    browser = open_site({})
    fleet.beat()
    control = Control(fleet.app, operator="deploy")
    for hour in (5, 6):
        control.add("a", {"task": "work", "schedule": f"0 {hour} * * *"})
    wait_for(lambda: "from 0 5 * * * to 0 6 * * *" in browser.read("job?job=a"))
    assert "deploy changed it" in browser.read("job?job=a")
