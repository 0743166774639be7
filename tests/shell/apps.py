"""Set-ups for the apps of the shell tests, and functions for their call jobs."""

import os
import subprocess
import tempfile
import time

from celery_crond import FileLocker
from tests.support.tasks import note


class StuckLocker:
    def take(self, name, value):
        return True

    def release(self, name, value):
        raise OSError("can't release")


def use_stuck_locker(app):
    app.conf.crond_locker = StuckLocker()


def use_file_locker(app):
    app.conf.crond_locker = FileLocker("locks")


def with_run(run):
    note("called", got=run.job_name)


def with_default(days=30):
    note("called", got=days)


def give_a_job_a_function_object(app):
    app.conf.beat_schedule["object"]["call"] = lambda: note("called", got="nothing")


def give_up_on_unknown_jobs_soon(app):
    from celery_crond.worker.jobs import versions

    versions.UNKNOWN_JOB_PATIENCE = 0.5


def pretend_a_reboot(app):
    from celery_crond.locks import host

    host.boot_id = lambda: "rebooted"


def add_tasks_with_exit_codes(app):
    @app.task(name="collect_late")
    def collect_late():
        children = [
            subprocess.Popen(["sh", "-c", "exit 5"]),
            subprocess.Popen(["sh", "-c", "exit 6"], start_new_session=True),
        ]
        time.sleep(2)  # Time for several looks of the reaper.
        note("collected", codes=[child.wait() for child in children])

    @app.task(name="exit")
    def exit_process():
        os._exit(7)


def lose_shell_and_temporary_folders(app):
    """As in an image with nothing but Python, and a root that is read-only."""
    from celery_crond.worker.jobs import side_processes

    side_processes._SHELL = "/no/sh"
    os.environ["PATH"] = "/no/bin"
    tempfile.tempdir = "/no/tmp"
