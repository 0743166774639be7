"""Alerts, pings and mail, from real beats and workers to a webhook and a mail server."""

import json
import os
import socket
import sys
from pathlib import Path

from tests.support.fleet import every
from tests.support.ledger import assert_each_once
from tests.support.waiting import wait_for

SECRET = "hunter2hunter2"
YEARLY = "0 0 1 1 *"


def failing_until(name):
    command = f"echo 'disk full, password={SECRET}'; test -e {name}"
    return {"shell": command, "schedule": 0.3, "timezone": "Asia/Tokyo"}


def test_a_channel_that_hangs_for_a_minute_delays_no_run_and_then_gets_its_message(fleet, webhook):
    webhook.is_answering.clear()
    schedule = {"bad": every(1, "raise", "no disk"), "good": every(1)}
    schedule["good"]["ping"] = f"http://{webhook.address}/ping"
    fleet.configure(schedule, crond_notify=[f"json://{webhook.address}/hook"])
    fleet.worker(pool="threads")
    beats = [fleet.beat(), fleet.beat()]
    wait_for(lambda: any(request.path == "/hook" for request in webhook.arrived))
    for _ in range(3):
        fleet.wait_for_slots("good", 20)
    assert webhook.accepted == []
    runs = [run for run in fleet.control.history("good", limit=100) if run["ended_at"]]
    assert {run["outcome"] for run in runs} == {"succeeded"}
    # Apprise alone would hold a run up for 4 s, and a ping for 10 s.
    assert sorted(run["delay"] for run in runs)[-5] < 3

    webhook.is_answering.set()
    fleet.wait_for_event("alert_sent")
    wait_for(lambda: "/ping" in webhook.paths())
    fleet.drain(*beats)
    assert webhook.titles("/hook") == ["bad failed"]
    assert_each_once(fleet.ledger.slots("good"))


def test_two_beats_give_one_message_for_a_streak_and_one_for_its_recovery(fleet, webhook, smtp):
    channels = {"hook": f"json://{webhook.address}/{SECRET}", "mail": smtp.url}
    fleet.configure({"backup": failing_until("mended")}, crond_notify=channels)
    fleet.worker(pool="threads")
    beats = [fleet.beat("-l", "debug") for _ in range(2)]
    first = fleet.wait_for_outcome("backup", "failed")
    fleet.wait_for_event("alert_sent", 2)
    fleet.wait_for_event("run_failed", len(fleet.events.read("run_failed")) + 10)
    fleet.touch("mended")
    fleet.wait_for_event("alert_sent", 4)
    fleet.wait_for_event("run_succeeded", len(fleet.events.read("run_succeeded")) + 10)
    fleet.drain(*beats)

    assert webhook.titles() == ["backup failed", "backup has recovered"]
    assert [mail.subject for mail in smtp.mails] == [f"[shop] {t}" for t in webhook.titles()]
    failure, recovery = webhook.messages()
    assert (failure["type"], recovery["type"]) == ("failure", "success")
    assert failure["message"].splitlines() == [
        "Job: backup",
        f"Slot: {first['slot']}",
        "Outcome: failed (exit_code)",
        f"Host: {socket.gethostname()}",
        f"Cause: {first['error']}",
        "",
        "Output:",
        "disk full, password=***",
    ]
    assert first["slot"].endswith("+09:00")
    assert smtp.mails[0].text.splitlines() == failure["message"].splitlines()
    failures = fleet.control.show("backup")["counts"]["failed"]
    assert f"in which {failures} runs failed" in recovery["message"]
    logs = "".join(beat.log.read_text() for beat in beats)
    assert "DEBUG" in logs and "Told hook" in logs
    assert SECRET not in logs and webhook.address not in logs


def test_a_killed_workers_run_is_reported(fleet, webhook):
    entry = {"task": "work", "args": ["sleep", 300], "schedule": YEARLY}
    entry["ping"] = f"http://{webhook.address}/ping?rid=1"
    fleet.configure(
        {"billing": entry}, crond_notify=f"json://{webhook.address}/hook", crond_host_ttl=2
    )
    worker = fleet.worker(pool="solo")
    fleet.beat()
    fleet.control.trigger("billing")
    fleet.wait_for_note("start")
    fleet.lose_host(worker)
    wait_for(lambda: len(webhook.accepted) == 3)
    assert webhook.titles("/hook") == ["billing was lost"]
    text = webhook.messages("/hook")[0]["message"]
    assert "lost (worker_lost)" in text and f"Host: {socket.gethostname()}" in text
    assert [path for path in webhook.paths() if path != "/hook"] == [
        "/ping/start?rid=1",
        "/ping/fail?rid=1",
    ]


def test_a_beat_that_is_killed_during_a_delivery_loses_no_message(fleet, webhook):
    webhook.is_answering.clear()
    webhook.status = 500  # The first request will never count as taken.
    fleet.configure({"bad": every(1, "raise")}, crond_notify=[f"json://{webhook.address}"])
    fleet.worker(pool="solo")
    beat = fleet.beat()
    wait_for(lambda: webhook.arrived)
    beat.kill()
    webhook.status = 200
    webhook.is_answering.set()
    heir = fleet.beat()
    fleet.wait_for_event("alert_sent", process=heir.pid)
    assert webhook.titles() == ["bad failed"]


