"""The subcommands, against real beats and workers."""

import json
import socket
import urllib.request
from datetime import datetime
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from celery_crond import Scheduler
from tests.operating import apps
from tests.support.fleet import every
from tests.support.ledger import assert_each_once, assert_no_overlap
from tests.support.locked_task import add_locked_task
from tests.support.servers import free_port
from tests.support.store import key, rewind, state_of, tick_until
from tests.support.waiting import wait_for, wait_until

LOCKED = partial(add_locked_task, name="one", lease=None)
NIGHTLY = {"task": "work", "schedule": "30 2 * * *", "timezone": "Europe/Berlin"}


def shown(done, code=0):
    assert done.returncode == code, done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert all(len(line) <= 80 for line in done.stdout.splitlines()), done.stdout
    return done.stdout + done.stderr


def test_list_works_before_any_beat_has_run(fleet):
    fleet.configure({"nightly": NIGHTLY, "either": {"task": "work", "schedule": "0 0 1 * mon"}})
    either, nightly = fleet.crond_json("list")
    assert (nightly["state"], nightly["description"]) == ("new", "At 02:30")
    assert nightly["next"][11:16] in ("02:30", "03:00")
    assert "also" in either["description"]
    assert "Europe/Berlin" in shown(fleet.crond("list"))
    assert fleet.redis.client.keys() == []


def test_list_show_history_and_hosts_say_what_happened(fleet):
    rude = "[bold]rude\x1b]0;title\x07"
    failing = {"shell": r"printf 'disk \033[31mfull\n'; exit 3 # PASSWORD=hunter2", "schedule": 0.5}
    fleet.configure({"fine": every(0.5), rude: failing, "gap": {"task": "work", "schedule": 3600}})
    Scheduler(fleet.app).close()
    rewind(fleet, "gap", 5 * 3600)
    worker, beat = fleet.worker(), fleet.beat()
    for name, outcome in (("fine", "succeeded"), ("gap", "succeeded"), (rude, "failed")):
        fleet.wait_for_outcome(name, outcome)
    wait_for(lambda: fleet.control.hosts()["hosts"])
    table = shown(fleet.crond("list"))
    assert all(text in table for text in ("[bold]rude\\x1b", "✓", "✗", "m✓", "every 0.5s"))
    details = shown(fleet.crond("show", rude))
    assert all(
        text in details for text in ("exited with code 3", "disk \\x1b[31mfull", "PASSWORD=***")
    )
    assert "missed x4 superseded" in " ".join(shown(fleet.crond("history", "gap")).split())
    assert "fine" in shown(fleet.crond("history"))
    run = next(run for run in fleet.crond_json("history", "fine") if run["outcome"] == "succeeded")
    assert (run["host"], run["delay"] >= 0, run["duration"] >= 0) == (
        socket.gethostname(),
        True,
        True,
    )
    hosts = fleet.crond_json("hosts")
    assert [[m["pid"] for m in hosts[role]] for role in ("beats", "hosts")] == [
        [beat.pid],
        [worker.pid],
    ]
    assert str(beat.pid) in shown(fleet.crond("hosts"))


def test_a_wrong_name_suggests_the_nearest(fleet):
    fleet.configure({"invoices": NIGHTLY})
    for command in ("show", "pause", "next"):
        assert "did you mean 'invoices'" in shown(fleet.crond(command, "invoice"), 1)


def test_an_unreachable_redis_is_one_line_and_cron_text_needs_none(fleet):
    fleet.configure({"a": NIGHTLY}, broker=f"redis://:hunter2@127.0.0.1:{free_port()}")
    for words in (["list"], ["health"], ["tick"], ["trigger", "a"], ["metrics"]):
        (line,) = shown(fleet.crond(*words), 1).splitlines()
        assert "hunter2" not in line
    zone = ("--timezone", "Europe/Berlin", "--after", "2026-03-28")
    slots = fleet.crond_json("next", "30 2 * * *", "-n", 3, *zone)
    assert [(slot["slot"], slot["clock_change"]) for slot in slots] == [
        ("2026-03-28T02:30:00+01:00", None),
        ("2026-03-29T03:00:00+02:00", "+01:00 to +02:00"),
        ("2026-03-30T02:30:00+02:00", None),
    ]
    assert "clock change" in shown(fleet.crond("next", "a", "--after", "2026-03-28"))
    assert "hour 42 is out of range" in shown(fleet.crond("next", "0 42 * * *"), 1)


def test_next_shows_what_an_outage_would_do(fleet):
    fleet.configure({"a": {**NIGHTLY, "catch_up": "all", "catch_up_limit": 2}})
    outage = ("--down", "2026-06-01T02:30", "2026-06-05T12:00")
    found = fleet.crond_json("next", "a", *outage)
    assert [slot[:10] for slot in found["send"]] == ["2026-06-04", "2026-06-05"]
    assert [(gap["slots"], gap["reason"]) for gap in found["skip"]] == [(3, "limit")]
    assert "4 slot(s): superseded" in shown(fleet.crond("next", "30 2 * * *", *outage))


