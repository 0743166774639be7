"""What an operator can find out about past runs, and run again."""

import json
import re
from datetime import datetime

import pytest

from celery_crond import ConfigError, CrondError, Scheduler
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import Ticket
from celery_crond.settings import Settings
from celery_crond.store import runs
from celery_crond.store.store import Store
from celery_crond.util.times import HOUR, to_iso
from celery_crond.worker.jobs.live_output import MOST_SHOWN, LiveOutput
from tests.store.driver import FAILURE, SUCCESS, WORKER, deliver
from tests.support.store import key, rewind, tick_until
from tests.support.waiting import wait_for

HOURLY = {"task": "work", "schedule": "0 * * * *"}
STOPPED = Ending(Outcome.STOPPED, Reason.OPERATOR)
NEW_YEAR = 1_577_836_800_000


def record(fleet, hour, ending, job="a", suffix=""):
    """Puts a run of that hour of 2020 into the job's history."""
    store, ticket = Store.of(Settings(fleet.app)), Ticket("shop", job, NEW_YEAR + hour * HOUR)
    delivery = deliver(ticket._replace(suffix=suffix))
    runs.open_runs(store, job, [delivery.key])
    runs.admit(store, delivery, runs.Arrival(), WORKER, 1)
    runs.finish(store, delivery, ending, WORKER, 1)


def at(hour):
    return to_iso(NEW_YEAR + hour * HOUR)


def slots_of(found):
    return [run["slot"] for run in found]


def test_a_failure_outlasts_fifty_successes_with_its_traceback(fleet):
    fleet.configure({"a": HOURLY, "b": HOURLY}, crond_history_limit=50)
    record(fleet, 0, FAILURE)
    record(fleet, 0, Ending(Outcome.TIMED_OUT, Reason.TIMEOUT), job="b")
    for hour in range(1, 61):
        record(fleet, hour, SUCCESS)
    (failure,) = fleet.crond_json("history", "a", "--failed")
    assert (failure["slot"], failure["traceback"]) == (at(0), FAILURE.traceback)
    assert FAILURE.traceback in fleet.crond("history", "a", "--failed").stdout
    assert {run["job"] for run in fleet.control.history(failed=True)} == {"a", "b"}
    hours = fleet.control.show("a")["hours"]
    assert sum(hour["counts"].get("succeeded", 0) for hour in hours) == 60
    assert "60 succeeded, 1 failed" in fleet.crond("show", "a").stdout


def test_history_pages_and_filters_by_time(fleet):
    fleet.configure({"a": HOURLY, "b": HOURLY})
    for hour in range(10):
        record(fleet, hour, SUCCESS if hour % 3 else FAILURE, job="ab"[hour % 2])
    control = fleet.control
    everything = control.history()
    assert [*control.history(limit=4), *control.history(limit=6, offset=4)] == everything
    assert slots_of(control.history(failed=True, limit=2, offset=1)) == [at(6), at(3)]
    since = datetime.fromisoformat(everything[4]["ended_at"])
    recent = [run for run in everything if datetime.fromisoformat(run["ended_at"]) >= since]
    assert control.history(since=since) == recent
    assert fleet.crond_json("history", "--since", "1h ago", "--offset", "9") == everything[9:]
    for wrong in ({"since": "lately"}, {"offset": -1}):
        with pytest.raises(ConfigError, match=next(iter(wrong))):
            control.history(**wrong)


def test_rerun_takes_the_newest_slot_that_has_not_succeeded_since(fleet):
    fleet.configure({"a": HOURLY}, crond_history_limit=3)
    Scheduler(fleet.app)
    for hour, ending in enumerate([FAILURE, FAILURE, SUCCESS]):
        record(fleet, hour, ending)
    control = fleet.control
    sent = fleet.crond_json("rerun", "a")
    with pytest.raises(CrondError, match="has not ended yet"):
        control.rerun("a", at(1))
    fleet.worker()
    run = fleet.wait_for_outcome("a", "succeeded", id=sent["id"])
    assert (run["slot"], run["cause"]) == (at(1), "rerun")
    assert fleet.ledger.slots("a") == [(NEW_YEAR + HOUR) / 1000]
    for hour in range(3, 8):  # These push the rerun's record out, and not the failure's.
        record(fleet, hour, SUCCESS)
    assert control.rerun("a")["slot"] == at(0)
    fleet.drain()
    with pytest.raises(CrondError, match="no slot of 'a' that did not succeed"):
        control.rerun("a")


