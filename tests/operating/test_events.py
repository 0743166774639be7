"""Signals, log records and Sentry's monitors."""

from tests.support.fleet import every

LISTENERS = """
# In processes only
from celery_crond import locked, signals as crond_signals
app.task(name="locked")(locked()(work))

def listen(name, **only):
    def heard(sender, run, signal, **details):
        note(name, sender=sender, run_id=run.id, details=repr(sorted(details)), **only)
    getattr(crond_signals, name).connect(heard, weak=False, sender=only.get("only"))

def broken(**_):
    raise RuntimeError("a listener's own fault")

for name in crond_signals.__all__:
    getattr(crond_signals, name).connect(broken)
    listen(name)
listen("run_started", only="".join(["b", "ad"]))
"""

SENTRY = """
from celery.schedules import crontab
app.conf.beat_schedule["cron"] = {
    "task": "work", "schedule": crontab(), "last_run_at": datetime.now(UTC) - timedelta(minutes=1),
}
# In processes only
import sentry_sdk
from sentry_sdk.integrations.celery import CeleryIntegration

class Noted(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        for item in envelope.items:
            if item.type == "check_in":
                body = item.payload.json
                note(body["status"], monitor=body["monitor_slug"], id=body["check_in_id"])

monitors = CeleryIntegration(monitor_beat_tasks=True)
sentry_sdk.init("http://key@127.0.0.1:1/1", transport=Noted, integrations=[monitors])
"""


def test_each_signal_fires_and_a_listener_that_raises_breaks_nothing(fleet):
    busy = every(0.2, "sleep", 300, task="locked", catch_up="latest")
    fleet.configure({"good": every(0.2), "bad": every(0.2, "raise"), "busy": busy}, LISTENERS)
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
    fleet.configure({"text": every("every 1s")}, SENTRY)
    fleet.worker()
    fleet.beat()
    opened = fleet.wait_for_note("in_progress", monitor="cron")
    assert fleet.wait_for_note("ok", monitor="cron")["id"] == opened["id"]
    assert fleet.wait_for_outcome("text")["outcome"] == "succeeded"
