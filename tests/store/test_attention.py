"""Which jobs need attention, and that they are found without reading the others."""

import random

import pytest

from celery_crond import Control
from celery_crond.control.attention import find_attention
from celery_crond.control.inventory import Inventory
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.settings import Settings
from celery_crond.store import hosts, maintenance
from celery_crond.store.locks import WorkerIdentity
from celery_crond.store.names import is_indexed, sort_key, walk_names
from celery_crond.store.suspects import walk_failing
from celery_crond.util.times import DAY, HOUR
from tests.store.driver import FAILURE, SUCCESS

MINUTELY = {"task": "work", "schedule": "* * * * *"}
YEARLY = {"task": "work", "schedule": "0 0 1 1 *"}
BUSY = Ending(Outcome.SKIPPED, Reason.LOCK_BUSY)


class BrokenTrigger:
    is_broken = False

    def next_after(self, instant):
        if BrokenTrigger.is_broken:
            raise ValueError("no calendar")
        return instant.replace(second=0, microsecond=0, minute=instant.minute + 1)


def troubles(beat):
    """For each job that needs attention, the codes of its problems, and its bad run's outcome."""
    found = find_attention(Inventory(Settings(beat.app)), 10)["jobs"]
    return {
        each["job"]["name"]: [problem["code"] for problem in each["problems"]]
        + ([each["run"]["outcome"]] if each["run"] else [])
        for each in found
    }


def failing(control):
    return [job["name"] for job in control.list(failing=True)]


def test_a_job_is_failing_until_that_slot_or_a_later_one_succeeds(beats, store):
    beat = beats.start(beat_schedule={"a": YEARLY, "b": YEARLY})
    control, slot = beats.control(beat), store.now
    store.record("a", FAILURE, slot)
    since = control.show("a")["failing_since"]
    store.record("a", FAILURE, slot - DAY)
    store.record("a", SUCCESS, slot - DAY)
    for _ in range(60):  # These push the failure out of the history.
        store.record("a", Ending(Outcome.SKIPPED, Reason.PILED_UP))
    assert since and control.show("a")["failing_since"] == since
    assert (failing(control), troubles(beat)) == (["a"], {"a": ["failed"]})

    control.pause("a")
    assert (failing(control), troubles(beat)) == (["a"], {})
    control.resume("a")
    store.record("a", SUCCESS, slot)
    assert (failing(control), troubles(beat), list(walk_failing(store))) == ([], {}, [])


def test_one_hosts_success_does_not_hide_anothers_failure(beats, store, redis_server):
    control = beats.control(beats.start(beat_schedule={"a": YEARLY}))
    for host in ("one", "two"):
        hosts.check_in(store, WorkerIdentity(host, host, 1), {"queue": 0})
    for way_out in ("success", "leaving"):
        store.record("a", FAILURE, host="one")
        store.record("a", SUCCESS, host="two")
        assert failing(control) == ["a"]
        if way_out == "leaving":
            redis_server.client.hdel(store.key("serving:queue"), "one")
        store.record("a", SUCCESS, host="two" if way_out == "leaving" else "one")
        assert failing(control) == []


def test_a_job_that_no_worker_or_no_beat_serves_is_overdue(beats, store):
    beat = beats.start(beat_schedule={"declared": MINUTELY, "calm": YEARLY})
    control = beats.control(beat)
    control.add("added", MINUTELY)
    tickets = beats.run_for(61)
    assert troubles(beat) == {}
    tickets += beats.run_for(61)
    both = {"added": ["job_overdue"], "declared": ["job_overdue"]}
    assert troubles(beat) == both

    for ticket in tickets:
        store.finish(store.start(ticket))
    assert troubles(beat) == {}
    store.now += HOUR
    assert troubles(beat) == both
    assert [job["name"] for job in control.list(state="overdue")] == ["added", "declared"]


def test_a_job_that_is_starved_or_expires_or_that_only_this_app_has_needs_attention(beats, store):
    beat = beats.start(beat_schedule={"starved": YEARLY, "late": YEARLY})
    for _ in range(4):
        store.record("starved", BUSY)
    beats.run_for(1)
    assert troubles(beat) == {}
    store.record("starved", BUSY)
    store.record("late", Ending(Outcome.EXPIRED, Reason.EXPIRED))
    beat.app.conf.beat_schedule["undeployed"] = YEARLY
    wanted = {"starved": ["job_starved"], "late": ["expired"], "undeployed": ["job_new"]}
    assert troubles(beat) == wanted
    assert Inventory(Settings(beat.app)).count() == len(beats.control(beat).list())


def test_a_job_that_missed_its_last_slot_needs_attention_until_it_has_run(beats, store):
    hourly = {"task": "work", "schedule": "0 * * * *"}
    beat = beats.start(beat_schedule={"none": {**hourly, "catch_up": "none"}, "latest": hourly})
    store.now += 3 * HOUR - store.now % HOUR + HOUR // 2
    (caught_up,) = beats.run_for(1)
    assert (caught_up.job, troubles(beat)) == ("latest", {"none": ["missed"]})
    beats.control(beat).rerun("none")
    for ticket in beats.run_for(1):
        store.finish(store.start(ticket))
    assert troubles(beat) == {}


def test_a_job_that_a_beat_cannot_plan_is_overdue(beats, monkeypatch):
    beat = beats.start(beat_schedule={"a": {"task": "work", "schedule": BrokenTrigger()}})
    monkeypatch.setattr(BrokenTrigger, "is_broken", True)
    assert beats.run_for(125) == []
    monkeypatch.setattr(BrokenTrigger, "is_broken", False)
    assert troubles(beat) == {"a": ["job_overdue"]}


