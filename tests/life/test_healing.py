"""A store that goes back in time, or is down, under running beats and workers."""

import time
from datetime import datetime

import pytest

from celery_crond import Scheduler
from tests.life import apps
from tests.support.fleet import every
from tests.support.ledger import assert_each_once, assert_no_overlap
from tests.support.runs import send
from tests.support.store import in_seconds, key, rewind, tick_until
from tests.support.tasks import STEADY_CONSUMER
from tests.support.waiting import wait_for, wait_until


def configure_apart(fleet, schedule=None):
    store = fleet.another_redis()
    fleet.configure(schedule, apps.add_tasks, crond_redis_url=store.url, crond_namespace="shop")
    return store


def restart(server):
    server.kill()
    server.start()


@pytest.mark.parametrize("store_is_broker", [False, True])
def test_a_line_and_its_lock_heal_after_a_restart_from_a_snapshot(fleet, store_is_broker):
    entry = every(3600, "until", "go", task="skip")
    if store_is_broker:
        store = fleet.redis
        fleet.configure({"a": entry}, apps.add_tasks, worker_consumer=STEADY_CONSUMER)
    else:
        store = configure_apart(fleet, {"a": entry})
    fleet.worker()
    fleet.beat()
    fleet.control.backfill("a", "1000h ago", "now")
    fleet.wait_for_note("start")
    wait_for(
        lambda: store.client.zcard(key("line:a")) == 999 and store.client.exists(key("heartbeats"))
    )
    store.client.save()
    fleet.touch("go")
    fleet.wait_for_note("end", 100)
    restart(store)
    fleet.wait_for_note("end", 1000)
    fleet.drain()
    assert_each_once(fleet.ledger.slots("a"), 3600)
    assert_no_overlap(fleet.ledger.read(job="a"))
    assert (fleet.control.show("a")["counts"], fleet.control.locks()) == ({"succeeded": 1000}, [])


def test_a_stopped_run_that_the_store_forgot_comes_back_with_its_reason(fleet):
    store = configure_apart(fleet, {"a": every(3600, "nap", 120, lock={"on_busy": "replace"})})
    fleet.worker()
    fleet.control.trigger("a")
    fleet.wait_for_note("start")
    fleet.control.trigger("a")
    before = fleet.wait_for_outcome("a", "stopped")
    wait_for(lambda: store.client.exists(key("heartbeats")))
    store.client.flushall()
    after = fleet.wait_for_outcome("a", "stopped")
    assert (after["reason"], after["by"]) == ("replaced", before["by"])


def test_a_disabled_job_loses_no_runs_in_a_restart_from_a_snapshot(fleet):
    store = configure_apart(fleet, {"on": every(0.25), "off": every(0.25, enabled=False)})
    fleet.beat()
    fleet.wait_for_event("run_sent")
    store.client.save()
    fleet.wait_for_event("run_sent", len(fleet.events.read("run_sent")) + 4)
    restart(store)
    fleet.wait_for_event("store_reset")
    fleet.wait_for_event("run_sent", len(fleet.events.read("run_sent")) + 1)
    assert fleet.control.history("off") == []


@pytest.mark.parametrize("source", ["declared", "added"])
def test_runs_that_were_parked_since_the_snapshot_are_recorded_as_lost(fleet, source):
    entry, store = every(0.25, "until", "go", task="skip"), fleet.another_redis()
    apart = {"crond_redis_url": store.url, "crond_namespace": "shop", "crond_host_ttl": 2}
    fleet.configure({"a": entry} if source == "declared" else {}, apps.add_tasks, **apart)
    fleet.worker()
    beat, control = fleet.beat(), fleet.control
    if source == "added":
        control.add("a", entry)
    fleet.wait_for_note("start")
    store.client.save()
    parked = store.client.zcard(key("line:a"))
    wait_for(lambda: store.client.zcard(key("line:a")) >= parked + 5)
    restart(store)
    fleet.touch("go")
    fleet.wait_for_outcome("a", "lost", reason="store_reset")
    wait_for(lambda: all(run["ended_at"] for run in control.history("a", limit=1000)[4:]))
    fleet.drain(beat)
    runs = control.history("a", limit=1000)
    assert_each_once([datetime.fromisoformat(run["slot"]).timestamp() for run in runs], 0.25)
    assert sum(run["outcome"] == "succeeded" for run in runs) == len(fleet.ledger.slots("a"))


def test_a_run_that_ends_in_an_outage_is_recorded_though_its_worker_has_stopped(fleet):
    proxy = fleet.proxy()
    fleet.configure(module="proxied", crond_redis_url=proxy.url, crond_namespace="shop")
    fleet.configure()
    send(fleet, "a", "work", "until", "go", lock=True, retries=3)
    worker = fleet.worker(module="proxied", pool="solo")
    fleet.wait_for_note("start")
    proxy.set("refuse")
    fleet.touch("go")
    fleet.wait_for_event("run_record_deferred")
    worker.terminate()
    assert worker.wait(30) == 0
    wait_until(time.time() + 2.5)  # Longer than a keeper otherwise outlives its worker.
    proxy.set("pass")
    assert len(fleet.wait_for_outcome("a", "succeeded")["attempts"]) == 1
    wait_for(lambda: not fleet.keepers())
    assert fleet.control.locks() == []


