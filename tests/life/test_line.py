"""Runs and tasks that wait for their turn, on real workers."""

from collections import Counter

import pytest

from celery_crond import BrokerError, Scheduler, hold_lock
from tests.life import apps
from tests.support.fleet import every
from tests.support.ledger import assert_each_once, assert_no_overlap
from tests.support.runs import wait_for_hops
from tests.support.store import key, rewind, tick_until
from tests.support.waiting import wait_for

HOURLY = {"schedule": "0 * * * *"}
COUNTED = {"in_processes": [apps.note_publishes]}


def publishes(fleet):
    """How often workers and beats have published each task id."""
    return Counter(note["id"] for note in fleet.ledger.read("published"))


def assert_in_order(fleet, job, count):
    slots = fleet.ledger.slots(job)
    assert (len(slots), slots) == (count, sorted(slots))
    assert_each_once(slots, 3600)
    assert_no_overlap(fleet.ledger.read(job=job))


@pytest.mark.parametrize(("beat_sees_lock", "first_sent"), [(True, 2), (False, 120)])
def test_five_jobs_that_are_far_behind_catch_up_in_order_with_few_publishes(
    fleet, beat_sees_lock, first_sent
):
    entries = {name: every(3600, name, task="locked") for name in "abcde"}
    fleet.configure(entries, module="without_tasks", **COUNTED)
    Scheduler(fleet.configure(entries, apps.add_tasks, **COUNTED))
    for name in entries:
        rewind(fleet, name, 119 * 3600 + 1)
    fleet.beat(module="app" if beat_sees_lock else "without_tasks")
    fleet.wait_for_event("run_sent", 5 * first_sent)
    wait_for(lambda: [job["open_runs"] for job in fleet.control.list()] == [120] * 5)
    assert len(fleet.queued()) == 5 * first_sent
    fleet.worker(size=4)
    fleet.wait_for_note("end", 5 * 120)
    for name in entries:
        assert_in_order(fleet, name, 120)
    assert max(publishes(fleet).values()) <= 3


def test_a_long_backfill_moves_with_no_beat_and_holds_up_no_other_task(fleet):
    app = fleet.configure(
        {"a": {"task": "skip", "args": ["until", "go"], **HOURLY}}, apps.add_tasks, **COUNTED
    )
    fleet.worker()
    fleet.control.backfill("a", "2020-01-01T00:00", "2020-01-01T00:00")
    fleet.wait_for_note("start")
    assert len(fleet.control.backfill("a", "2021-01-01", "2021-12-31")) == 8760
    app.send_task("work", kwargs={"other": True})
    fleet.wait_for_note("end", other=True)
    assert fleet.queued() == [] and len(publishes(fleet)) == 0
    fleet.touch("go")
    fleet.wait_for_note("end", 200, job="a")
    dropped = fleet.control.stop("a", all=True)["dropped"]
    fleet.drain()
    counts, slots = fleet.control.show("a")["counts"], fleet.ledger.slots("a")[1:]
    assert slots == sorted(slots)
    assert_each_once(slots, 3600)
    assert sum(counts.values()) == 8761 and counts["stopped"] >= dropped > 0


@pytest.mark.parametrize("has_beat", [True, False])
def test_a_line_behind_someone_elses_lock_goes_on_when_that_is_free(fleet, has_beat):
    app = fleet.configure(
        {"a": {"task": "skip", **HOURLY, "end": "2021-01-01"}}, apps.add_tasks, **COUNTED
    )
    fleet.worker()
    if has_beat:
        fleet.beat()
        wait_for(lambda: fleet.redis.client.hexists(key("meta"), "standing_at"))
    with hold_lock("one", app=app):
        fleet.control.backfill("a", "2020-01-01", "2020-01-01")
        wait_for(lambda: [run["reason"] for run in fleet.control.history("a")] == ["waiting"] * 24)
        problem = wait_for(
            lambda: fleet.control.health(jobs=True, overdue=2)["problems"][not has_beat :]
        )
        assert problem[0]["code"] == "job_waiting"
        assert ("'one' is held" in problem[0]["message"]) is has_beat
        assert len(publishes(fleet)) == (0 if has_beat else 1), "with a beat, nothing is polled"
    fleet.wait_for_note("end", 24)
    assert_in_order(fleet, "a", 24)


def test_a_backfill_whose_first_message_is_refused_leaves_nothing_waiting(fleet):
    route = {"exchange": "nowhere", "routing_key": "nothing"}
    fleet.configure({"a": {"task": "skip", "options": route, **HOURLY}}, apps.add_tasks)
    with pytest.raises(BrokerError, match="0 of 24 sent"):
        fleet.control.backfill("a", "2020-01-01", "2020-01-01")
    assert fleet.control.show("a")["counts"] == {"failed": 24}


