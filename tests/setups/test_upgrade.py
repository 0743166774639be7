"""A rolling upgrade from release 0.1.0, on real processes. It needs the repository's history."""

import io
import os
import subprocess
import tarfile

import pytest

from tests.setups import upgrade_app
from tests.support.fleet import every
from tests.support.ledger import assert_each_once, assert_no_overlap
from tests.support.servers import ROOT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

FIRST_RELEASE = "1144a60"
SCHEDULE = {
    "plain": every(0.25),
    "locked": every(0.5, "line", "sleep", 0.05, task="locked"),
    "long": {"task": "locked", "args": ["long", "until", "go"], "schedule": 3600},
    "paused": every(0.5),
    "backfilled": {
        "task": "locked",
        "args": ["backfill", "sleep", 0.1],
        "schedule": "0 * * * *",
        "end": "2021-01-01",
    },
    "shell": {"shell": "echo $CROND_SCHEDULED_AT >> slots", "schedule": 1, "catch_up": "all"},
}


@pytest.fixture
def old(fleet, tmp_path):
    """The environment in which a process has the first release."""
    command = ["git", "-C", ROOT, "archive", FIRST_RELEASE, "celery_crond"]
    archive = subprocess.run(command, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tmp_path, filter="data")
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), fleet.env["PYTHONPATH"]])}


def replace(fleet, process):
    process.terminate()
    assert process.wait(60) == 0
    fleet.wait_for_slots("locked", 4)


@pytest.mark.parametrize("first", ["beats", "workers"])
def test_each_slot_runs_once_through_a_rolling_upgrade(fleet, old, first):
    fleet.configure(SCHEDULE, upgrade_app.add_tasks, crond_host_ttl=4)
    assert fleet.crond("stop", "long", **old).returncode == 2, "the old release has no such command"
    old_workers = [fleet.worker(size=3, **old)]
    for words in (("pause", "paused"), ("trigger", "long")):
        assert fleet.crond(*words, **old).returncode == 0
    fleet.wait_for_note("start", job="long")
    old_workers.insert(0, fleet.worker(**old))
    old_beats = [fleet.beat(**old) for _ in range(2)]
    assert fleet.crond("backfill", "backfilled", "2020-01-01", "2020-01-02", **old).returncode == 0
    fleet.wait_for_slots("locked", 4)
    assert "can't stop it" in fleet.crond("stop", "long").stderr

    new_beats = []

    def upgrade_beats():
        for beat in old_beats:
            new_beats.append(fleet.beat())
            replace(fleet, beat)

    def upgrade_workers():
        fleet.worker(size=3)
        fleet.control.backfill("backfilled", "2020-01-03", "2020-01-04")
        replace(fleet, old_workers[0])
        assert [
            lock["verdict"] for lock in fleet.control.locks() if lock["holder"]["pid"] == holder
        ] == ["ALIVE"]
        fleet.touch("go")
        replace(fleet, old_workers[1])

    holder = fleet.wait_for_note("start", job="long")["pid"]
    for step in (upgrade_beats, upgrade_workers)[:: 1 if first == "beats" else -1]:
        step()
    wait_for(lambda: len(fleet.ledger.slots("backfilled")) >= 96)
    fleet.drain(*new_beats)

    for job, period in (("plain", 0.25), ("locked", 0.5), ("backfilled", 3600)):
        assert_each_once(fleet.ledger.slots(job), period)
    for job in ("locked", "backfilled"):
        assert_no_overlap(fleet.ledger.read(job=job))
    commands = (fleet.folder / "slots").read_text().split()
    jobs = {job["name"]: job for job in fleet.control.list()}
    assert len(commands) == len(set(commands)) == jobs["shell"]["counts"]["succeeded"]
    for name in ("plain", "locked", "long", "backfilled"):
        runs = fleet.control.history(name, limit=1000)
        assert [run["outcome"] for run in runs] == ["succeeded"] * len(fleet.ledger.slots(name))
    assert (jobs["paused"]["state"], fleet.ledger.slots("paused")) == ("paused", [])
    assert fleet.control.locks() == []
    assert fleet.crond("list", **old).returncode == 0, "the old release still reads the store"
