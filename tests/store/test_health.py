"""`health --jobs` reads only the suspects, and finds all that reading every job would."""

from unittest.mock import patch

import pytest

from celery_crond.control import health
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.store import maintenance, suspects
from celery_crond.store.reading import read_jobs
from celery_crond.util.times import DAY, HOUR, MINUTE, SECOND
from tests.store.driver import FAILURE

# Every app has this task, so adding a job does not wait for workers to be asked about it.
TASK = "celery.accumulate"
MINUTELY = {"task": TASK, "schedule": "* * * * *"}
YEARLY = {"task": TASK, "schedule": "0 0 1 1 *"}
BUSY = Ending(Outcome.SKIPPED, Reason.LOCK_BUSY)


def verdicts(control, **limits):
    """Each problem of a job, as its name and its code."""
    found = control.health(jobs=True, **limits)
    with patch.object(health, "_find_suspects", lambda inventory, *_: inventory.names()):
        assert control.health(jobs=True, **limits) == found
    of_jobs = (each for each in found["problems"] if each["message"].startswith("'"))
    return [(each["message"].split("'")[1], each["code"]) for each in of_jobs]


def overdue(*names):
    return [(name, "job_overdue") for name in names]


def test_with_no_beat_each_job_that_should_have_run_is_overdue(beats, store):
    off = {**MINUTELY, "enabled": False}
    beat = beats.start(beat_schedule={"b": MINUTELY, "calm": YEARLY, "off": off})
    control = beats.control(beat)
    control.add_many({"a": MINUTELY, "C": MINUTELY, "paused": MINUTELY, "added-off": off})
    control.pause("paused")
    store.now += 70 * SECOND
    assert verdicts(control) == []
    assert verdicts(control, overdue=5) == overdue("a", "b", "C")

    store.now += HOUR
    while maintenance.sweep_beats(store):  # The index of what is due goes with its beat.
        pass
    beat.app.conf.beat_schedule["undeployed"] = MINUTELY
    assert verdicts(beats.control(beat)) == overdue("a", "b", "C")


def test_a_job_stays_overdue_while_a_beat_has_it_in_hand(store):
    store.now += HOUR
    store.beat.poll(10)
    assert list(suspects.walk_suspects(store, store.now - MINUTE)) == ["job"]


def test_a_job_is_overdue_by_a_slot_that_is_claimed_and_not_sent(store):
    store.send(confirm=False)
    assert suspects.find_unserved(store, ["job"], store.now + 1).behind == ["job"]
    assert suspects.find_unserved(store, ["job"], store.now).behind == []


def test_runs_that_no_worker_takes_count_unless_their_job_is_at_rest(beats, store):
    control = beats.control(beats.start(beat_schedule={"off": {**YEARLY, "enabled": False}}))
    control.add_many(dict.fromkeys(("kept", "paused", "removed"), YEARLY))
    for name in ("kept", "off", "paused", "removed"):
        control.trigger(name)
    control.pause("paused")
    control.remove("removed")
    store.now += 2 * MINUTE
    assert verdicts(control) == overdue("kept", "off")


def test_any_number_of_skips_can_be_the_limit(beats, store):
    control = beats.control(beats.start(beat_schedule={"calm": YEARLY, "busy": YEARLY}))
    store.record("busy", BUSY)
    store.record("busy", FAILURE)
    assert verdicts(control) == []
    assert verdicts(control, skips=1) == [("busy", "job_starved")]
    assert verdicts(control, skips=0) == [("busy", "job_starved"), ("calm", "job_starved")]


def test_a_job_that_only_a_beat_declares_is_judged_by_its_state(beats, store):
    beat = beats.start(beat_schedule={"a": {**YEARLY, "jitter": 3600}})
    store.now = next(read_jobs(store, ["a"], 1)).state.next + 10 * SECOND
    beats.run_for(1)
    beat.app.conf.beat_schedule = {}
    assert verdicts(beats.control(beat), overdue=5) == overdue("a")


@pytest.mark.parametrize("has_run", [False, True])
def test_a_clock_that_was_set_back_is_found_with_no_beat(beats, store, has_run):
    control = beats.control(beats.start())
    control.add_many({f"old-{n}": YEARLY for n in range(2100 if has_run else 5)})
    store.now += DAY
    control.add("new", YEARLY)
    if has_run:
        store.record("old-0", FAILURE)
    store.now -= HOUR
    assert verdicts(control) == [("new", "clock_set_back")]


def test_a_starved_job_of_the_first_release_is_found_before_and_after_indexing(
    beats, store, redis_server
):
    control = beats.control(beats.start(beat_schedule={"a": YEARLY}))
    for _ in range(5):
        store.record("a", BUSY)
    redis_server.client.delete(store.key("names"), store.key("held_up"))
    assert verdicts(control) == [("a", "job_starved")]
    while maintenance.reindex_jobs(store):
        pass
    assert verdicts(control) == [("a", "job_starved")]


def test_a_probe_reads_no_job_that_is_well_or_only_failing(beats, store, monkeypatch):
    control = beats.control(beats.start(beat_schedule={f"declared-{n}": YEARLY for n in range(50)}))
    control.add_many({f"added-{n}": YEARLY for n in range(2100)})
    for n in range(20):
        store.record(f"added-{n}", FAILURE, after=0)
    store.record("added-99", BUSY, after=0)
    beats.run_for(1)
    scripts, read, run = [], [], store.run

    def note_reads(script, **given):
        scripts.append(script)
        read.extend(given.get("jobs", ()))
        return run(script, **given)

    monkeypatch.setattr(store, "run", note_reads)
    assert control.health(jobs=True) == {"ok": True, "problems": []}
    assert set(read) - {"job"} == {"added-99"}  # The driver's own job is due.
    assert scripts.count("admin/find_ahead") == 1


def test_a_walk_misses_no_job_when_others_leave_the_index(store, redis_server, monkeypatch):
    monkeypatch.setattr(suspects, "_PAGE", 2)
    client, key = redis_server.client, store.key("failing")
    client.zadd(key, dict.fromkeys("abcdefg", 1))
    walk = suspects.walk_failing(store)
    assert [next(walk), next(walk)] == ["g", "f"]
    client.zrem(key, "g", "f")
    assert list(walk) == list("edcba")
