"""The metrics of run-time jobs by group. Only the jobs that may be in trouble are read."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from celery_crond.alerts.holdup import OVERDUE, find_holdup
from celery_crond.control.inventory import Inventory
from celery_crond.control.jobs import RECENT
from celery_crond.control.metrics.jobs import with_all_outcomes
from celery_crond.control.suspects import walk_held_up_jobs
from celery_crond.store.reading import read_broken_names, read_pauses
from celery_crond.store.records import Group, read_pause
from celery_crond.store.suspects import walk_failing
from celery_crond.store.totals import UNGROUPED, GroupTotals, find_groups
from celery_crond.util.batches import unique
from celery_crond.util.text import printable
from celery_crond.util.times import SECOND

MOST_GROUPS = 200

_LABELS = ("kind", "group")
# What the groups beyond those are counted under.
_OTHERS = ("others", "")

Labels = tuple[str, str]


def measure_groups(
    inventory: Inventory, groups: Mapping[str, GroupTotals], running_since: Mapping[str, int]
) -> Iterator[Metric]:
    labels = {key: _label(key) for key in islice(groups, MOST_GROUPS)}
    shown = [*labels.values(), _OTHERS] if len(groups) > MOST_GROUPS else [*labels.values()]

    def locate(jobs: Iterable[str], *, only_enabled: bool = False) -> Iterator[tuple[str, Labels]]:
        for job, key in find_groups(inventory.store, jobs, only_enabled=only_enabled):
            yield job, labels.get(key, _OTHERS)

    def gauge(name: str, text: str, values: Mapping[Labels, float]) -> Metric:
        metric = GaugeMetricFamily(f"crond_group_{name}", text, labels=_LABELS)
        for label in shown:
            metric.add_metric(label, values.get(label, 0))
        return metric

    runs = CounterMetricFamily(
        "crond_group_runs", "Slots by outcome.", labels=[*_LABELS, "outcome"]
    )
    for key, label in labels.items():
        for outcome, count in with_all_outcomes(groups[key].runs).items():
            runs.add_metric([*label, outcome], count)
    yield runs

    sizes = Counter[Labels]()
    for key, group in groups.items():
        sizes[labels.get(key, _OTHERS)] += group.jobs
    yield gauge("jobs", "How many jobs it has.", sizes)

    for state, jobs in _find_jobs_by_state(inventory).items():
        # No success can end the failing of a job that is disabled.
        counts = Counter(label for _, label in locate(jobs, only_enabled=state == "failing"))
        yield gauge(f"{state}_jobs", f"How many of its jobs are {state}.", counts)

    now, longest = inventory.now(), defaultdict[Labels, float](float)
    for job, label in locate(running_since):
        longest[label] = max(longest[label], (now - running_since[job]) / SECOND)
    yield gauge("running_seconds", "How long its oldest running run has been going, or 0.", longest)


def _find_jobs_by_state(inventory: Inventory) -> dict[str, set[str]]:
    store = inventory.store
    paused = {job for job, text in read_pauses(store).items() if read_pause(text).resumed is None}
    return {
        "failing": set(walk_failing(store)) - paused,
        "overdue": _find_overdue(inventory),
        "broken": read_broken_names(store),
        "paused": paused,
    }


def _find_overdue(inventory: Inventory) -> set[str]:
    now = inventory.now()
    suspects = unique(walk_held_up_jobs(inventory, now - OVERDUE))
    return {
        known.name
        for known in inventory.read(suspects, RECENT, brief=True)
        if not known.is_at_rest and find_holdup(known, now, OVERDUE)
    }


def _label(key: str) -> Labels:
    if key == UNGROUPED:
        return "added", ""
    group = Group.from_key(key)
    return "source" if group.is_source else "sync", printable(group.name)
