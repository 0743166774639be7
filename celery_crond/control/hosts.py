"""Beats and workers as an operator sees them."""

from operator import itemgetter

from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import BeatReport, HostsReport, ProcessReport, WorkerWithoutGate
from celery_crond.errors import BrokerError
from celery_crond.preflight.routes import route_jobs
from celery_crond.preflight.survey import survey_workers, without_gate
from celery_crond.store.reading import read_markers, read_overview
from celery_crond.store.records import BeatRecord, Marker, WorkerRecord
from celery_crond.util.times import to_iso

_BY_HOST_AND_PID = itemgetter("host", "pid")


def list_hosts(inventory: Inventory) -> HostsReport:
    markers = sorted(read_markers(inventory.store), key=_BY_HOST_AND_PID)
    return {
        "beats": list_beats(inventory),
        "hosts": [describe_process(marker) for marker in markers],
        "without_gate": _list_workers_without_gate(inventory),
    }


def list_beats(inventory: Inventory) -> list[BeatReport]:
    beats = [beat for beat in read_overview(inventory.store).beats if beat["live"]]
    return [
        {**describe_process(beat), "jobs": beat["jobs"], "schedule": beat["version"]}
        for beat in sorted(beats, key=_BY_HOST_AND_PID)
    ]


def describe_process(record: BeatRecord | Marker | WorkerRecord) -> ProcessReport:
    return {"host": record["host"], "pid": record["pid"], "seen": to_iso(record["seen"])}


def _list_workers_without_gate(inventory: Inventory) -> list[WorkerWithoutGate] | None:
    """None if the broker can't be reached."""
    app = inventory.settings.app
    # Jobs that were added at run time may go to any of the app's queues.
    queues = [*route_jobs(app, inventory.catalog.jobs.values()).queues, *app.amqp.queues]
    try:
        found = without_gate(survey_workers(app, inventory.store), queues)
    except BrokerError:
        return None
    return [{"name": worker.name, "problem": worker.gate_problem} for worker in found]
