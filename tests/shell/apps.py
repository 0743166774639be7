"""Set-ups for the apps of the shell tests, and functions for their call jobs."""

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
