"""`celery_crond.testing`, on apps whose Redis does not exist."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from celery_crond import (
    CommandExited,
    LockBusy,
    StoreError,
    TimedOut,
    UnknownJob,
    current_lock,
    current_run,
    hold_lock,
    locked,
)
from celery_crond.testing import run_job, scheduled_run
from tests.schedule.loading import new_app


def tenants():
    return {"tenant": {"task": "bill", "schedule": 60, "args": [7]}}


def slot_and_lock(run):
    return run.scheduled_at.isoformat(), current_lock().name


@pytest.fixture
def app(tmp_path):
    schedule = {
        "task": {"task": "bill", "args": [1], "timezone": "Asia/Tokyo", "lock": True},
        "failing": {"task": "bill", "args": [None]},
        "call": {"call": slot_and_lock},
        "slow": {"call": lambda: time.sleep(30), "timeout": 0.05},
        "shell": {"shell": "echo $CROND_JOB $CROND_SCHEDULED_AT"},
        "bad shell": {"shell": "exit 3"},
        "foreign": {"task": "elsewhere"},
    }
    entries = {name: {"schedule": "@daily", **entry} for name, entry in schedule.items()}
    app = new_app(
        beat_schedule=entries,
        crond_sources=[tenants],
        broker_url=f"redis+socket://{tmp_path}/nothing",
    )

    @app.task(name="bill", bind=True, shared=False)
    @locked(on_busy="replace")
    def bill(self, account):
        run = current_run()
        return account + 1, run.scheduled_at.isoformat(), self.request.id == run.id

    return app


def test_run_job_runs_each_kind_of_job_as_a_worker_would(app):
    assert run_job(app, "task", at="2027-03-01 05:00") == (2, "2027-03-01T05:00:00+09:00", True)
    assert run_job(app, "tenant")[0] == 8
    at = datetime(2027, 3, 1, tzinfo=UTC)
    assert run_job(app, "call", at) == ("2027-03-01T00:00:00+00:00", "call")
    assert run_job(app, "shell", at)["output"] == "shell 2027-03-01T00:00:00+00:00\n"
    assert current_run() is None


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("failing", TypeError),
        ("slow", TimedOut),
        ("bad shell", CommandExited),
        ("foreign", UnknownJob),
        ("tusk", UnknownJob),
    ],
)
def test_run_job_raises_what_the_job_does(app, name, error):
    with pytest.raises(error):
        run_job(app, name)


def test_in_a_scheduled_run_locks_are_in_memory_for_every_thread_and_afterwards_not(app):
    def take():
        with hold_lock("task", app=app) as lock:
            return lock.fence

    with scheduled_run("invoices", at="2027-03-01", timezone="Europe/Berlin", late=True) as run:
        assert run == current_run() and (run.job_name, run.late) == ("invoices", True)
        assert app.tasks["bill"](1)[1] == "2027-03-01T00:00:00+01:00"
        assert take() < take()
        with hold_lock("task", app=app), ThreadPoolExecutor() as pool:
            assert run_job(app, "task")["skipped"] == "lock_busy"
            assert isinstance(pool.submit(take).exception(), LockBusy)
    with pytest.raises(StoreError):
        take()