def test_a_pause_holds_on_every_beat_and_a_resume_starts_from_now(fleet):
    fleet.configure({"a": every(0.2), "pulse": every(0.2)})
    fleet.worker()
    beats = [fleet.beat(), fleet.beat()]
    fleet.wait_for_slots("a")
    shown(fleet.crond("pause", "a", "--note", "bank holiday"))
    paused_at = fleet.redis.now()
    fleet.wait_for_slots("pulse", 5)
    assert "bank holiday" in shown(fleet.crond("show", "a"))
    resuming_at = fleet.redis.now()
    shown(fleet.crond("resume", "a"))
    fleet.wait_for_slots("a", 2)
    fleet.drain(*beats)
    slots = fleet.ledger.slots("a")
    assert not [slot for slot in slots if paused_at < slot < resuming_at]
    (gap,) = [run for run in fleet.control.history("a", limit=1000) if run["reason"] == "paused"]
    assert len(slots) + gap["slots"] == round((max(slots) - min(slots)) / 0.2) + 1
    assert fleet.control.resume("a") is False


def test_trigger_and_backfill_move_no_checkpoint_and_backfill_waits_for_the_lock(fleet):
    fleet.configure({"a": {**NIGHTLY, "task": "locked", "args": ["until", "go"]}}, LOCKED)
    fleet.beat()
    fleet.worker(size=4)
    before = state_of(fleet, "a")
    days = ("backfill", "a", "2026-03-27", "2026-03-31")
    assert "Would send 5" in shown(fleet.crond(*days, "--dry-run"))
    assert not fleet.control.history("a")
    triggered = fleet.crond_json("trigger", "a")
    assert fleet.wait_for_note("start")["task_id"] == triggered["id"]
    assert "5/5" in shown(fleet.crond(*days))
    fleet.wait_for_event("lock_busy")
    fleet.touch("go")
    fleet.wait_for_note("end", 6)
    assert_no_overlap(fleet.ledger.read())
    planned = [run["slot"] for run in fleet.crond_json(*days, "--dry-run")]
    assert sorted(fleet.ledger.slots("a"))[:5] == [
        datetime.fromisoformat(s).timestamp() for s in planned
    ]
    assert state_of(fleet, "a") == before


def test_a_scheduled_run_waits_for_a_backfill_and_is_not_dropped(fleet):
    entry = {"task": "locked", "args": ["until", "go"], "schedule": 3600}
    beat = Scheduler(fleet.configure({"a": entry}, LOCKED))
    fleet.worker()
    fleet.control.backfill("a", "150m ago", "90m ago")
    fleet.wait_for_note("start")
    rewind(fleet, "a", 1)
    tick_until(Scheduler(fleet.app), lambda: fleet.events.read("lock_busy"))
    beat.close()
    fleet.touch("go")
    fleet.wait_for_outcome("a", "succeeded", cause="schedule")


def test_locks_unlock_and_health_for_jobs(fleet):
    fleet.configure({"a": {"task": "locked", "args": ["sleep", 300], "schedule": 0.2}}, LOCKED)
    worker = fleet.worker()
    fleet.beat()
    fleet.wait_for_outcome("a", "skipped")
    assert "ALIVE" in shown(fleet.crond("locks"))
    assert fleet.crond_json("show", "a")["lock"]["name"] == "one"
    assert "only --force" in shown(fleet.crond("unlock", "one"), 1)
    shown(fleet.crond("unlock", "one", "--force"))
    assert fleet.wait_for_note("stopped")["by"] == "LockLost"
    fleet.wait_for_note("start", 2)
    fleet.wait_for_outcome("a", "stopped", reason="unlocked")
    wait_for(lambda: not fleet.control.health(jobs=True)["ok"])
    fleet.lose_host(worker)
    wait_for(lambda: len(fleet.control.health(jobs=True, overdue=1)["problems"]) == 3)
    found = json.loads(fleet.crond("health", "--jobs", "--overdue", "1s", "--json").stdout)
    assert [p["code"] for p in found["problems"]] == ["job_overdue", "job_starved", "dead_lock"]
    assert shown(fleet.crond("health")) == "ok\n"
    assert "DEAD" in shown(fleet.crond("unlock", "one"))
    assert fleet.crond_json("locks") == []


