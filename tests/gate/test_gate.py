"""The worker's side of a scheduled run."""

import signal

import celery
import psutil
import pytest
from kombu import Exchange

from celery_crond import current_run
from tests.gate import apps
from tests.support.fleet import every, send_to_all
from tests.support.runs import deliver_again, send
from tests.support.store import key, tick_until
from tests.support.waiting import wait_for


def test_outside_a_run_there_is_none():
    assert current_run() is None


@pytest.mark.parametrize("pool", ["prefork", "threads", "solo", "gevent"])
def test_a_message_that_comes_twice_runs_once_and_keeps_its_result(fleet, pool):
    app = fleet.configure(result_backend=fleet.redis.url)
    send(fleet, "a")
    (message,) = fleet.queued()
    deliver_again(fleet, message)
    fleet.worker(pool=pool)
    run = fleet.wait_for_outcome("a", "succeeded")
    deliver_again(fleet, message)
    fleet.wait_for_event("run_duplicate", 2)
    assert len(fleet.ledger.read("start")) == 1
    assert app.AsyncResult(run["id"]).get(10) == "done"


def test_both_attempts_of_a_late_run_read_its_slot(fleet):
    fleet.configure({}, apps.add_tasks)
    send(fleet, "a", "flaky", ago=70 * 60)
    (message,) = fleet.queued()
    fleet.worker()
    assert fleet.wait_for_outcome("a")["retries"] == 1
    first, second = fleet.ledger.read("start")
    assert (first["slot"], first["late"]) == (second["slot"], second["late"])
    assert first["late"]
    assert first["at"] - first["slot"] > 70 * 60
    deliver_again(fleet, {**message, "headers": {**message["headers"], "retries": 1}})
    fleet.wait_for_event("run_duplicate")


def test_a_worker_whose_app_has_another_name_follows_the_message(fleet):
    fleet.configure(module="other", name="warehouse")
    fleet.configure({"a": every(0.2)})
    fleet.worker(module="other")
    fleet.beat()
    assert fleet.wait_for_outcome("a")["outcome"] == "succeeded"
    assert not fleet.redis.client.keys("*warehouse*")


def test_each_way_to_end_is_recorded(fleet):
    app = fleet.configure({}, apps.add_tasks)
    send(fleet, "raises", "work", "raise", "redis://:hunter2@db is down")
    send(fleet, "expires", options={"expires": 0.001})
    send(fleet, "unknown", "no.such.task")
    send(fleet, "soft", "work", "sleep", 30, options={"time_limit": 1})
    send(fleet, "parent", "parent")
    send(fleet, "revoked", options={"countdown": 6})
    fleet.worker()
    app.control.revoke(fleet.control.history("revoked")[0]["id"], reply=True, limit=1, timeout=20)
    endings = {
        "raises": ("failed", "exception"),
        "expires": ("expired", "expired"),
        "unknown": ("failed", "unknown_task"),
        "soft": ("timed_out", "time_limit"),
        "parent": ("succeeded", None),
        "revoked": ("skipped", "revoked"),
    }
    runs = {name: fleet.wait_for_outcome(name) for name in endings}
    assert {name: (run["outcome"], run["reason"]) for name, run in runs.items()} == endings
    assert runs["raises"]["error"] == "ValueError: redis://:***@db is down"
    assert "job" not in fleet.wait_for_note("start", child=True)


def test_a_run_whose_process_is_killed_is_lost_and_does_not_start_again(fleet):
    fleet.configure()
    send(fleet, "a", "work", "sleep", 60)
    (message,) = fleet.queued()
    worker = fleet.worker()
    pid = fleet.wait_for_note("start")["pid"]
    next(child for child in worker.children() if child.pid == pid).kill()
    assert fleet.wait_for_outcome("a", "lost")["reason"] == "worker_died"
    deliver_again(fleet, message)
    fleet.wait_for_event("run_duplicate")
    if celery.VERSION >= (5, 7):  # Before that, Celery does not say which message it was.
        assert fleet.wait_for_event("run_lost")["job"] == "a"


