"""Runs that fail, time out or are lost, and are tried again."""

import celery
import psutil
import pytest

from celery_crond import Scheduler, hold_lock
from tests.life import apps
from tests.support.fleet import every
from tests.support.runs import send
from tests.support.store import key, tick_until
from tests.support.waiting import wait_for

SOON = {"retry_delay": 0.1}


@pytest.fixture
def app(fleet):
    return fleet.configure(
        {}, apps.add_tasks, in_processes=[apps.note_failure_signals], result_backend=fleet.redis.url
    )


def await_ending(fleet, beat, job="a"):
    tick_until(beat, lambda: fleet.control.history(job)[0]["ended_at"])
    (run,) = fleet.control.history(job)
    return run


def outcomes_of(run):
    return [(attempt["outcome"], attempt["reason"]) for attempt in run["attempts"]]


def test_a_run_that_fails_is_tried_again_with_its_slot_and_id_and_shows_each_attempt(fleet, app):
    beat = send(fleet, "a", "fails_at_first", 2, retries=5, **SOON)
    fleet.worker()
    run = await_ending(fleet, beat)
    assert outcomes_of(run) == [("failed", "exception")] * 2 + [("succeeded", None)]
    assert (run["outcome"], run["retries"], run["error"]) == ("succeeded", 2, None)
    assert "in fails_at_first" in run["attempts"][0]["traceback"]
    assert run["attempts"][0]["traceback"].endswith("OSError: redis://:***@db is down\n")
    starts = fleet.ledger.read("start")
    assert {(note["slot"], note["task_id"]) for note in starts} == {(starts[0]["slot"], run["id"])}
    assert fleet.ledger.read("run_failed") == []
    assert app.AsyncResult(run["id"]).state == "SUCCESS"
    shown = fleet.crond("history", "a").stdout
    assert "retry 2" in shown and shown.count("failed: OSError") == 2 and "hunter2" not in shown


def test_only_the_last_failure_is_signalled_and_counted(fleet, app):
    beat = send(fleet, "a", "work", "raise", "no", retries=1, **SOON)
    fleet.worker()
    assert outcomes_of(await_ending(fleet, beat)) == [("failed", "exception")] * 2
    fleet.wait_for_note("run_failed")
    assert (len(fleet.ledger.read("run_failed")), len(fleet.events.read("run_retrying"))) == (1, 1)
    assert fleet.control.show("a")["counts"] == {"failed": 1}


@pytest.mark.parametrize("task", ["work", "called"])
def test_a_task_entry_has_a_timeout_and_a_lock_with_no_decorator(fleet, app, task):
    beat = send(fleet, "a", task, "sleep", 60, timeout=1.5, lock=True, retries=1, **SOON)
    fleet.worker()
    assert fleet.wait_for_note("start")["fence"]
    assert fleet.control.show("a")["lock"]["name"] == "a"
    triggered = fleet.control.trigger("a")["id"]
    fleet.wait_for_outcome("a", "skipped", id=triggered, reason="lock_busy")
    tick_until(beat, lambda: not fleet.control.show("a")["open_runs"])
    run = fleet.wait_for_outcome("a", "timed_out")
    assert outcomes_of(run) == [("timed_out", "timeout")] * 2
    assert app.AsyncResult(run["id"]).state == "FAILURE"
    assert app.send_task(task).get(20) == "done", "other calls of the task have neither"
    assert "fence" not in fleet.ledger.read("start")[-1]


@pytest.mark.parametrize("on_busy", ["skip", "replace"])
def test_a_retry_waits_for_a_busy_lock(fleet, app, on_busy):
    beat = send(fleet, "a", "fails_at_first", 1, retries=1, lock={"on_busy": on_busy}, **SOON)
    fleet.worker()
    fleet.wait_for_event("run_retrying")
    with hold_lock("a", app=app):
        tick_until(beat, lambda: fleet.control.history("a")[0]["reason"] == "waiting")
        assert not fleet.redis.client.keys(key("stops:*"))
    assert outcomes_of(await_ending(fleet, beat)) == [("failed", "exception"), ("succeeded", None)]


