"""The store's figures for Prometheus."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from celery_crond.control.inventory import Inventory
from celery_crond.control.listing import JobFilter, list_jobs
from celery_crond.control.locks import list_locks
from celery_crond.errors import StoreError
from celery_crond.locks.verdict import Verdict
from celery_crond.store.reading import read_overview
from celery_crond.store.sources import read_sources
from celery_crond.util.text import printable
from celery_crond.util.times import SECOND

_PER_JOB = {
    "next": ("next_slot_timestamp_seconds", "The job's next slot."),
    "last_success": ("last_success_timestamp_seconds", "When a run last succeeded."),
    "overdue": ("overdue", "1 if its runs have not been starting for a minute."),
    "paused": ("paused", "1 if the job is paused."),
    "broken": ("broken", "1 if the job's entry can't be used."),
    "open_runs": ("open_runs", "Runs that are sent, waiting or running."),
    "skipped_in_a_row": ("skipped_in_a_row", "Runs skipped as busy since one last started."),
}


def make_registry(inventory: Inventory, *, survives_outage: bool) -> CollectorRegistry:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Collector(inventory, survives_outage))
    return registry


class _Collector(Collector):
    def __init__(self, inventory: Inventory, survives_outage: bool) -> None:
        self._inventory = inventory
        self._survives_outage = survives_outage

    def collect(self) -> list[Metric]:
        try:
            found = [*self._of_fleet(), *self._of_jobs()]
        except StoreError:
            if not self._survives_outage:
                raise
            found = []
        return [
            GaugeMetricFamily("crond_store_up", "1 if the store answered.", bool(found)),
            *found,
        ]

    def _of_fleet(self) -> Iterator[Metric]:
        overview = read_overview(self._inventory.store)
        yield GaugeMetricFamily(
            "crond_beats", "Live beats.", sum(b["live"] for b in overview.beats)
        )
        ticked_at = (overview.polled_at or 0) / SECOND
        yield GaugeMetricFamily(
            "crond_last_tick_timestamp_seconds", "A beat's last turn.", ticked_at
        )
        text = "Jobs that were added at run time and that the store lost, until acknowledged."
        yield GaugeMetricFamily("crond_added_jobs_lost", text, overview.added_lost)
        sources = GaugeMetricFamily("crond_source_up", "1 if it can be used.", labels=["source"])
        for name, record in read_sources(self._inventory.store).items():
            sources.add_metric([printable(name)], "error" not in record)
        yield sources
        locks = GaugeMetricFamily("crond_locks", "Locks that are held.", labels=["verdict"])
        held = Counter(lock["verdict"] for lock in list_locks(self._inventory))
        for verdict in Verdict:
            locks.add_metric([verdict.value], held[verdict.value])
        yield locks

    def _of_jobs(self) -> Iterator[Metric]:
        # Prometheus keeps the label `job` for its own use.
        labels = ["job_name"]
        runs = CounterMetricFamily("crond_runs", "Slots by outcome.", labels=[*labels, "outcome"])
        gauges = {
            field: GaugeMetricFamily(f"crond_job_{name}", text, labels=labels)
            for field, (name, text) in _PER_JOB.items()
        }
        for job in list_jobs(self._inventory, JobFilter()):
            name = printable(job["name"])
            values = {**job, "paused": job["pause"] is not None, "broken": job["state"] == "broken"}
            for outcome, count in job["counts"].items():
                runs.add_metric([name, outcome], count)
            for field, gauge in gauges.items():
                if values[field] is not None:
                    gauge.add_metric([name], _number(values[field]))
        yield from (runs, *gauges.values())


def _number(value: object) -> float:
    if isinstance(value, str):
        return datetime.fromisoformat(value).timestamp()
    assert isinstance(value, int)
    return float(value)
