"""Gathers all of the metrics for one scrape."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from celery_crond.control.inventory import Inventory
from celery_crond.control.live_inventory import LiveInventory
from celery_crond.control.metrics.fleet import measure_fleet
from celery_crond.control.metrics.groups import measure_groups
from celery_crond.control.metrics.jobs import measure_jobs
from celery_crond.errors import StoreError
from celery_crond.store.reading import read_declared_names, read_running_since
from celery_crond.store.totals import UNGROUPED, read_group_keys, read_group_totals

# With more run-time jobs than this, their series are by group. A job has some twenty.
MOST_ADDED_WITH_SERIES = 1000


def make_registry(
    inventory: LiveInventory[Inventory], *, survives_outage: bool
) -> CollectorRegistry:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Collector(inventory, survives_outage))
    return registry


class _Collector(Collector):
    def __init__(self, inventory: LiveInventory[Inventory], survives_outage: bool) -> None:
        self._inventory = inventory
        self._survives_outage = survives_outage

    def collect(self) -> list[Metric]:
        try:
            found = list(_measure(self._inventory.current()))
        except StoreError:
            if not self._survives_outage:
                raise
            found = []
        return [
            GaugeMetricFamily("crond_store_up", "1 if the store answered.", bool(found)),
            *found,
        ]


def _measure(inventory: Inventory) -> Iterator[Metric]:
    store = inventory.store
    yield from measure_fleet(inventory)
    running_since = read_running_since(store)
    groups = read_group_totals(store, [UNGROUPED, *read_group_keys(store)])
    if sum(group.jobs for group in groups.values()) <= MOST_ADDED_WITH_SERIES:
        yield from measure_jobs(inventory, inventory.names(), running_since)
        return
    configured = sorted({*inventory.catalog.jobs, *read_declared_names(store)})
    yield from measure_jobs(inventory, configured, running_since)
    yield from measure_groups(inventory, groups, running_since)