def test_a_late_ack_run_starts_again_only_once_its_first_holder_is_dead(fleet):
    fleet.configure({}, apps.add_tasks, crond_host_ttl=2)
    beat = send(fleet, "a", "late_ack", "until", "go")
    (message,) = fleet.queued()
    first = fleet.worker(size=1, pool="solo")
    fleet.wait_for_note("start")
    fleet.worker()
    deliver_again(fleet, message)
    tick_until(beat, lambda: fleet.redis.client.hlen("unacked") == 2 and not fleet.queued())
    assert len(fleet.ledger.read("start")) == 1
    fleet.lose_host(first)
    fleet.touch("go")
    tick_until(beat, lambda: fleet.ledger.read("end"))
    fleet.wait_for_outcome("a", "succeeded")
    assert (len(fleet.ledger.read("start")), len(fleet.control.history("a"))) == (2, 1)


def test_a_run_whose_whole_host_is_lost_is_closed_by_a_beat(fleet):
    fleet.configure(crond_host_ttl=2)
    beat, worker = send(fleet, "a", "work", "sleep", 60), fleet.worker()
    fleet.wait_for_note("start")
    fleet.lose_host(worker)
    tick_until(beat, lambda: fleet.control.history("a")[0]["reason"] == "worker_lost")
    assert not fleet.redis.client.exists(key("runs"), key("watch"), key("open:a"))


@pytest.mark.parametrize("ending", [("succeeded", None), ("lost", "worker_died")])
def test_a_frozen_workers_run_is_given_up_and_then_put_right(fleet, ending):
    fleet.configure(crond_host_ttl=1)
    beat, worker = send(fleet, "a", "work", "until", "go"), fleet.worker()
    pid = fleet.wait_for_note("start")["pid"]
    wait_for(fleet.keepers)
    frozen = [worker, *worker.children(recursive=True)]
    send_to_all(frozen, signal.SIGSTOP)
    tick_until(beat, lambda: fleet.control.history("a")[0]["reason"] == "worker_lost")
    if ending[0] == "lost":
        psutil.Process(pid).kill()
    fleet.touch("go")
    send_to_all(frozen, signal.SIGCONT)
    run = fleet.wait_for_outcome("a", ending[0], reason=ending[1])
    assert (run["pid"], run["delay"] > 0, len(fleet.control.history("a"))) == (pid, True, 1)
    assert fleet.control.show("a")["counts"] == {"lost": 1, ending[0]: 1}, "counts only rise"


def test_a_message_that_expires_where_no_worker_sees_it_is_closed(fleet):
    fleet.configure()
    beat = send(fleet, "a", options={"expires": 0.1})
    assert tick_until(beat, lambda: fleet.control.history("a")[0]["outcome"] == "expired")


def test_with_the_store_down_a_run_waits_and_a_plain_task_does_not(fleet):
    proxy = fleet.proxy()
    fleet.configure(module="cut_off", crond_redis_url=proxy.url, crond_namespace="shop")
    app = fleet.configure()
    proxy.set("refuse")
    fleet.worker(module="cut_off")
    send(fleet, "a", "work", "until", "go")
    fleet.wait_for_event("store_unavailable")
    app.send_task("work", kwargs={"plain": True})
    fleet.wait_for_note("end", plain=True)
    assert not fleet.ledger.slots("a")
    proxy.set("pass")
    fleet.wait_for_note("start", job="a")
    proxy.set("refuse")
    fleet.touch("go")
    fleet.wait_for_event("run_succeeded")
    proxy.set("pass")
    assert fleet.wait_for_outcome("a")["outcome"] == "succeeded"


def test_a_run_that_the_store_forgot_is_admitted_once(fleet):
    store = fleet.another_redis()
    fleet.configure(crond_redis_url=store.url, crond_namespace="shop")
    send(fleet, "a")
    deliver_again(fleet, *fleet.queued())
    store.client.flushall()
    fleet.worker(size=1)
    fleet.wait_for_event("run_duplicate")
    assert len(fleet.ledger.read("start")) == 1
    assert fleet.wait_for_outcome("a")["outcome"] == "succeeded"