@pytest.mark.parametrize("survivor", ["beat", "worker"])
def test_a_one_off_does_not_run_twice_while_a_beat_or_a_worker_that_knew_of_it_lives(
    fleet, survivor
):
    store = configure_apart(fleet, {"pulse": every(0.2)})
    fleet.control.add("once", {"task": "work", "schedule": in_seconds(0)})
    store.client.save()
    worker, beat = fleet.worker(), fleet.beat()
    fleet.wait_for_outcome("once", "succeeded")
    wait_for(lambda: store.client.exists(key("heartbeats")))
    fleet.lose_host(worker if survivor == "beat" else beat)
    restart(store)
    fleet.worker() if survivor == "beat" else fleet.beat()
    wait_for(lambda: fleet.control.show("once")["state"] == "done")
    fleet.wait_for_slots("pulse", 3)
    assert len(fleet.ledger.slots("once")) == 1


@pytest.mark.parametrize("snapshot", ["before the removal", "after the add"])
def test_a_pause_that_was_removed_does_not_come_back_with_a_snapshot(fleet, snapshot):
    store, entry = configure_apart(fleet), every(0.2)
    beat, control = Scheduler(fleet.app), fleet.control
    control.add("a", entry)
    control.pause("a")
    tick_until(beat, lambda: control.history("a"))
    if snapshot == "before the removal":
        store.client.save()
    control.remove("a")
    control.add("a", entry)
    tick_until(beat, fleet.queued)
    if snapshot == "after the add":
        store.client.save()
    sent = len(tick_until(beat, lambda: fleet.queued()[1:])) + 1
    restart(store)
    tick_until(beat, lambda: len(fleet.queued()) > sent + 2)
    assert control.show("a")["pause"] is None


@pytest.mark.parametrize("outage", ["refuse", "hang"])
def test_with_the_store_down_a_worker_runs_other_tasks_and_obeys_sigterm(fleet, outage):
    proxy = fleet.proxy()
    fleet.configure(module="cut_off", crond_redis_url=proxy.url, crond_namespace="shop")
    app = fleet.configure()
    proxy.set(outage)
    worker = fleet.worker(module="cut_off", size=2)
    for name in "abcd":
        send(fleet, name)
    fleet.wait_for_event("store_unavailable")
    app.send_task("work", kwargs={"plain": True})
    fleet.wait_for_note("end", plain=True)
    worker.terminate()
    assert worker.wait(60) == 0  # Celery adds 30 s if SIGTERM comes just as a task ends.
    assert len(fleet.ledger.read("start")) == 1
    fleet.worker()
    fleet.drain()
    assert [len(fleet.ledger.slots(name)) for name in "abcd"] == [1] * 4


@pytest.mark.parametrize(("options", "outcome"), [({}, "succeeded"), ({"expires": 1}, "expired")])
def test_a_run_whose_admission_went_unanswered_is_not_stuck(fleet, options, outcome):
    proxy = fleet.proxy()
    fleet.configure(module="proxied", crond_redis_url=proxy.url, crond_namespace="shop")
    fleet.configure({"warm-up": every(3600)})
    fleet.worker(module="proxied", size=1)
    fleet.control.trigger("warm-up")  # The store now has the gate's script.
    fleet.wait_for_outcome("warm-up")
    proxy.lose_replies_from(b'"abandoned_tokens"')
    beat = send(fleet, "a", options=options)
    fleet.wait_for_event("store_unavailable")
    assert (fleet.control.history("a")[0]["outcome"], fleet.ledger.slots("a")) == ("running", [])
    if options:
        wait_until(time.time() + options["expires"])
    proxy.mend()
    tick_until(beat, lambda: fleet.control.history("a")[0]["outcome"] == outcome)
    assert len(fleet.ledger.slots("a")) == (outcome == "succeeded")


def test_health_names_a_job_that_waits_because_the_stores_clock_was_set_back(fleet):
    beat = Scheduler(fleet.configure({"a": every(1)}))
    rewind(fleet, "a", -3600)
    beat.tick()
    (problem,) = fleet.control.health(jobs=True)["problems"]
    assert problem["code"] == "clock_set_back"
    assert "'a' has run up to a slot that is 59m" in problem["message"]


def test_a_one_off_that_is_added_again_for_now_runs_again(fleet):
    fleet.configure()
    fleet.worker()
    fleet.beat()
    for count in (1, 2, 3):
        fleet.control.add("once", {"task": "work", "schedule": in_seconds(-0.01)})
        fleet.wait_for_note("end", count)
    assert len(set(fleet.ledger.slots("once"))) == 3
