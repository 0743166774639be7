"""The same work for each set-up: two beats, a locked task and a shell job."""

from tests.support.fleet import every
from tests.support.ledger import assert_each_once
from tests.support.locked_task import add_locked_task

SCHEDULE = {
    "plain": every(0.25),
    "locked": every(0.5, task="locked"),
    "shell": {"shell": "echo fine", "schedule": 0.5},
}


def exercise(fleet, **conf):
    fleet.configure(SCHEDULE, add_locked_task, **conf)
    fleet.worker()
    beats = [fleet.beat(), fleet.beat(wait=False)]
    fleet.wait_for_event("beat_started", 2)
    fleet.wait_for_slots("locked", 2)
    assert fleet.wait_for_outcome("shell", "succeeded")["output"] == "fine\n"
    assert fleet.control.check()["problems"] == []
    fleet.drain(*beats)
    assert_each_once(fleet.ledger.slots("plain"), 0.25)
    assert_each_once(fleet.ledger.slots("locked"), 0.5)
    assert all(note["fence"] for note in fleet.ledger.read("start", job="locked"))
    assert not fleet.events.read("store_unavailable")
