"""The app of a fault run. Each process learns its part from its environment."""

import logging
import os
import time
from datetime import date
from pathlib import Path

from celery import signals

from celery_crond import current_run, locked
from celery_crond.runs.current import active_ticket
from celery_crond.runs.ticket import Ticket
from celery_crond.worker.gate import admission
from tests.support.hosts import take_host_name
from tests.support.tasks import STEADY_CONSUMER, log_events, make_app, note, work
from tests.support.wrong_clock import shift_clock

from . import source
from .jobs import ALARM_CHANNEL, GENERAL_CHANNEL, HISTORY, HOST_TTL, LEASE, entries_of, jobs_of

env = os.environ
jobs = jobs_of(int(env["VERSION"]), int(env["COPIES"]), date.fromisoformat(env["TODAY"]))
# The path tells the checker which beat has delivered a message.
channels = {
    name: f"json://{env['WEBHOOK']}/{name}/{env['MEMBER']}"
    for name in (ALARM_CHANNEL, GENERAL_CHANNEL)
}
app = make_app("chaos", env["BROKER"])
app.conf.update(
    beat_schedule=entries_of(jobs, "config"),
    broker_transport_options={"visibility_timeout": 10},
    worker_consumer=STEADY_CONSUMER,
    crond_redis_url=env["STORE"],
    crond_namespace="chaos",
    crond_history_limit=HISTORY,
    crond_host_ttl=HOST_TTL,
    crond_signing_key=env["SIGNING_KEY"],
    crond_crontabs=[env["CRONTAB"]],
    crond_sources=[source.read_entries],
    crond_source_interval=source.INTERVAL,
    crond_notify=channels,
)
log_events(env["FLEET"])
logging.getLogger("celery_crond").setLevel(logging.WARNING)
take_host_name()
shift_clock(float(env.get("SHIFT", 0)))
for ready in (signals.beat_init, signals.worker_ready):
    ready.connect(lambda **_: note("ready"), weak=False)


@app.task(name="plain")
def plain(job=None):
    # A stock beat's message names no slot, so the second in which it runs stands for one.
    note("start", **({} if current_run() else {"job": job, "slot": int(time.time())}))


@app.task(name="locked")
@locked(lease=LEASE)
def exclusive(lock):
    work("sleep", 0.04)


@app.task(name="flaky")
def flaky():
    """The first attempt of every third second's runs fails."""
    work("sleep", 0.04)
    run = current_run()
    tried = Path(env["FLEET"], "tmp", run.id)
    if run.scheduled_at.second % 3 == 0 and not tried.exists():
        tried.touch()
        raise OSError("not yet")
    note("done")


@app.task(name="local")
def local():
    work("sleep", 0.04, host=env["HOST"])


@app.task(name="overrunning")
def overrunning():
    """Every third second's run lasts until well after the next is due."""
    work("nap", 3 if current_run().scheduled_at.second % 3 == 0 else 0.04)


def without_gate(task, trace, task_id, args, kwargs, request):
    active_ticket.set(Ticket.from_headers(request))
    return trace(task_id, args, kwargs, request)


if env["MODE"] == "no-gate":
    admission.run_behind_gate = without_gate
    # Nothing would stop the runs of these, and they would fill the pools.
    del app.conf.beat_schedule["timed-out"], app.conf.beat_schedule["replaced"]
if env["MODE"] == "stock":
    app.conf.beat_schedule = {"edited": {"task": "plain", "args": ["edited"], "schedule": 1}}