def test_an_entry_and_a_decorator_may_name_the_same_lock(fleet, app):
    beat = send(fleet, "one", "skip", lock=True)
    fleet.worker()
    assert await_ending(fleet, beat, "one")["outcome"] == "succeeded"


def test_like_jobs_in_one_batch_keep_their_own_rules(fleet):
    entries = {str(n): every(0.5, lock=bool(n % 2), retries=n % 3) for n in range(6)}
    tick_until(Scheduler(fleet.configure(entries)), lambda: len(fleet.queued()) >= 6)
    for message in fleet.queued():
        number, rules = int(message["headers"]["crond_job"]), message["headers"]["crond_rules"]
        assert ("is_task_locked" in rules, "retries" in rules) == (number % 2, number % 3 > 0)


@pytest.mark.parametrize(
    ("task", "keys"), [("work", {"retries": 1}), ("late_ack", {}), ("redelivered", {})]
)
def test_a_run_whose_process_is_killed_runs_again_and_both_attempts_show(fleet, app, task, keys):
    beat = send(fleet, "a", task, "until", "go", **keys, **SOON)
    fleet.worker()
    psutil.Process(fleet.wait_for_note("start")["pid"]).kill()
    fleet.touch("go")
    assert outcomes_of(await_ending(fleet, beat)) == [("lost", "worker_died"), ("succeeded", None)]
    assert (len(fleet.ledger.read("start")), fleet.ledger.read("run_failed")) == (2, [])


@pytest.mark.skipif(celery.VERSION < (5, 7), reason="Celery does not say whose process died")
@pytest.mark.parametrize(("retries", "event"), [(1, "run_retrying"), (0, "run_lost")])
def test_a_death_is_announced_rightly_while_the_keeper_is_slow(fleet, app, retries, event):
    beat = send(fleet, "a", "work", "until", "go", retries=retries, **SOON)
    fleet.worker()
    pid = fleet.wait_for_note("start")["pid"]
    (keeper,) = wait_for(fleet.keepers)
    keeper.suspend()
    psutil.Process(pid).kill()
    announced = wait_for(lambda: fleet.events.read("run_retrying") + fleet.events.read("run_lost"))
    keeper.resume()
    assert [record["event"] for record in announced] == [event]
    fleet.touch("go")
    assert await_ending(fleet, beat)["outcome"] == ("succeeded" if retries else "lost")
    assert len(fleet.ledger.read("run_failed")) == 1 - retries


def test_a_run_whose_host_is_lost_runs_again_elsewhere(fleet):
    fleet.configure(crond_host_ttl=2)
    beat, worker = send(fleet, "a", "work", "until", "go", retries=1, **SOON), fleet.worker()
    fleet.wait_for_note("start")
    fleet.lose_host(worker)
    fleet.touch("go")
    fleet.worker()
    assert outcomes_of(await_ending(fleet, beat)) == [("lost", "worker_lost"), ("succeeded", None)]
    assert not fleet.redis.client.exists(key("runs"), key("watch"), key("to_send"))


@pytest.mark.parametrize(("how", "outcome"), [(["raise", "no"], "failed"), ([], "succeeded")])
def test_a_task_that_replaces_itself_has_its_replacements_outcome(fleet, app, how, outcome):
    beat = send(fleet, "a", "replaces_itself", *how)
    fleet.worker()
    run = await_ending(fleet, beat)
    assert (run["outcome"], len(run["attempts"])) == (outcome, 1)
    assert fleet.ledger.read("end", job="a")


def test_a_retry_that_does_not_raise_gives_one_record(fleet, app):
    beat = send(fleet, "a", "retries_quietly")
    fleet.worker()
    assert outcomes_of(await_ending(fleet, beat)) == [("failed", "retrying"), ("succeeded", None)]
    assert fleet.control.show("a")["counts"] == {"succeeded": 1}
