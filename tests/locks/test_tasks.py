"""Locked tasks on real workers."""

import json
from uuid import uuid4

import pytest
from celery import chain, chord
from celery.exceptions import TaskRevokedError

from celery_crond import LockBusy, Scheduler
from tests.locks import apps
from tests.support.fleet import every
from tests.support.ledger import assert_each_once, assert_no_overlap
from tests.support.runs import wait_for_hops
from tests.support.store import in_seconds, rewind, tick_until
from tests.support.waiting import wait_for


@pytest.fixture
def app(fleet):
    return fleet.configure({}, apps.add_locked_tasks, result_backend=fleet.redis.url)


def hold(fleet):
    result = fleet.app.send_task("skip", ["until", "go"])
    return result, fleet.wait_for_note("start")


def test_of_two_sends_to_two_workers_one_runs_and_one_is_skipped_naming_the_holder(fleet, app):
    fleet.worker(size=1)
    fleet.worker(size=1, pool="solo")
    results = [app.send_task("skip", ["until", "go"]) for _ in range(4)]
    skipped = wait_for(lambda: next((r for r in results if r.ready()), None)).get()
    holder = fleet.wait_for_note("start")
    assert (skipped["skipped"], skipped["verdict"]) == ("lock_busy", "ALIVE")
    assert (skipped["holder"]["pid"], skipped["holder"]["task_id"]) == (
        holder["pid"],
        holder["task_id"],
    )
    logged = fleet.wait_for_event("lock_busy")
    assert (logged["reason"], logged["holder"]) == ("process_running", skipped["holder"])
    assert fleet.wait_for_note("after_return")["status"] == "SUCCESS"
    assert len(fleet.ledger.read("start")) == 1


def test_wait_uses_no_slot_and_no_retry_and_raise_fails(fleet, app):
    fleet.worker(size=2)
    hold(fleet)
    waiting = [app.send_task("wait") for _ in range(3)]
    wait_for_hops(fleet, 2, count=3)
    with pytest.raises(LockBusy) as busy:
        app.send_task("raise").get(20)
    assert (busy.value.lock, busy.value.verdict) == ("one", "ALIVE")
    fleet.touch("go")
    assert [result.get(30) for result in waiting] == ["done"] * 3
    assert_no_overlap(fleet.ledger.read())


def test_a_redelivered_late_ack_message_neither_runs_nor_releases(fleet, app):
    result = app.send_task("late_ack", ["until", "go"])
    (message,) = fleet.queued()
    fleet.worker()
    fleet.wait_for_note("start")
    message["properties"]["delivery_tag"] = str(uuid4())
    fleet.redis.client.lpush("celery", json.dumps(message))
    fleet.wait_for_event("lock_busy")
    wait_for(lambda: fleet.redis.client.hlen("unacked") == 1)
    assert (len(fleet.control.locks()), result.state) == (1, "PENDING")
    fleet.touch("go")
    assert result.get(20) == "done"
    assert len(fleet.ledger.read("start")) == 1


@pytest.mark.parametrize("task", ["flaky", "hasty"])
def test_a_retry_runs_even_if_it_arrives_before_its_lock_is_released(fleet, app, task):
    fleet.worker()
    assert app.send_task(task).get(20) is None
    assert [note["retries"] for note in fleet.ledger.read("start")] == [0, 1]
    assert fleet.control.locks() == []


def test_a_task_that_calls_itself_takes_the_lock_of_each_call(fleet, app):
    fleet.worker(size=1)
    assert app.send_task("countdown", [3]).get(20) == [3, 2, 1]


def test_a_message_that_is_revoked_or_expires_leaves_no_lock(fleet, app):
    fleet.worker(size=1)
    gone = [app.send_task("skip", expires=in_seconds(-1)), app.send_task("skip", countdown=2)]
    gone[1].revoke(wait=True, timeout=1)
    wait_for(lambda: [result.state for result in gone] == ["REVOKED"] * 2)
    assert app.send_task("skip").get(20) == "done"
    assert len(fleet.ledger.read("start")) == 1


def test_nothing_goes_on_after_a_skip_as_if_the_task_had_run(fleet, app):
    fleet.worker(size=3)
    hold(fleet)
    skip, work = app.tasks["skip"], app.tasks["work"]
    last = chain(skip.s(), work.s(), work.s())()
    with pytest.raises(TaskRevokedError, match="skipped"):
        last.get(20)
    assert wait_for(lambda: last.parent.parent.state == "REVOKED")
    with pytest.raises(Exception, match="skipped"):
        chord([skip.s(), skip.s()], work.s())().get(20)
    assert skip.apply_async(link=work.s()).get(20)["skipped"]
    fleet.wait_for_note("after_return", 3, status="REVOKED")
    work.delay(last=True).get(20)
    assert len(fleet.ledger.read("start")) == 2


