"""The end of a fault run: the fleet catches up and stops, and should leave nothing behind."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.support.waiting import wait_for

from .world import PATIENCE, WORKERS

# The pace of a channel, in milliseconds.
_LONGEST_WAIT_OF_AN_ALERT = 60_000
_BYTES_OF_RECENT_NOTES = 30_000


def has_run_after(world, instant):
    """Reads only the ledger's end, as the whole of it gets long."""
    with world.ledger.path.open("rb") as ledger:
        ledger.seek(max(world.ledger.path.stat().st_size - _BYTES_OF_RECENT_NOTES, 0))
        notes = map(json.loads, ledger.read().split(b"\n")[1:-1])
    return any(note.get("slot", 0) > instant for note in notes if note["event"] == "start")


def wait_for_runs(world):
    """Until slots that are still to come have run."""
    after = time.time() + 2
    wait_for(lambda: has_run_after(world, after), "runs", PATIENCE)


def settle(world):
    """Returns the last slot to check, and what was left behind."""
    calm, left_behind = int(time.time() * 1000), {}

    def wait_until_none(what, find, patience=PATIENCE):
        left_behind[what] = _wait_while_it_shrinks(lambda: find(world, calm), patience)

    wait_for_runs(world)
    if world.mode == "normal":
        wait_until_none("stuck run", _find_stuck_runs)
        wait_until_none("stuck job", _find_stuck_jobs)
        wait_until_none("stuck crontab edit", _find_stuck_edit)
        wait_until_none("stuck alerts", _find_stuck_outboxes)
    for group in (world.beats, WORKERS):
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda name: world.end(name, signal.SIGTERM), group))
    wait_until_none("orphan process", _find_orphans, 15)
    left_behind["stuck lock"] = world.store.held_locks()
    return calm, left_behind


def _wait_while_it_shrinks(find, patience):
    """Returns what is left. On a busy machine, a long line takes a while and is not stuck."""
    left = find()
    with suppress(TimeoutError):
        while count := len(left):
            wait_for(lambda count=count: len(find()) < count, patience=patience)
            left = find()
    return left


def _find_stuck_jobs(world, calm):
    """Those of which no slot since the last fault has ended as it should."""
    # Jobs that share a lock may lose each race for it, and a deploy takes one job away.
    left_out = ("only-in", "sharing-latest", "sharing-none", "one-off")
    stuck = []
    with world.store.reading:
        for name, job in world.jobs.items():
            if job.outcome is None or name.startswith(left_out):
                continue
            records = world.store.records[name].items()
            recent = [record for slot, record in records if record.get("last", slot) > calm]
            if not any(record["outcome"] == job.outcome for record in recent):
                stuck.append(name)
    return stuck


def _find_stuck_runs(world, calm):
    # No beat can send a run of the job that a deploy took away. It is closed after a day.
    undeclared = f"only-in-{1 - world.version}"
    open_runs = world.store.open_runs()
    return [(job, slot) for job, slot in open_runs if slot <= calm and job != undeclared]


def _find_stuck_edit(world, calm):
    starts, wanted = world.ledger.read("start", job="crontab"), str(world.crontabs.edition)
    return [] if starts and starts[-1]["edition"] == wanted else [f"edition {wanted}"]


def _find_stuck_outboxes(world, calm):
    latest = time.time() * 1000 + _LONGEST_WAIT_OF_AN_ALERT
    return [name for name, due in world.store.outboxes_due().items() if not calm < due <= latest]


def _find_orphans(world, calm):
    return [process.pid for process in world.family() if not world.broker.has_process(process)]
