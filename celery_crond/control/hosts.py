"""Beats and workers as an operator sees them."""

from operator import itemgetter

from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import HostsReport, ProcessReport, WorkerWithoutGate
from celery_crond.errors import BrokerError
from celery_crond.preflight.routes import route_jobs
from celery_crond.preflight.survey import survey_workers, without_gate
from celery_crond.store.reading import read_markers, read_overview
from celery_crond.store.records import BeatRecord, Marker
from celery_crond.util.times import to_iso


def list_hosts(inventory: Inventory) -> HostsReport:
    by_host_and_pid = itemgetter("host", "pid")
    beats = [beat for beat in read_overview(inventory.store).beats if beat["live"]]
    markers = read_markers(inventory.store)
    return {
        "beats": [
            {**_describe_process(beat), "jobs": beat["jobs"], "schedule": beat["version"]}
            for beat in sorted(beats, key=by_host_and_pid)
        ],
        "hosts": [_describe_process(marker) for marker in sorted(markers, key=by_host_and_pid)],
        "without_gate": _list_workers_without_gate(inventory),
    }


def _describe_process(record: BeatRecord | Marker) -> ProcessReport:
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
