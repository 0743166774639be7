"""Messages that the broker drops, and messages that are only slow."""

import time

import pytest

from celery_crond import Scheduler
from tests.gate.test_arming import start_bare_worker
from tests.support.fleet import every
from tests.support.runs import deliver_again, send
from tests.support.store import rewind, tick_until
from tests.support.waiting import wait_for

QUICK = {"crond_host_ttl": 1}


def drop_queue(fleet):
    messages = fleet.queued()
    assert fleet.redis.client.delete("celery")
    return messages


def tick_through_inquiries(beat, count):
    """Until the beat has looked into its late runs that often."""
    late_messages, rounds = beat._loop._maintenance._late_messages, []
    settle = late_messages.settle
    late_messages.settle = lambda late: (settle(late), rounds.append(late))
    tick_until(beat, lambda: len(rounds) >= count)


def test_a_dropped_message_is_sent_again_and_its_run_starts_once(fleet):
    fleet.configure(**QUICK)
    beat = send(fleet, "daily", catch_up="all")
    (message,) = drop_queue(fleet)
    fleet.worker()
    tick_until(beat, lambda: fleet.ledger.read("end"))
    deliver_again(fleet, message)
    fleet.wait_for_event("run_duplicate")
    assert fleet.wait_for_outcome("daily", "succeeded")["id"] == message["headers"]["id"]
    assert (len(fleet.ledger.read("start")), fleet.control.show("daily")["counts"]) == (
        1,
        {"succeeded": 1},
    )


def test_a_tick_sends_a_dropped_message_again_too(fleet):
    fleet.configure({"a": every(3600)}, **QUICK)
    fleet.control.trigger("a")
    drop_queue(fleet)
    fleet.worker()
    wait_for(lambda: fleet.control.tick() or time.sleep(1))  # Longer than a silence in the store.
    fleet.wait_for_outcome("a", "succeeded")


def test_the_policy_a_pause_and_expires_decide_whether_it_is_sent_again(fleet):
    app = fleet.configure({"latest": {"task": "work", "schedule": 0.5}}, **QUICK)
    send(fleet, "expires", options={"expires": 0.5})
    send(fleet, "paused")
    fleet.control.pause("paused")
    beat = Scheduler(app)
    tick_until(beat, lambda: len(fleet.queued()) >= 3)
    dropped = {message["headers"]["id"] for message in drop_queue(fleet)}
    fleet.worker()

    def endings():
        runs = [run for run in fleet.control.history(limit=1000) if run["id"] in dropped]
        return all(run["ended_at"] for run in runs) and {(r["job"], r["reason"]) for r in runs}

    expected = {("latest", "superseded"), ("expires", "expired"), ("paused", "paused")}
    assert tick_until(beat, endings) == expected
    assert dropped.isdisjoint(note["task_id"] for note in fleet.ledger.read("start"))


def test_a_message_that_is_dropped_from_a_queue_that_is_never_empty_is_sent_again(fleet):
    app = fleet.configure(**QUICK, worker_prefetch_multiplier=1)
    send(fleet, "a", catch_up="all")
    beat = send(fleet, "b", catch_up="all")
    drop_queue(fleet)
    fleet.worker(size=1)

    def keep_busy():
        while fleet.redis.client.llen("celery") < 10:
            app.send_task("work", ["sleep", 0.1])
        return fleet.ledger.slots("a") and fleet.ledger.slots("b")

    keep_busy()
    tick_until(beat, keep_busy)


@pytest.mark.parametrize("workers", ["down", "busy"])
def test_runs_that_only_wait_are_not_lost_and_their_copies_do_not_pile_up(fleet, workers, caplog):
    app = fleet.configure({"a": every(3600)}, **QUICK)
    if workers == "busy":
        fleet.worker(size=1)
        app.send_task("work", ["until", "go"])
        fleet.wait_for_note("start")
    Scheduler(app)
    rewind(fleet, "a", 299 * 3600 + 1)
    beat = Scheduler(app)
    tick_through_inquiries(beat, 3)
    assert len([record for record in caplog.records if record.event == "run_resent"]) <= (
        workers == "busy"
    )
    fleet.touch("go")
    fleet.worker()
    tick_until(beat, lambda: not fleet.control.show("a")["open_runs"])
    assert fleet.control.show("a")["counts"] == {"succeeded": 300}


def test_what_a_worker_without_the_gate_may_have_run_is_not_sent_again_even_once_it_is_gone(fleet):
    fleet.configure(**QUICK)
    bare = start_bare_worker(fleet)
    beat = send(fleet, "a", catch_up="all")
    fleet.wait_for_note("start")
    tick_through_inquiries(beat, 1)
    assert fleet.queued() == []
    fleet.lose_host(bare)
    fleet.worker()
    beat = send(fleet, "later")
    tick_until(beat, lambda: fleet.control.history("a")[0]["reason"] == "never_arrived")
    assert fleet.ledger.slots("a") == []
