"""The gate beside real tracers, some of which hide a message's headers from Celery."""

import json
import os
from contextlib import closing

import pytest

from tests.support.collector import Collector
from tests.support.fetch import from_pip
from tests.support.runs import deliver_again
from tests.support.waiting import wait_for

SENTRY = """
import sentry_sdk
sentry_sdk.init(f"http://key@{os.environ['COLLECTOR']}/1", traces_sample_rate=1.0)
"""
DATADOG = """
os.environ.update(
    DD_TRACE_AGENT_URL=f"http://{os.environ['COLLECTOR']}",
    DD_DOGSTATSD_URL=f"udp://{os.environ['COLLECTOR']}",
    DD_CELERY_DISTRIBUTED_TRACING="true",
    DD_INSTRUMENTATION_TELEMETRY_ENABLED="false",
    DD_REMOTE_CONFIGURATION_ENABLED="false",
    DD_CRASHTRACKING_ENABLED="false",
)
import ddtrace
ddtrace.patch(celery=True)
"""
OPENTELEMETRY = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider, url = TracerProvider(), f"http://{os.environ['COLLECTOR']}/v1/traces"
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(url)))
trace.set_tracer_provider(provider)
CeleryInstrumentor().instrument()
"""
OPENTELEMETRY_PINS = (
    "opentelemetry-sdk==1.45.3",
    "opentelemetry-exporter-otlp-proto-http==1.45.3",
    "opentelemetry-instrumentation-celery==0.66b3",
)

TASKS = """
from celery_crond import locked

@app.task(name="flaky", bind=True, default_retry_delay=0)
def flaky(self):
    note("start", header=self.request.headers["crond_job"])
    if not self.request.retries:
        raise self.retry()

app.task(name="locked")(locked("one", on_busy="wait")(work))
for entry in app.conf.beat_schedule.values():
    entry.update(schedule=3600, last_run_at=datetime.now(UTC) - timedelta(minutes=90))
# In processes only
"""
SCHEDULE = {
    "flaky": {"task": "flaky"},
    "waits": {"task": "locked", "catch_up": "all"},
    "shell": {"shell": "echo $CROND_JOB"},
    "expires": {"task": "work", "options": {"expires": 0.001}},
}


@pytest.mark.parametrize(
    ("set_up", "pins"),
    [
        pytest.param(SENTRY, ["sentry-sdk==2.54.0"], id="sentry-2.54"),
        pytest.param(SENTRY, [], id="sentry"),
        pytest.param(DATADOG, ["ddtrace==4.16.1"], id="ddtrace", marks=pytest.mark.slow),
        pytest.param(OPENTELEMETRY, OPENTELEMETRY_PINS, id="opentelemetry", marks=pytest.mark.slow),
    ],
)
def test_a_run_starts_once_through_retries_and_requeues_and_is_traced(fleet, set_up, pins):
    if pins:
        fleet.env["PYTHONPATH"] += f"{os.pathsep}{from_pip(*pins)}"
    with closing(Collector()) as collector:
        fleet.env["COLLECTOR"] = collector.address
        fleet.configure(SCHEDULE, TASKS + set_up)
        holder = fleet.script("with hold_lock('one'): work('until', 'go')")
        fleet.wait_for_note("start", pid=holder.pid)
        fleet.beat()
        wait_for(lambda: len(fleet.queued()) == len(SCHEDULE))
        for message in fleet.queued():
            deliver_again(fleet, message)
        # A task that is not scheduled keeps its own headers, and its count, through requeues.
        fleet.script("app.send_task('locked', kwargs={'plain': True}, headers={'tenant': 7})")
        fleet.worker()
        wait_for(lambda: _most_hops(fleet, tenant=7) >= 2)
        fleet.touch("go")

        runs = {name: fleet.wait_for_outcome(name) for name in SCHEDULE}
        assert [run["outcome"] for run in runs.values()] == ["succeeded"] * 3 + ["expired"]
        assert (runs["flaky"]["retries"], runs["shell"]["output"]) == (1, "shell\n")
        for name in ("flaky", "waits", "shell"):
            fleet.wait_for_event("run_duplicate", job=name)
        attempts = fleet.ledger.read("start", job="flaky", header="flaky")
        assert [attempt["retries"] for attempt in attempts] == [0, 1]
        assert len(fleet.ledger.slots("waits")) == 1
        fleet.wait_for_note("end", plain=True)
        wait_for(lambda: collector.has_seen("flaky"))


def _most_hops(fleet, **wanted):
    waiting = [json.loads(text)[0]["headers"] for text in fleet.redis.client.hvals("unacked")]
    return max((h.get("crond_hops", 0) for h in waiting if wanted.items() <= h.items()), default=0)
