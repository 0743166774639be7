"""The metrics of single jobs."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from celery_crond.alerts.holdup import OVERDUE
from celery_crond.control.inventory import Inventory
from celery_crond.control.jobs import AT_REST, RECENT, summarise
from celery_crond.runs.outcomes import FINAL_OUTCOMES
from celery_crond.runs.ticket import is_claimed_key, slot_of_key
from celery_crond.sources.known_jobs import KnownJob
from celery_crond.util.text import printable
from celery_crond.util.times import SECOND

# Prometheus keeps the label `job` for its own use.
_LABEL = "job_name"
_GAUGES = {
    "failing": "1 if it has not succeeded since a run failed.",
    "overdue": "1 if its runs have not been starting for a minute.",
    "paused": "1 if the job is paused.",
    "broken": "1 if the job's entry can't be used.",
    "next_slot_timestamp_seconds": "The job's next slot.",
    "last_success_timestamp_seconds": "When a run last succeeded, or 0.",
    "last_failure_timestamp_seconds": "When a run last failed, timed out or was lost, or 0.",
    "running_seconds": "How long its oldest running run has been going, or 0.",
    "start_delay_seconds": "How late its newest scheduled run started, or 0.",
    "open_runs": "Runs that are sent, waiting or running.",
    "skipped_in_a_row": "Runs skipped as busy since one last started.",
}


def measure_jobs(
    inventory: Inventory, names: Iterable[str], running_since: Mapping[str, int]
) -> Iterator[Metric]:
    runs = CounterMetricFamily("crond_runs", "Slots by outcome.", labels=[_LABEL, "outcome"])
    gauges = {
        name: GaugeMetricFamily(f"crond_job_{name}", text, labels=[_LABEL])
        for name, text in _GAUGES.items()
    }
    now = inventory.now()
    for known in inventory.read(names, RECENT, brief=True):
        if not known.is_listed:
            continue
        label = printable(known.name)
        for outcome, count in with_all_outcomes(known.stored.stats.get("counts") or {}).items():
            runs.add_metric([label, outcome], count)
        for name, value in _read_gauges(known, now, running_since.get(known.name, now)).items():
            gauges[name].add_metric([label], value)
    yield from (runs, *gauges.values())


def with_all_outcomes(counts: Mapping[str, int]) -> dict[str, int]:
    return {outcome.value: 0 for outcome in FINAL_OUTCOMES} | dict(counts)


def _read_gauges(known: KnownJob, now: int, running_since: int) -> dict[str, float]:
    job, stats = summarise(known, now, OVERDUE), known.stored.stats
    values: dict[str, float] = {
        "failing": job["failing_since"] is not None and job["state"] not in AT_REST,
        "overdue": job["overdue"],
        "paused": known.stored.is_paused,
        "broken": job["state"] == "broken",
        "last_success_timestamp_seconds": stats.get("succeeded_at", 0) / SECOND,
        "last_failure_timestamp_seconds": stats.get("failed_at", 0) / SECOND,
        "running_seconds": (now - running_since) / SECOND,
        "start_delay_seconds": _find_start_delay(known) / SECOND,
        "open_runs": job["open_runs"],
        "skipped_in_a_row": job["skipped_in_a_row"],
    }
    if job["next"]:
        values["next_slot_timestamp_seconds"] = datetime.fromisoformat(job["next"]).timestamp()
    return values


def _find_start_delay(known: KnownJob) -> int:
    """Runs that were retried are left out, as their `started` is that of a later attempt."""
    for run in (*known.stored.open, *known.stored.history):
        if "started" in run and "attempted" not in run and is_claimed_key(run["key"]):
            return max(run["started"] - slot_of_key(run["key"]) - known.policy.delay, 0)
    return 0
