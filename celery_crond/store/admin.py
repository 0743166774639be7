"""The steps by which an operator changes the schedule, and stops runs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from celery_crond.runs.ending import Ending, Stop
from celery_crond.schedule.progress import JobState
from celery_crond.store.records import write_state
from celery_crond.store.store import Store
from celery_crond.util.batches import batches

_BATCH = 250
_DROP_BATCH = 100


def place_jobs(
    store: Store, states: Iterable[tuple[str, JobState]], *, dry: bool = False
) -> set[str]:
    """Offers each job the state that another scheduler left it in. Returns those that took it."""
    moved: set[str] = set()
    for batch in batches(((name, write_state(state)) for name, state in states), _BATCH):
        moved.update(store.run("admin/place", jobs=batch, dry=dry))
    return moved


def acknowledge_loss(store: Store) -> int:
    """Returns how many added jobs were reported as lost."""
    return int(store.run("admin/acknowledge"))


def set_pause(store: Store, name: str, note: str, by: str, *, resume: bool) -> bool:
    """Returns whether the job was paused before."""
    return bool(store.run("admin/pause", job=name, note=note, by=by, resume=resume))


class StoppedRuns(NamedTuple):
    """Each is a list of keys."""

    stopped: list[str]
    # These run on workers of a release that can't stop them.
    deaf: list[str]


def stop_runs(
    store: Store, job: str, keys: Sequence[str], stop: Stop, *, interrupts: bool = True
) -> StoppedRuns:
    """Of these runs, it stops those that are running. Unless it `interrupts`, the caller does."""
    found = StoppedRuns([], [])
    for batch in batches(keys, _BATCH):
        reply = store.run(
            "admin/stop", job=job, keys=batch, stop=stop._asdict(), interrupts=interrupts
        )
        found.stopped.extend(reply["stopped"])
        found.deaf.extend(reply["deaf"])
    return found


def drop_runs(
    store: Store, job: str, keys: Sequence[str], ending: Ending, *, only_parked: bool = False
) -> int:
    """Closes those of the runs that are not running, and returns how many. `keys` go by slot."""
    given = {"job": job, "ending": ending.to_json_data(), "only_parked": only_parked}
    dropped = 0
    for at in range(0, len(keys), _DROP_BATCH):
        end = at + _DROP_BATCH
        dropped += store.run("admin/drop", keys=keys[at:end], has_more=end < len(keys), **given)
    return dropped