def test_a_second_worker_that_starts_leaves_the_lock_alone(fleet, app):
    fleet.worker(size=1)
    hold(fleet)
    before = fleet.control.locks()
    fleet.worker("-Q", "other")
    assert app.send_task("skip", queue="other").get(20)["skipped"]
    assert [lock["fence"] for lock in fleet.control.locks()] == [before[0]["fence"]]


def test_with_the_store_down_a_task_waits_and_never_runs_unlocked(fleet):
    proxy = fleet.proxy()
    app = fleet.configure(
        {}, apps.add_locked_tasks, crond_redis_url=proxy.url, crond_namespace="shop"
    )
    proxy.set("refuse")
    fleet.worker()
    app.send_task("skip")
    fleet.wait_for_event("lock_unreachable", 3)
    assert not fleet.ledger.read("start")
    proxy.set("pass")
    assert fleet.wait_for_note("start")["fence"]


@pytest.mark.parametrize("step", [b'"lease":120000', b'"waiter":"job a"'])
def test_a_run_whose_store_fails_at_its_lock_is_requeued_and_runs_once(fleet, step):
    proxy = fleet.proxy()
    store = {"crond_redis_url": proxy.url, "crond_namespace": "shop"}
    fleet.configure({}, apps.add_locked_tasks, module="proxied", **store)
    fleet.configure({"a": every(3600, task="skip")}, apps.add_locked_tasks)
    proxy.lose_replies_from(step)
    fleet.worker(module="proxied")
    fleet.control.trigger("a")
    fleet.wait_for_event("lock_unreachable")
    proxy.mend()
    assert fleet.wait_for_outcome("a")["outcome"] == "succeeded"
    assert len(fleet.ledger.read("start")) == 1


@pytest.mark.parametrize(
    ("size", "conf"),
    [
        pytest.param(1, {}, marks=pytest.mark.heavy),
        pytest.param(4, {}),
        pytest.param(4, {"crond_locker": "tests.locks.file_locker:files"}),
    ],
)
def test_sixty_slots_that_piled_up_give_one_run_and_the_job_goes_on(fleet, size, conf):
    schedule = {"a": every(0.02, task="skip", catch_up="latest")}
    app = fleet.configure(schedule, apps.add_locked_tasks, **conf)
    beat = Scheduler(app)
    tick_until(beat, lambda: len(fleet.queued()) >= 60)
    piled = len(fleet.queued())
    fleet.worker(size=size)
    fleet.drain()
    counts = fleet.control.list()[0]["counts"]
    assert (counts["succeeded"], counts["skipped"]) == (1, piled - 1)
    tick_until(beat, lambda: len(fleet.ledger.read("start")) > 1)


def test_catch_up_runs_wait_their_turn_and_none_is_dropped(fleet):
    app = fleet.configure({"a": every(3600, "sleep", 0.1, task="skip")}, apps.add_locked_tasks)
    Scheduler(app)
    rewind(fleet, "a", 10 * 3600 + 1)
    fleet.worker(size=4)
    tick_until(Scheduler(app), lambda: len(fleet.ledger.read("end")) == 11)
    assert_each_once(fleet.ledger.slots("a"), 3600)
    assert_no_overlap(fleet.ledger.read())
    assert fleet.ledger.slots("a") == sorted(fleet.ledger.slots("a"))


def test_a_scheduled_skip_is_recorded_with_its_holder(fleet):
    fleet.configure({"a": every(0.2, task="skip", catch_up="latest")}, apps.add_locked_tasks)
    fleet.worker()
    _, holder = hold(fleet)
    fleet.beat()
    run = fleet.wait_for_outcome("a", "skipped")
    assert (run["reason"], run["verdict"], run["holder"]["pid"]) == (
        "lock_busy",
        "ALIVE",
        holder["pid"],
    )


def test_a_task_with_pydantic_arguments_is_locked_by_their_values(fleet):
    app = fleet.configure({}, apps.add_pydantic_task)
    fleet.worker(size=3)
    app.send_task("bill", [{"number": 1}])
    first = fleet.wait_for_note("start", number=1)
    app.send_task("bill", [{"number": 1}])
    app.send_task("bill", [{"number": 2}])
    assert fleet.wait_for_event("lock_busy")["lock"] == first["lock"]
    assert fleet.wait_for_note("start", number=2)["lock"] != first["lock"]
    assert len(fleet.ledger.read("start")) == 2
