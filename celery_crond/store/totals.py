"""Counters for the fleet and for groups of jobs, which only rise while jobs come and go."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from celery_crond.store.scan import pairs, scan
from celery_crond.store.store import Store
from celery_crond.util.batches import batches

# The longest delay in each bucket, as `lua/run/admit.lua` has them.
DELAY_BUCKETS = (250, 1000, 5000, 15_000, 60_000, 300_000, 900_000, 3_600_000)
# In place of a group's key, for the added jobs that are in none.
UNGROUPED = ""


class GroupTotals(NamedTuple):
    jobs: int
    # By outcome.
    runs: dict[str, int]


class Delays(NamedTuple):
    """From when runs were due until they started."""

    # For each bucket, and then for what fits none.
    counts: list[int]
    total: int


def read_group_keys(store: Store) -> list[str]:
    return sorted(scan(store, "groups").values)


def read_group_totals(store: Store, groups: Iterable[str]) -> dict[str, GroupTotals]:
    found = {}
    for batch in batches(groups, 200):
        rows = store.run("admin/read_totals", groups=batch)
        for group, (jobs, counts) in zip(batch, rows, strict=True):
            found[group] = GroupTotals(jobs, _read_counts(pairs(counts)))
    return found


def read_delays(store: Store) -> Delays:
    counts = _read_counts(scan(store, "delays").values.items())
    buckets = [*map(str, DELAY_BUCKETS), "more"]
    return Delays([counts.get(bucket, 0) for bucket in buckets], counts.get("sum", 0))


def find_groups(
    store: Store, jobs: Iterable[str], *, only_enabled: bool = False
) -> Iterator[tuple[str, str]]:
    """Each of the jobs that was added at run time, with its group's key."""
    for batch in batches(jobs, 1000):
        groups = store.run("admin/find_groups", jobs=batch, only_enabled=only_enabled)
        for job, group in zip(batch, groups, strict=True):
            if group is not False:
                yield job, group


def _read_counts(counts: Iterable[tuple[str, str]]) -> dict[str, int]:
    return {name: int(count) for name, count in counts}