def test_jobs_that_share_a_lock_take_it_in_turns(fleet):
    entry = {"task": "skip", "args": ["sleep", 0.02], **HOURLY, "end": "2021-01-01"}
    fleet.configure({"a": entry, "b": entry}, apps.add_tasks, **COUNTED)
    fleet.worker()
    fleet.beat()
    with hold_lock("one", app=fleet.app):
        for name in "ab":
            fleet.control.backfill(name, "2020-01-01", "2020-01-01")
        wait_for(lambda: fleet.redis.client.zcard(key("waiters:one")) == 2)
    fleet.wait_for_note("end", 48)
    assert_no_overlap(fleet.ledger.read())
    assert {note["job"] for note in fleet.ledger.read("start")[:6]} == {"a", "b"}
    assert max(publishes(fleet).values()) <= 3


def test_each_run_in_a_line_gets_its_own_arguments(fleet):
    app = fleet.configure(
        {"plain": {"task": "greedy", "args": [[1, 2]], **HOURLY}},
        apps.add_tasks,
        apps.add_job_with_a_lazy_argument,
    )
    fleet.worker()
    for name in ("plain", "lazy"):
        fleet.control.backfill(name, "2020-01-01T01:00", "2020-01-01T05:00")
        tick_until(Scheduler(app), lambda: len(fleet.ledger.slots(name)) >= 5)  # noqa: B023
    assert [note["items"] for note in fleet.ledger.read("start", job="plain")] == [[1, 2]] * 5
    assert len({note["items"][0] for note in fleet.ledger.read("start", job="lazy")}) >= 5


def test_an_edit_reaches_runs_that_join_a_line_which_never_empties(fleet):
    fleet.configure({}, apps.add_tasks)
    fleet.worker()
    fleet.beat()
    entry = every(0.05, "sleep", 0.08, task="skip")
    fleet.control.add("a", entry | {"kwargs": {"version": 1}})
    fleet.wait_for_note("start", 10)
    fleet.control.add("a", entry | {"kwargs": {"version": 2}})
    fleet.wait_for_note("start", 3, version=2)
    assert fleet.control.remove("a")
    fleet.drain()
    assert fleet.control.history("a")[0]["reason"] == "removed"


def test_an_added_command_is_signed_anew_for_each_run_in_its_line_and_for_a_retry(fleet):
    fleet.configure(crond_signing_key="secret")
    command = "test -e tried || { touch tried; exit 1; }; echo $CROND_SCHEDULED_AT >> slots"
    fleet.control.add(
        "a", {"shell": command, "schedule": "0 0 1 1 *", "retries": 1, "retry_delay": 0}
    )
    fleet.worker()
    fleet.control.backfill("a", "2011-01-01", "2020-01-01")
    wait_for(lambda: fleet.control.show("a")["counts"] == {"succeeded": 9})
    assert fleet.control.tick() == 1
    fleet.drain()
    assert len(set((fleet.folder / "slots").read_text().split())) == 10


def test_waiting_tasks_are_served_in_the_order_in_which_they_came_and_quietly(fleet):
    app = fleet.configure({}, apps.add_tasks)
    worker = fleet.worker("-l", "warning", size=1)
    with hold_lock("one", app=app):
        for number in range(40):
            app.send_task("wait", kwargs={"number": number})
        wait_for(lambda: fleet.redis.client.zcard(key("waiters:one")) == 40)
        wait_for_hops(fleet, 3)
    for number in range(40, 50):
        app.send_task("wait", kwargs={"number": number})
    fleet.wait_for_note("end", 50)
    assert [note["number"] for note in fleet.ledger.read("start")] == list(range(50))
    assert len(fleet.events.read("lock_busy")) <= 50
    assert "WARNING" not in "".join(
        line for line in worker.log.read_text().splitlines() if "Refused" in line
    )
    wait_for(lambda: not fleet.redis.client.keys(key("*:one")))


def test_a_task_that_waits_keeps_its_serializer(fleet):
    app = fleet.configure({}, apps.add_tasks, accept_content=["json", "pickle"])
    fleet.worker(C_FORCE_ROOT="1")
    with hold_lock("one", app=app):
        app.send_task("typed", [{1}, (2,)], serializer="pickle", compression="zlib")
        wait_for_hops(fleet, 2)
    assert fleet.wait_for_note("typed")["types"] == ["set", "tuple"]


def test_a_countdown_longer_than_the_interval_piles_nothing_up(fleet):
    entry = {"task": "skip", "schedule": 1, "options": {"countdown": 1.5}}
    fleet.configure({"a": entry}, apps.add_tasks)
    fleet.worker()
    beat = fleet.beat()
    fleet.wait_for_note("end", 3)
    fleet.drain(beat)
    assert "skipped" not in fleet.control.show("a")["counts"]