def test_an_emptied_store_is_reported_once_by_two_beats_and_a_worker(fleet, webhook):
    fleet.configure({"job": every(0.5)}, crond_notify=[f"json://{webhook.address}"])
    fleet.worker(pool="solo")
    beats = [fleet.beat(), fleet.beat()]
    fleet.wait_for_outcome("job", "succeeded")
    fleet.redis.client.delete(*fleet.redis.client.keys("crond:*"))
    fleet.wait_for_event("store_reset", 2)
    fleet.wait_for_event("alert_sent")
    fleet.wait_for_slots("job", 10)
    fleet.drain(*beats)
    assert webhook.titles() == ["The store has lost data"]
    assert "crond_store_resets_total 1.0" in fleet.control.metrics()


def test_a_beat_finds_a_source_that_cant_be_read_and_an_entry_that_is_broken(fleet, webhook):
    sources = ["tests.alerts.sources:unreadable", "tests.alerts.sources:misspelt"]
    fleet.configure(crond_sources=sources, crond_notify=[f"json://{webhook.address}"])
    fleet.beat()
    fleet.wait_for_event("alert_sent", 2)
    assert webhook.titles() == ["tests.alerts.sources.unreadable can't be read", "tenant is broken"]
    unreadable, broken = (message["message"] for message in webhook.messages())
    assert "postgres://app:***@" in unreadable and "unknown key 'shedule'" in broken


def test_serve_mails_output_as_cron_does_and_keeps_the_urls_from_commands(fleet, webhook, smtp):
    hook = f"json://{webhook.address}/{SECRET}"
    (fleet.folder / "url").write_text(hook)
    (fleet.folder / "crontab").write_text(f"""HOME={fleet.folder}
@reboot echo before any MAILTO
MAILTO=nobody, ann@shop.example,root
MAILFROM=jobs@shop.example
# crond: notify=no ping=http://{webhook.address}/ping
@reboot echo report; echo oops >&2; cat url
MAILTO=bob@shop.example
@reboot env > environment
@reboot -n echo all is well
# crond: name=broken notify=hook
@reboot -n echo it broke --password {SECRET} > /dev/null; echo bad; false
MAILTO=large@shop.example
@reboot seq 100000
MAILTO=""
@reboot echo after the last
""")
    env = {"CROND_NOTIFY": f"hook={hook} {smtp.url}", "CHAT_URL": hook, "OTHER": "kept"}
    program = (Path(sys.executable).with_name("celery-crond"), "--redis", fleet.redis.url)
    serve = fleet.start(*program, "--crontab", "crontab", "serve", **env)
    wait_for(lambda: len(smtp.mails) >= 4 and len(webhook.accepted) >= 3)
    wait_for(lambda: "A delivery to nobody (mail) failed" in serve.log.read_text())
    serve.terminate()
    assert serve.wait(20) == 0

    (report,), (failure,) = smtp.to("ann@shop.example"), smtp.to("bob@shop.example")
    assert len(smtp.mails) == 4 and smtp.to("root@shop.example")[0].text == report.text
    assert (report.sender, report.text.split()) == ("jobs@shop.example", ["report", "oops", "***"])
    who = f"{os.environ.get('LOGNAME', Path.home().owner())}@{socket.gethostname()}"
    assert report.subject == f"Cron <{who}> echo report; echo oops >&2; cat url"
    assert failure.text.strip() == "bad" and SECRET not in failure.subject
    large = smtp.to("large@shop.example")[0].text.splitlines()
    assert (large[0], large[-1]) == ("[This is the last 64 KB of 588,895 bytes]", "100000")
    assert len(large) > 10_000

    assert webhook.titles(f"/{SECRET}") == ["broken failed"]
    assert [path for path in webhook.paths() if "ping" in path] == ["/ping/start", "/ping"]
    listed = json.loads(fleet.run(*program, "notify", "--json", **env).stdout)
    assert [(each["name"], each["waiting"]) for each in listed if each["error"]] == [("nobody", 1)]
    environment = (fleet.folder / "environment").read_text()
    assert "OTHER=kept" in environment and "://127.0.0.1" not in environment
    assert SECRET not in serve.log.read_text()
    stored = b"".join(map(fleet.redis.client.dump, fleet.redis.client.keys("crond:*")))
    assert SECRET.encode() not in stored


def test_a_pings_url_from_the_environment_reaches_no_command(fleet, webhook):
    ping = fleet.env["PING_URL"] = f"http://{webhook.address}/{SECRET}"
    (fleet.folder / "url").write_text(ping)
    fleet.configure({"job": {"shell": "echo $PING_URL; cat url", "schedule": YEARLY, "ping": ping}})
    fleet.worker(pool="solo")
    fleet.control.trigger("job")
    assert fleet.wait_for_outcome("job", "succeeded")["output"] == "\n***"


def test_tick_delivers_with_no_standing_beat(fleet, webhook):
    entry = {"task": "work", "args": ["raise", "no disk"], "schedule": YEARLY}
    fleet.configure({"job": entry}, crond_notify=[f"json://{webhook.address}"])
    fleet.worker(pool="solo")
    fleet.control.trigger("job")
    fleet.wait_for_outcome("job", "failed")
    assert fleet.crond("tick").returncode == 0
    assert webhook.titles() == ["job failed"]
    assert webhook.messages()[0]["message"].endswith("ValueError: no disk")