def test_a_broadcast_run_starts_once_on_each_worker(fleet):
    fleet.configure({}, apps.use_broadcast_queue)
    workers = {fleet.worker(pool="solo").pid, fleet.worker(pool="solo").pid}
    wait_for(lambda: sum(int(client["psub"]) for client in fleet.redis.client.client_list()) == 4)
    # Without `declare`, kombu's Redis transport does not know that the exchange fans out.
    send(fleet, "a", options={"queue": "all", "declare": [Exchange("all", "fanout")]})
    wait_for(lambda: [run["outcome"] for run in fleet.control.history("a")] == ["succeeded"] * 2)
    assert {note["pid"] for note in fleet.ledger.read("start")} == workers


def test_the_gate_makes_two_calls_for_a_run_and_a_worker_without_runs_only_checks_in(fleet):
    store = fleet.another_redis()
    proxy, requests = fleet.proxy(store), []
    fleet.configure(module="counted", crond_redis_url=proxy.url, crond_namespace="shop")
    app = fleet.configure(crond_redis_url=store.url, crond_namespace="shop")
    proxy.on_request = requests.append
    fleet.worker(module="counted", size=1)
    app.send_task("work")
    fleet.wait_for_note("end")
    scripts = [request for request in requests if b"EVALSHA" in request]
    assert [script for script in scripts if b'"is_expected":false' not in script] == []
    assert (store.client.keys(), fleet.keepers()) == ([], [])
    for name in ("warm-up", "counted"):
        send(fleet, name)
        fleet.wait_for_outcome(name)
    assert sum(b'"job":"counted"' in request for request in requests) == 2


def test_a_run_that_rejects_its_message_for_a_requeue_runs_again_as_the_same_run(fleet):
    fleet.configure({}, apps.add_task_that_rejects_once)
    send(fleet, "a", "picky")
    fleet.worker()
    fleet.wait_for_outcome("a", "succeeded")
    assert (len(fleet.ledger.slots("a")), len(fleet.control.history("a"))) == (2, 1)


@pytest.mark.parametrize(
    ("pool", "options", "conf"),
    [
        ("prefork", ["--time-limit", "1"], {}),
        ("prefork", [], {"task_time_limit": 1}),
        ("gevent", ["--time-limit", "1"], {}),
    ],
)
def test_a_workers_own_time_limit_is_recorded_as_one(fleet, pool, options, conf):
    fleet.configure(module="limited", **conf)
    fleet.configure()
    send(fleet, "a", "work", "sleep", 60)
    fleet.worker(*options, pool=pool, size=1, module="limited")
    run = fleet.wait_for_outcome("a")
    assert (run["outcome"], run["reason"]) == ("timed_out", "time_limit")


def test_a_time_limit_is_recorded_as_one_on_a_subclass_of_the_prefork_pool(fleet):
    fleet.configure()
    send(fleet, "a", "work", "sleep", 60, options={"time_limit": 1})
    fleet.worker(pool="custom", size=1, CELERY_CUSTOM_WORKER_POOL="tests.gate.own_pool:Pool")
    run = fleet.wait_for_outcome("a")
    assert (run["outcome"], run["reason"]) == ("timed_out", "time_limit")


def test_an_async_task_that_only_the_worker_knows_is_not_recorded_as_succeeded(fleet):
    fleet.configure(in_processes=[apps.add_async_task])
    send(fleet, "a", "later")
    fleet.worker(pool="solo")
    assert "does not await it" in fleet.wait_for_outcome("a", "failed")["error"]


def test_an_exception_whose_truth_value_is_false_fails_its_run(fleet):
    fleet.configure({}, apps.add_task_that_raises_a_falsy_exception)
    send(fleet, "a", "falsy")
    fleet.worker(pool="solo")
    run = fleet.wait_for_outcome("a")
    assert (run["outcome"], run["error"]) == ("failed", "NoErrors")
