"""Runs that are stopped: by an operator, by a revoke, by an unlock, or by their successor."""

import getpass

import pytest

from celery_crond import CrondError, Stopped, hold_lock
from tests.life import apps
from tests.support.fleet import is_gone
from tests.support.runs import send
from tests.support.store import tick_until
from tests.support.waiting import wait_for

COMMAND = {"shell": "echo working; touch started; sleep 60", "schedule": 3600, "retries": 3}


def configure(fleet, schedule=None):
    watching = {"in_processes": [apps.note_failure_signals], "result_backend": fleet.redis.url}
    return fleet.configure(schedule, apps.add_tasks, **watching)


@pytest.mark.parametrize("pool", ["prefork", "threads", "solo", "gevent"])
def test_a_plain_task_is_stopped_is_not_retried_and_raises_no_alert(fleet, pool):
    app = configure(fleet)
    send(fleet, "a", "work", "nap", 60, retries=3)
    fleet.worker(pool=pool)
    fleet.wait_for_note("start")
    (stopping,) = fleet.control.stop("a")["stopping"]
    run = fleet.wait_for_outcome("a", "stopped", reason="operator", id=stopping["id"])
    assert run["by"].startswith(f"{getpass.getuser()}@")
    assert fleet.wait_for_note("stopped")["by"] == "Stopped"
    assert fleet.wait_for_event("run_stopped")["by"] == run["by"]
    assert (app.AsyncResult(run["id"]).state, fleet.ledger.read("run_failed")) == ("REVOKED", [])


@pytest.mark.parametrize("pool", ["prefork", "gevent"])
def test_a_stop_that_lands_in_a_finalizer_still_reaches_the_body(fleet, pool):
    configure(fleet)
    send(fleet, "a", "work", "finalize", 60)
    worker = fleet.worker(pool=pool)
    fleet.wait_for_note("start")
    fleet.control.stop("a")
    fleet.wait_for_outcome("a", "stopped", reason="operator")
    assert [note["by"] for note in fleet.ledger.read("stopped")] == ["Stopped"]
    assert "Exception ignored" not in worker.log.read_text()


def test_a_stopped_run_holds_its_lock_until_it_is_gone(fleet):
    configure(fleet)
    send(fleet, "a", "tidy")
    fleet.worker()
    fleet.wait_for_note("start")
    assert fleet.crond("stop", "a").stdout.startswith("Stopping a for 2")
    fleet.wait_for_note("start", tidying=True)
    assert (len(fleet.control.locks()), fleet.control.history("a")[0]["outcome"]) == (1, "running")
    fleet.touch("tidied")
    fleet.wait_for_outcome("a", "stopped")
    assert fleet.control.locks() == []


def test_a_body_that_is_deaf_to_its_stop_is_killed_after_the_grace(fleet):
    configure(fleet)
    send(fleet, "a", "late_ack", "hold_gil", 60)
    fleet.worker()
    pid = fleet.wait_for_note("start")["pid"]
    fleet.control.stop("a")
    assert fleet.wait_for_outcome("a")["outcome"] == "stopped"
    assert is_gone(pid)
    assert fleet.ledger.read("run_failed") == []


@pytest.mark.parametrize("how", ["operator", "revoked", "killed", "unlocked"])
def test_each_way_to_stop_a_command_says_who_and_keeps_its_output(fleet, how):
    app = configure(fleet, {"a": COMMAND})
    fleet.worker()
    run_id = fleet.control.trigger("a")["id"]
    wait_for(lambda: (fleet.folder / "started").exists() and fleet.control.logs("a"))
    if how == "operator":
        fleet.control.stop("a")
    elif how == "unlocked":
        fleet.control.unlock("a", force=True)
    else:
        app.control.revoke(run_id, terminate=True, signal="KILL" if how == "killed" else "TERM")
    run = fleet.wait_for_outcome("a")
    reason = "revoked" if how == "killed" else how
    assert (run["outcome"], run["reason"], run["output"]) == ("stopped", reason, "working\n")
    assert "@" in run["by"]
    assert is_gone(fleet.wait_for_event("command_started")["pid"])
    assert (fleet.control.show("a")["counts"], fleet.ledger.read("run_failed")) == (
        {"stopped": 1},
        [],
    )


def test_a_stop_with_nothing_running_says_so_and_changes_nothing(fleet):
    configure(fleet, {"a": COMMAND})
    with pytest.raises(CrondError, match="no run of 'a' is running or waiting"):
        fleet.control.stop("a", all=True)
    fleet.control.trigger("a")
    refused = fleet.crond("stop", "a")
    assert (refused.returncode, "1 wait, and --all drops those" in refused.stderr) == (1, True)
    assert fleet.control.history("a")[0]["outcome"] == "sent"
    assert fleet.crond("stop", "a", "--all").stdout == "Dropped 1 waiting run(s).\n"
    fleet.worker()
    fleet.wait_for_event("run_duplicate")
    assert not (fleet.folder / "started").exists()


def test_a_scheduled_run_replaces_the_one_before_it(fleet):
    entry = {"task": "work", "args": ["sleep", 60], "schedule": 1.5, "lock": {"on_busy": "replace"}}
    configure(fleet, {"a": entry})
    fleet.worker()
    fleet.beat()
    fleet.wait_for_note("start", 3)
    events = [note["event"] for note in fleet.ledger.read(job="a")]
    assert events[:7] == ["start", "stopped", "end"] * 2 + ["start"]
    run = fleet.wait_for_outcome("a", "stopped", reason="replaced")
    assert fleet.ledger.read("start")[1]["task_id"] in run["by"]


def test_a_task_that_is_replaced_does_not_retry_and_replace_its_successor(fleet):
    app = configure(fleet)
    fleet.worker()
    first = app.send_task("eager_to_retry", ["sleep", 60])
    fleet.wait_for_note("start")
    assert app.send_task("replace").get(20) == "done"
    assert first.state == "REVOKED"
    assert [note["event"] for note in fleet.ledger.read() if "fence" in note] == [
        *("start", "stopped", "end", "start", "end")
    ]


def test_a_block_replaces_a_task_and_is_replaced_by_one(fleet):
    app = configure(fleet)
    beat = send(fleet, "a", "skip", "sleep", 60)
    fleet.worker()
    fleet.wait_for_note("start")
    with pytest.raises(Stopped) as stop, hold_lock("one", on_busy="replace", app=app):
        tick_until(beat, lambda: fleet.control.history("a")[0]["reason"] == "replaced")
        successor = app.send_task("replace")
        wait_for(lambda: False, "the stop")
    assert isinstance(stop.value, CrondError)
    assert successor.get(20) == "done"
