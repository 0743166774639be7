"""Runs `@reboot` jobs once per boot on this host, beside the worker's pool."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from celery_crond.locks.app_context import AppContext
from celery_crond.locks.host import boot_id
from celery_crond.runs.states import Cause
from celery_crond.runs.ticket import Ticket, key_suffix
from celery_crond.schedule.actions import Command
from celery_crond.schedule.job import Job
from celery_crond.store.runs import GateDecision, claim_boot
from celery_crond.store.waiting import wait_for_store
from celery_crond.util.times import DAY, SECOND
from celery_crond.util.tokens import new_token
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.jobs.perform import execute_command

RUN_THREAD = "reboot-run"


def start_reboot_jobs(app: Any, jobs: Sequence[Job]) -> None:
    threading.Thread(target=_claim, args=(app, jobs), name="reboot", daemon=True).start()


def _claim(app: Any, jobs: Sequence[Job]) -> None:
    store, token, by_name = AppContext.of(app).store, new_token(), {j.name: j for j in jobs}
    now, won = wait_for_store(lambda: claim_boot(store, boot_id(), token, list(by_name)))
    suffix = key_suffix(Cause.REBOOT, boot_id())
    for name in won:
        job = by_name[name]
        ticket = Ticket(store.namespace, name, now, job.zone, suffix=suffix)
        threading.Thread(target=_run, args=(app, job, ticket), name=RUN_THREAD, daemon=True).start()
    while True:  # Keeps the store's record of this boot from expiring.
        time.sleep(DAY / SECOND)
        wait_for_store(lambda: claim_boot(store, boot_id(), token, ()))


def _run(app: Any, job: Job, ticket: Ticket) -> None:
    # No lock: the job's lock is the fleet's, and each host is to run it.
    assert isinstance(job.action, Command)
    attempt = RunAttempt(AppContext.of(app).store, ticket, ticket.id)
    if attempt.admit() is not GateDecision.ADMIT:
        return
    try:
        execute_command(app, job.action, ticket, ticket.id)
    except Exception as error:
        attempt.finish(error)
    else:
        attempt.finish()
