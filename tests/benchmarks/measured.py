"""The app of a measured beat. It imports nothing of celery_crond, as the peers run it too."""

import json
import os
from pathlib import Path

from celery import Celery, signals
from celery.schedules import crontab

plan = json.loads(os.environ["PLAN"])
app = Celery("shop")
app.conf.update(plan["conf"], crond_namespace="shop")


@app.task(name="report")
def report(tenant):
    pass


def make_schedule(value):
    return crontab(**value) if isinstance(value, dict) else value


def trace(headers, **_):
    headers["traceparent"] = headers["id"]


app.conf.beat_schedule = {
    f"report-{n}": {"task": "report", "args": (n,), "schedule": make_schedule(plan["schedule"])}
    for n in range(plan["jobs"])
}
signals.beat_init.connect(lambda **_: Path(f"ready-{os.getpid()}").touch(), weak=False)
if plan["tracer"] == "receiver":
    signals.before_task_publish.connect(trace)
if plan["tracer"] == "sentry":
    import sentry_sdk

    sentry_sdk.init()  # With no address it patches Celery as usual, and reports to no one.
