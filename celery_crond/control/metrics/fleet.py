"""The metrics of the fleet as a whole."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from celery_crond.control.inventory import Inventory
from celery_crond.control.locks import list_locks
from celery_crond.locks.verdict import Verdict
from celery_crond.store.outboxes import OutboxKind, read_waiting
from celery_crond.store.reading import read_overview
from celery_crond.store.sources import read_sources
from celery_crond.store.store import Store
from celery_crond.store.totals import DELAY_BUCKETS, read_delays
from celery_crond.util.text import printable
from celery_crond.util.times import SECOND


def measure_fleet(inventory: Inventory) -> Iterator[Metric]:
    yield from _of_store(inventory.store)
    yield _of_delays(inventory.store)
    yield _of_sources(inventory.store)
    yield _of_locks(inventory)
    yield from _of_channels(inventory)


def _of_store(store: Store) -> Iterator[Metric]:
    overview = read_overview(store)
    yield GaugeMetricFamily("crond_beats", "Live beats.", sum(b["live"] for b in overview.beats))
    ticked_at = (overview.polled_at or 0) / SECOND
    yield GaugeMetricFamily("crond_last_tick_timestamp_seconds", "A beat's last turn.", ticked_at)
    text = "How often the store was found to have lost data."
    yield CounterMetricFamily("crond_store_resets", text, overview.resets)
    text, reset_at = "When the store last lost data, or 0.", (overview.reset_at or 0) / SECOND
    yield GaugeMetricFamily("crond_store_last_reset_timestamp_seconds", text, reset_at)
    text = "Jobs that were added at run time and that the store lost, until acknowledged."
    yield GaugeMetricFamily("crond_added_jobs_lost", text, overview.added_lost)


def _of_delays(store: Store) -> Metric:
    delays = read_delays(store)
    bounds = [*(str(bound / SECOND) for bound in DELAY_BUCKETS), "+Inf"]
    return HistogramMetricFamily(
        "crond_start_delay_seconds",
        "From when scheduled runs were due until they started.",
        buckets=list(zip(bounds, accumulate(delays.counts), strict=True)),
        sum_value=delays.total / SECOND,
    )


def _of_sources(store: Store) -> Metric:
    sources = GaugeMetricFamily("crond_source_up", "1 if it can be used.", labels=["source"])
    for name, record in read_sources(store).items():
        sources.add_metric([printable(name)], "error" not in record)
    return sources


def _of_locks(inventory: Inventory) -> Metric:
    locks = GaugeMetricFamily("crond_locks", "Locks that are held.", labels=["verdict"])
    held = Counter(lock["verdict"] for lock in list_locks(inventory))
    for verdict in Verdict:
        locks.add_metric([verdict.value], held[verdict.value])
    return locks


def _of_channels(inventory: Inventory) -> Iterator[Metric]:
    """The exporter need not have the secret URLs, so it also goes by what is waiting."""
    statuses, labels = read_waiting(inventory.store, OutboxKind.CHANNEL), ["channel"]
    up = GaugeMetricFamily("crond_channel_up", "0 if the last try failed.", labels=labels)
    waiting = GaugeMetricFamily("crond_channel_waiting_alerts", "Not sent yet.", labels=labels)
    for name in sorted({*inventory.settings.channels, *statuses}):
        status = statuses.get(name, {"waiting": 0})
        up.add_metric([name], "error" not in status)
        waiting.add_metric([name], status["waiting"])
    yield from (up, waiting)
