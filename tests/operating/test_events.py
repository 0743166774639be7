"""Signals, log records and Sentry's monitors."""

from tests.operating import listeners
from tests.support.fleet import every
from tests.support.locked_task import add_locked_task


def test_each_signal_fires_and_a_listener_that_raises_breaks_nothing(fleet):
    busy = every(0.2, "sleep", 300, task="locked", catch_up="latest")
    schedule = {"good": every(0.2), "bad": every(0.2, "raise"), "busy": busy}
    fleet.configure(schedule, in_processes=[add_locked_task, listeners.listen_to_each_signal])
    fleet.worker(size=3)
    fleet.beat()
    run = fleet.wait_for_outcome("good", "succeeded")
    for name in ("run_sent", "run_started", "run_succeeded"):
        assert fleet.wait_for_note(name, run_id=run["id"])["sender"] == "good"
        logged = fleet.wait_for_event(name, run_id=run["id"])
        assert (logged["job"], logged["slot"]) == ("good", run["slot"])
    assert (logged["pid"], logged["duration"]) == (run["pid"], run["duration"])
    failed, skipped = (
        fleet.wait_for_note("run_failed"),
        fleet.wait_for_note("run_skipped", sender="busy"),
    )
    assert (failed["sender"], failed["details"]) == ("bad", "['exception', 'outcome', 'reason']")
    assert skipped["details"] == "['outcome', 'reason']"
    assert fleet.wait_for_event("run_skipped", reason="lock_busy")["verdict"] == "ALIVE"
    assert {note["sender"] for note in fleet.ledger.read("run_started", only="bad")} == {"bad"}


def test_sentrys_beat_monitors_check_in(fleet):
    fleet.configure(
        {"text": every("every 1s")},
        listeners.add_cron_jobs_that_are_due,
        in_processes=[listeners.note_sentrys_check_ins],
    )
    fleet.worker()
    fleet.beat()
    config = {"schedule": {"type": "crontab", "value": "* * * * *"}, "timezone": "Asia/Tokyo"}
    for name in ("cron", "cron-text"):
        opened = fleet.wait_for_note("in_progress", monitor=name, config=config)
        assert fleet.wait_for_note("ok", monitor=name)["id"] == opened["id"]
    assert fleet.wait_for_outcome("text")["outcome"] == "succeeded"