def test_a_clock_that_was_set_back_is_found(beats, store):
    beat = beats.start(beat_schedule={"a": MINUTELY})
    for ticket in beats.run_for(61):
        store.finish(store.start(ticket))
    store.now -= HOUR
    maintenance.reindex_jobs(store)
    assert troubles(beat) == {"a": ["clock_set_back"]}


def test_a_page_and_what_needs_attention_read_no_other_jobs(beats, store, monkeypatch):
    beat = beats.start(beat_schedule={f"declared-{n}": YEARLY for n in range(300)})
    control = beats.control(beat)
    control.add_many({f"added-{n:04}": YEARLY for n in range(2100)})
    store.record("declared-7", FAILURE)
    beats.run_for(1)
    read, run = [], store.run

    def note_reads(script, **given):
        read.extend(given.get("jobs", ()))
        assert (script, given.get("key")) != ("admin/scan", "jobs")
        return run(script, **given)

    monkeypatch.setattr(store, "run", note_reads)
    page = [job["name"] for job in control.list(limit=2, offset=1999)]
    assert page == ["added-1999", "added-2000"]
    assert troubles(beat) == {"declared-7": ["failed"]}
    assert Inventory(Settings(beat.app)).count() == 2401  # With the driver's own job.
    assert [name for name in read if name != "job"] == [*page, "declared-7"]  # That one is due.


def test_names_of_any_kind_stay_in_order_as_jobs_come_and_go(beats, store):
    control, draw = beats.control(beats.start()), random.Random(15)
    drawn = ("".join(draw.choices("aBcD\0 /Éé字", k=draw.randint(1, 5))) for _ in range(300))
    names = list({name.casefold(): name for name in drawn if name.strip()}.values())
    control.add_many(dict.fromkeys(names, YEARLY))
    for name in names[::3]:
        control.remove(name)
    assert is_indexed(store)
    wanted = sorted({*names, "job"} - {*names[::3]}, key=sort_key)
    for _ in range(10):
        maintenance.reindex_jobs(store)
        assert list(walk_names(store)) == wanted
    assert sorted(["b", "A", "C", "a b"], key=sort_key) == ["A", "a b", "b", "C"]


@pytest.mark.parametrize("has_strays", [False, True])
def test_a_store_of_the_first_release_is_read_whole_until_a_beat_has_indexed_it(
    beats, store, redis_server, has_strays
):
    beat, client = beats.start(), redis_server.client
    control = beats.control(beat)
    control.add_many({f"Job-{n:03}": YEARLY for n in range(700)})
    store.record("Job-500", FAILURE)
    store.record("Job-600", FAILURE)
    store.record("Job-600", SUCCESS)
    listed = control.list()
    client.delete(store.key("names"), store.key("failing"))
    client.hset(store.key("stats"), "Job-500", '{"counts":{"failed":1}}')
    if has_strays:
        client.zadd(store.key("names"), {"gone": 0, "gone\0Gone": 0, "Damaged": 0})

    def check():
        assert control.list() == listed
        assert (failing(control), troubles(beat)) == (["Job-500"], {"Job-500": ["failed"]})

    assert not is_indexed(store)
    check()
    while maintenance.reindex_jobs(store):
        pass
    assert is_indexed(store) and list(walk_failing(store)) == ["Job-500"]
    check()


def test_who_did_what_is_kept_within_bounds_and_goes_with_its_job(beats, store, redis_server):
    beat = beats.start()
    control = Control(beat.app, operator="billing team")
    control.add("a", MINUTELY)
    control.add("a", MINUTELY)
    control.resume("a")
    assert control.show("a")["actions"] == []

    control.add("a", {**MINUTELY, "args": [1]})
    control.pause("a", "why")
    control.resume("a", "mended")
    control.trigger("a")
    control.stop("a", all=True)
    control.backfill("a", "2020-01-01 00:00", "2020-01-01 00:01", dry_run=True)
    control.backfill("a", "2020-01-01 00:00", "2020-01-01 00:01")
    control.rerun("a", "2020-01-01 00:02")
    actions = control.show("a")["actions"]
    assert [(each["action"], each["detail"]) for each in reversed(actions)] == [
        ("change", None),
        ("pause", "why"),
        ("resume", "mended"),
        ("trigger", None),
        ("stop", "0 running, 1 waiting"),
        ("backfill", "2020-01-01T00:00:00+00:00 to 2020-01-01T00:01:00+00:00, 2 in all"),
        ("rerun", "2020-01-01T00:02:00+00:00"),
    ]
    assert {each["by"] for each in actions} == {"billing team"}

    for _ in range(60):
        control.pause("a")
    assert len(control.show("a")["actions"]) == 50
    control.stop("a", all=True)
    store.record("a", FAILURE)
    control.remove("a")
    assert failing(control) == []
    redis_server.client.hincrby(store.key("meta"), "uptime", 2 * DAY)
    assert maintenance.retire_jobs(store)[0] == ["a"]
    assert not redis_server.client.exists(store.key("actions:a"), store.key("failing"))


def test_a_pause_that_is_set_long_before_a_job_is_deployed_stays(beats, store, redis_server):
    beat = beats.start()
    beat.app.conf.beat_schedule = {"coming": YEARLY}
    control = beats.control(beat)
    control.pause("coming")
    redis_server.client.hincrby(store.key("meta"), "uptime", 2 * DAY)
    assert maintenance.retire_jobs(store)[0] == []
    assert control.show("coming")["state"] == "paused"
