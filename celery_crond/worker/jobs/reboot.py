"""Runs `@reboot` jobs once per boot on this host, beside the worker's pool."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from celery_crond.errors import StoreError
from celery_crond.locks.app_context import AppContext
from celery_crond.locks.host import boot_id
from celery_crond.runs.rules import RunRules
from celery_crond.runs.states import Cause
from celery_crond.runs.ticket import Ticket, key_suffix
from celery_crond.schedule.actions import Command
from celery_crond.schedule.job import Job
from celery_crond.store.runs import Arrival, Delivery, GateDecision, claim_boot
from celery_crond.store.waiting import wait_for_store
from celery_crond.util.tokens import new_token
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.jobs.perform import execute_command
from celery_crond.worker.stopping.stoppable import Stoppable

RUN_THREAD = "reboot-run"
# In seconds.
_RENEWAL_INTERVAL = 2.0


@contextmanager
def _until_shutdown() -> Iterator[None]:
    """A wait for the store ends with an error when the worker stops."""
    with suppress(StoreError):
        yield


def start_reboot_jobs(app: Any, jobs: Sequence[Job]) -> None:
    threading.Thread(target=_claim, args=(app, jobs), name="reboot", daemon=True).start()


@_until_shutdown()
def _claim(app: Any, jobs: Sequence[Job]) -> None:
    store, token, by_name = AppContext.of(app).store, new_token(), {j.name: j for j in jobs}
    now, won = wait_for_store(lambda: claim_boot(store, boot_id(), token, list(by_name)))
    suffix = key_suffix(Cause.REBOOT, boot_id())
    for name in won:
        job = by_name[name]
        rules = RunRules(is_pinged=job.rules.is_pinged)
        ticket = Ticket(store.namespace, name, now, job.zone, suffix=suffix, rules=rules)
        threading.Thread(target=_run, args=(app, job, ticket), name=RUN_THREAD, daemon=True).start()
    # If the store's record of this boot expired or was lost, the next worker would run them again.
    while True:
        time.sleep(_RENEWAL_INTERVAL)
        with suppress(StoreError):
            claim_boot(store, boot_id(), token, list(by_name))


@_until_shutdown()
def _run(app: Any, job: Job, ticket: Ticket) -> None:
    # No lock: the job's lock is the fleet's, and each host is to run it.
    assert isinstance(job.action, Command)
    store, abandoned_tokens = AppContext.of(app).store, list[str]()

    def ask() -> RunAttempt:
        arrival = Arrival(stays_in_broker=True, abandoned_tokens=abandoned_tokens.copy())
        delivery = Delivery.of(ticket, acks_late=False)
        attempt = RunAttempt(store, ticket, ticket.id, delivery, arrival)
        store.connection.ping()
        abandoned_tokens.append(delivery.token)  # In case this call gets no answer.
        attempt.admit()
        return attempt

    while (attempt := wait_for_store(ask)).admission.decision is GateDecision.REQUEUE:
        time.sleep(1)
    if attempt.admission.decision is not GateDecision.ADMIT:
        return
    try:
        with Stoppable(attempt.delivery.token):
            execute_command(app, job.action, ticket, ticket.id)
    except Exception as error:
        attempt.finish(error)
    else:
        attempt.finish()
