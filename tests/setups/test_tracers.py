"""The gate beside real tracers, some of which hide a message's headers from Celery."""

import json
import os
from contextlib import closing

import pytest

from tests.setups import apps, scripts
from tests.setups.tracers import start_datadog, start_opentelemetry, start_sentry
from tests.support.collector import Collector
from tests.support.fetch import from_pip
from tests.support.runs import deliver_again
from tests.support.scripts import work_under_lock
from tests.support.waiting import wait_for

OPENTELEMETRY_PINS = (
    "opentelemetry-sdk==1.45.3",
    "opentelemetry-exporter-otlp-proto-http==1.45.3",
    "opentelemetry-instrumentation-celery==0.66b3",
)

SCHEDULE = {
    "flaky": {"task": "flaky"},
    "waits": {"task": "locked", "catch_up": "all"},
    "shell": {"shell": "echo $CROND_JOB"},
    "expires": {"task": "work", "options": {"expires": 0.001}},
}


@pytest.mark.parametrize(
    ("set_up", "pins"),
    [
        pytest.param(start_sentry, ["sentry-sdk==2.54.0"], id="sentry-2.54"),
        pytest.param(start_sentry, [], id="sentry", marks=pytest.mark.heavy),
        pytest.param(start_datadog, ["ddtrace==4.16.1"], id="ddtrace", marks=pytest.mark.slow),
        pytest.param(
            start_opentelemetry, OPENTELEMETRY_PINS, id="opentelemetry", marks=pytest.mark.slow
        ),
    ],
)
def test_a_run_starts_once_through_retries_and_requeues_and_is_traced(fleet, set_up, pins):
    if pins:
        fleet.env["PYTHONPATH"] += f"{os.pathsep}{from_pip(*pins)}"
    with closing(Collector()) as collector:
        fleet.env["COLLECTOR"] = collector.address
        setups = apps.add_tasks_that_retry_and_wait, apps.make_each_job_hourly_and_due
        fleet.configure(SCHEDULE, *setups, in_processes=[set_up])
        holder = fleet.script(work_under_lock, how="until", amount="go")
        fleet.wait_for_note("start", pid=holder.pid)
        fleet.beat()
        wait_for(lambda: len(fleet.queued()) == len(SCHEDULE))
        for message in fleet.queued():
            deliver_again(fleet, message)
        # A task that is not scheduled keeps its own headers, and its count, through requeues.
        fleet.script(
            scripts.send_task, name="locked", kwargs={"plain": True}, headers={"tenant": 7}
        )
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
