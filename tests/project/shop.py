"""The app of a clean install, which can import nothing of the tests'."""

import os

from celery import Celery

from celery_crond import current_lock, current_run, locked

app = Celery("shop", broker=os.environ["BROKER"])
app.conf.beat_schedule = {
    "plain": {"task": "plain", "schedule": 0.5},
    "locked": {"task": "locked", "schedule": "* * * * * *"},
    "shell": {"shell": "echo fine", "schedule": 0.5},
}


@app.task(name="plain")
def plain():
    assert current_run().job_name == "plain"


@app.task(name="locked")
@locked()
def exclusive():
    assert current_lock().fence