def test_health_fails_when_no_loop_turns(fleet):
    fleet.configure({"a": NIGHTLY})
    assert "no beat has run" in shown(fleet.crond("health"), 1)
    beat = fleet.beat()
    wait_for(lambda: fleet.control.health(local=True)["ok"])
    beat.suspend()
    wait_for(lambda: not fleet.control.health(within=1.5)["ok"])
    assert "has been at work for" in shown(fleet.crond("health", "--within", "1s"), 1)


def test_ticks_miss_nothing_between_passes_and_are_safe_beside_a_beat(fleet):
    fleet.configure({"a": every(0.1)})
    fleet.worker()
    for _ in range(3):
        assert "Sent" in shown(fleet.crond("tick"))
        wait_until(fleet.redis.now() + 0.4)  # Slots come due between two passes.
    beat = fleet.beat()
    shown(fleet.crond("tick"))
    fleet.drain(beat)
    wait_until(fleet.redis.now() + 0.2)
    assert fleet.control.tick() >= 2
    fleet.drain()
    assert len(fleet.ledger.slots("a")) > 10
    assert_each_once(fleet.ledger.slots("a"), 0.1)


def findings(fleet, *options, code):
    done = fleet.crond("check", "--json", *options)
    assert done.returncode == code, done.stdout + done.stderr
    return {problem["code"]: problem["message"] for problem in json.loads(done.stdout)["problems"]}


@pytest.mark.parametrize(
    ("schedule", "setups", "problem"),
    [
        ({}, [], "no_jobs"),
        ({"a": {"task": "work"}}, [], "bad_entry"),
        ({"a": every(5)}, [apps.start_job_a_at_each_load], "unstable_timing"),
    ],
)
def test_check_fails_a_deploy_and_needs_no_redis_for_that(fleet, schedule, setups, problem):
    fleet.configure(schedule, *setups, broker=f"redis://127.0.0.1:{free_port()}")
    assert findings(fleet, code=1).keys() - {"broker_unreachable"} == {problem, "store_unreachable"}


def test_check_reports_on_the_surroundings(fleet):
    fleet.configure({"a": NIGHTLY}, module="old")
    fleet.configure({"a": NIGHTLY, "b": {**NIGHTLY, "options": {"queue": "reports"}}})
    fleet.worker()
    fleet.beat()
    fleet.beat(module="old")
    assert shown(fleet.crond("check", module="old")).count("warning") == 1
    fleet.redis.client.config_set("maxmemory-policy", "allkeys-lru")
    fleet.redis.client.zadd("redbeat::schedule", {"redbeat:left-over": 1})
    found = findings(fleet, "--strict", code=1)
    assert found.keys() == {"beats_disagree", "evicting_redis", "redbeat_entries", "unserved_queue"}
    assert "'reports' ('b')" in found["unserved_queue"]


def test_metrics_are_printed_and_served_on_loopback(fleet):
    name = 'a "quoted"\\name'
    fleet.configure({name: every(0.2)})
    fleet.worker()
    fleet.beat()
    fleet.wait_for_outcome(name)
    port = free_port()
    server = fleet.start(*fleet.celery("crond", "metrics", "--listen", port))
    wait_for(lambda: "Serving" in server.log.read_text())
    listening = [c.laddr for c in server.net_connections() if c.status == "LISTEN"]
    assert listening == [("127.0.0.1", port)]

    def scrape():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/metrics") as reply:
            return reply.read().decode()

    for text in (fleet.crond("metrics").stdout, scrape()):
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        values = {(s.name, *s.labels.values()): s.value for s in samples}
        assert values["crond_beats",] == 1
        assert values["crond_runs_total", name, "succeeded"] >= 1
        assert values["crond_start_delay_seconds_count",] >= 1
    fleet.redis.kill()
    assert "crond_store_up 0.0" in scrape()


def test_a_long_list_is_whole_and_takes_few_calls(fleet):
    Scheduler(fleet.configure({f"tenant-{n}": dict(NIGHTLY) for n in range(10_000)})).close()
    fleet.redis.client.config_resetstat()
    assert shown(fleet.crond("list")).count("tenant-") == 10_000
    assert fleet.redis.client.info("commandstats")["cmdstat_evalsha"]["calls"] < 100
    assert fleet.crond_json("history") == []
    for count in (0, 1001):  # JSON is printed in parts of 1,000 jobs.
        printed = fleet.crond("list", "--offset", 10_000 - count, "--json").stdout
        assert printed == json.dumps(json.loads(printed), indent=2) + "\n"
        assert len(json.loads(printed)) == count


def test_an_outcome_of_a_newer_release_is_listed(fleet):
    fleet.configure({"job": every(3600)})
    fleet.redis.client.lpush(
        key("history:job"), json.dumps({"key": "1000", "outcome": "unheard_of"})
    )
    assert fleet.crond("list").stdout.splitlines()[1].split()[-1] == "?"
    assert "unheard_of" in fleet.crond("history", "job").stdout
