"""A store that format 1 wrote must open whole in every later release.

Never write the fixture again: add another for a new format.
"""

import json
from pathlib import Path

import pytest

from celery_crond import Scheduler
from celery_crond.settings import Settings
from celery_crond.store.names import is_indexed, walk_names
from celery_crond.store.store import Store
from tests.support.store import slot_of, state_of, tick_until

FIXTURE = json.loads(Path(__file__).with_name("store_format_1.json").read_text())


@pytest.fixture
def stored(fleet):
    client = fleet.redis.client
    writers = {
        "string": client.set,
        "hash": lambda name, value: client.hset(name, mapping=value),
        "zset": client.zadd,
        "list": lambda name, value: client.rpush(name, *value),
    }
    for name, (kind, value) in FIXTURE["keys"].items():
        writers[kind](name, value)
    fleet.configure(FIXTURE["schedule"], crond_signing_key=FIXTURE["signing_key"])
    return fleet


def test_all_that_was_stored_reads_the_same(stored):
    control = stored.control
    for name, runs in FIXTURE["history"].items():
        for found, expected in zip(control.history(name), runs, strict=True):
            assert expected.items() <= found.items()
    for name, expected in FIXTURE["jobs"].items():
        assert expected.items() <= control.show(name).items()
    assert [(lock["name"], lock["holder"]) for lock in control.locks()] == [
        tuple(lock) for lock in FIXTURE["locks"]
    ]


def test_a_beat_and_a_worker_carry_on_from_it(stored, caplog):
    before = {name: state_of(stored, name) for name in FIXTURE["jobs"]}
    in_flight = len(stored.queued())
    beat, store = Scheduler(stored.app), Store.of(Settings(stored.app))
    tick_until(beat, lambda: state_of(stored, "pulse").checkpoint > before["pulse"].checkpoint)
    assert not {"state_damaged", "timing_changed", "job_error"} & {r.event for r in caplog.records}
    assert {name: state_of(stored, name).anchor for name in before} == {
        name: state.anchor for name, state in before.items()
    }
    assert list(walk_names(store)) == sorted(before, key=str.lower) and is_indexed(store)
    waiting = [(m["headers"]["crond_job"], slot_of(m)) for m in stored.queued()[:in_flight]]
    stored.worker()
    for job, slot in waiting:
        stored.wait_for_note("start", job=job, slot=slot)
    stored.control.trigger("added-shell")
    assert stored.wait_for_outcome("added-shell", "succeeded", cause="trigger")["output"] == "é\n"
    assert not stored.ledger.slots("paused")