def test_rerun_refuses_a_time_that_is_no_past_slot(fleet):
    fleet.configure(
        {"a": HOURLY, "b": {"task": "work", "schedule": 60, "start": "2020-01-01T00:00:00.250"}}
    )
    for when, cause in [
        ("2020-01-01 00:30", r"no slot at 2020-01-01T00:30:00\+00:00; the next is 2020-01-01T01"),
        ("2999-01-01 00:00", "still to come"),
        ("2020-01-01", "several slots then"),
        ("noon", "the slot"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            fleet.control.rerun("a", when)
    assert (fleet.queued(), fleet.control.history()) == ([], [])
    assert (
        fleet.control.rerun("b", "2020-01-01 00:01:00")["slot"] == "2020-01-01T00:01:00.250+00:00"
    )


def test_backfill_sends_only_what_is_missing_and_refuses_what_history_does_not_cover(fleet):
    fleet.configure({"a": HOURLY})
    for hour, ending in enumerate([SUCCESS, FAILURE, FAILURE, SUCCESS, FAILURE], 1):
        record(fleet, hour, ending)
    record(fleet, 3, SUCCESS, suffix="rerun-1")
    refused = fleet.crond("backfill", "a", at(0), at(5), "--missing")
    assert refused.returncode == 1
    assert f"whether 1 slot(s) of 'a' succeeded, from {at(0)} to {at(0)}" in refused.stderr
    assert fleet.queued() == []
    assert slots_of(fleet.crond_json("backfill", "a", at(1), at(5), "--missing")) == [at(2), at(5)]
    assert fleet.control.backfill("a", at(1), at(5), missing=True) == [], "those are open now"


def test_a_slot_whose_success_is_forgotten_is_never_taken_for_missing(fleet):
    fleet.configure({"a": HOURLY}, crond_history_limit=4)
    Scheduler(fleet.app)
    for suffix, ending in (("backfill-1", SUCCESS), ("backfill-2", STOPPED)):
        for hour in range(3):
            record(fleet, hour, ending, suffix=suffix)
    with pytest.raises(ConfigError, match=re.escape(f"2 slot(s) of 'a' succeeded, from {at(0)}")):
        fleet.control.backfill("a", at(0), at(2), missing=True)
    with pytest.raises(CrondError, match="no slot of 'a' that did not succeed"):
        fleet.control.rerun("a")


def test_a_long_backfill_that_was_dropped_is_one_record_and_can_be_taken_up_again(fleet):
    fleet.configure({"a": HOURLY | {"schedule": "@daily"}}, crond_history_limit=4)
    Scheduler(fleet.app)
    record(fleet, 24, SUCCESS)
    control = fleet.control
    control.backfill("a", "2020-01-01", "2020-12-31")
    assert control.stop("a", all=True)["dropped"] == 366
    assert [(run["outcome"], run["slots"]) for run in control.history("a")] == [
        ("stopped", 366),
        ("succeeded", 1),
    ]
    assert len(control.backfill("a", "2020-01-01", "2020-12-31", missing=True, dry_run=True)) == 365
    assert control.rerun("a")["slot"].startswith("2020-12-31")
    assert control.rerun("a", "2020-01-03")["slot"] == at(48)


def test_slots_that_were_passed_over_are_missing_one_by_one(fleet):
    app = fleet.configure({"a": HOURLY | {"schedule": 3600}})
    Scheduler(app)
    rewind(fleet, "a", 4 * 3600 + 1)
    tick_until(Scheduler(app), fleet.queued)
    control = fleet.control
    missing = slots_of(control.backfill("a", "270m ago", "now", missing=True, dry_run=True))
    assert len(missing) == 4
    assert [control.rerun("a")["slot"] for _ in missing] == missing[::-1]


def test_logs_follows_a_command_through_its_retry_with_secrets_masked(fleet):
    script = r"""
        test -e tried || { touch tried; echo first try; exit 1; }
        printf 'one \033[2J redis://u:hun'; until test -e go; do sleep 0.05; done
        printf 'ter2@db sec'; sleep 0.7; echo ret
    """
    entry = {"shell": script, "schedule": 3600, "retries": 1, "retry_delay": 1}
    fleet.configure({"a": entry, "task": HOURLY}, crond_signing_key="secret")
    control = fleet.control
    for name, cause in (("a", "no run of 'a' that started"), ("task", "in its worker's log")):
        with pytest.raises(CrondError, match=cause):
            control.logs(name, follow=True)
    control.trigger("a")
    follower = fleet.start(*fleet.celery("crond", "logs", "a", "-f"))
    fleet.worker()
    wait_for(lambda: "first" in follower.log.read_text())
    fleet.beat()
    wait_for(lambda: "one" in follower.log.read_text())
    assert control.logs("a") == "one \x1b[2J redis"
    fleet.touch("go")
    assert follower.wait(30) == 0
    assert (
        follower.log.read_text()
        == "first try\n\n[… attempt 2 …]\none \\x1b[2J redis://u:***@db ***\n"
    )
    assert control.logs("a") == "one \x1b[2J redis://u:***@db ***\n"
    assert fleet.wait_for_outcome("a")["attempts"][0]["output"] == "first try\n"
    (live,) = fleet.redis.client.keys(key("output:*"))
    assert 0 < fleet.redis.client.ttl(live) <= 60


def test_a_quiet_or_short_command_writes_no_live_output(fleet):
    entries = {"quiet": "sleep 1.2", "short": "echo done"}
    fleet.configure({name: {"shell": text, "schedule": 3600} for name, text in entries.items()})
    fleet.worker()
    for name in entries:
        fleet.control.trigger(name)
    assert "".join(fleet.control.logs("quiet", follow=True)) == ""
    assert "".join(fleet.control.logs("short", follow=True)) == "done\n"
    fleet.drain()
    assert fleet.redis.client.keys(key("output:*")) == []


@pytest.mark.untimed
def test_live_output_is_bounded_and_no_cut_shows_part_of_a_secret():
    shown = []
    live = LiveOutput(lambda text, size: shown.append(text), [b"top secret"])
    live._thread = True  # This test says when it writes.
    line = "é redis://user:hunter2@db?token=hunter2 top secret\n".encode()
    for byte in line * 2:
        live.add(bytes([byte]))
        live._show_news(is_last=False)
    assert shown[-1] == "é redis://user:***@db?token=*** ***\n" * 2
    for padding in range(len(line)):
        live.add(line * 2000 + b"." * padding)
        live._show_news(is_last=False)
    assert max(map(len, shown)) <= MOST_SHOWN
    assert not any(part in json.dumps(shown) for part in ("ter2", "hun", "top", "ret"))
