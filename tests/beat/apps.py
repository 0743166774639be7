"""Set-ups for the apps of the beats' tests."""

import itertools
import os
import signal
import time
from datetime import UTC, datetime, timedelta

from celery import signals

from tests.support.tasks import note
from tests.support.wrong_clock import shift_clock


def set_trap(app, moment="before_task_publish"):
    """A beat that is started with TRAP=<signal> sends itself that signal at message TRAP_AT."""
    sent = itertools.count(1)

    def trap(**_):
        if next(sent) == int(os.environ.get("TRAP_AT", 0)):
            note("trapped")
            os.kill(os.getpid(), getattr(signal, os.environ["TRAP"]))
            if "stuck" in os.environ:
                time.sleep(300)

    getattr(signals, moment).connect(trap, weak=False)


def say_daily_last_ran_a_day_ago(app):
    app.conf.beat_schedule["daily"]["last_run_at"] = datetime.now(UTC) - timedelta(days=1)


def set_clock_wrong(app):
    shift_clock(float(os.environ.get("SHIFT", 0)))
