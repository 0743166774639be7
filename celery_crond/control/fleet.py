"""The beats, workers and sources as the store has them. It asks no worker, so it is quick."""

from typing import TypedDict

from celery_crond.control.hosts import describe_process, list_beats
from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import BeatReport, ProcessReport
from celery_crond.store.hosts import read_live_workers
from celery_crond.store.reading import read_markers
from celery_crond.store.sources import read_sources
from celery_crond.util.times import to_iso_if_any


class WorkerReport(ProcessReport):
    # Empty for one that is known only by its keeper.
    queues: list[str]


class SourceReport(TypedDict):
    name: str
    read_at: str | None
    error: str | None
    failing_since: str | None
    problems: list[str]


class FleetReport(TypedDict):
    beats: list[BeatReport]
    workers: list[WorkerReport]
    sources: list[SourceReport]
    crontabs: list[str]


def describe_fleet(inventory: Inventory) -> FleetReport:
    settings = inventory.settings
    return {
        "beats": list_beats(inventory),
        "workers": list_workers(inventory),
        "sources": [
            {
                "name": name,
                "read_at": to_iso_if_any(record.get("read_at")),
                "error": record.get("error"),
                "failing_since": to_iso_if_any(record.get("failing_since")),
                "problems": list(record.get("problems", ())),
            }
            for name, record in read_sources(inventory.store).items()
        ],
        "crontabs": [*settings.crontabs, *settings.system_crontabs],
    }


def list_workers(inventory: Inventory) -> list[WorkerReport]:
    found: dict[tuple[str, int], WorkerReport] = {}
    for marker in read_markers(inventory.store):
        found[marker["host"], marker["pid"]] = {**describe_process(marker), "queues": []}
    for worker in read_live_workers(inventory.store):
        queues = sorted(worker.get("queues", ()))
        found[worker["host"], worker["pid"]] = {**describe_process(worker), "queues": queues}
    return [found[identity] for identity in sorted(found)]
