"""Runs `@reboot` jobs once per boot on this host, beside the worker's pool."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from ..locks.host import boot_id
from ..locks.site import Site
from ..run import Ticket
from ..schedule.actions import Command
from ..schedule.job import Job
from ..store.runs import claim_boot
from ..times import DAY, SECOND
from ..tokens import new_token
from .jobs import execute_command
from .passage import Passage
from .requeue import persist

RUN_THREAD = "reboot-run"


def start_reboot_jobs(app: Any, jobs: Sequence[Job]) -> None:
    threading.Thread(target=_claim, args=(app, jobs), name="reboot", daemon=True).start()


def _claim(app: Any, jobs: Sequence[Job]) -> None:
    store, token, by_name = Site.of(app).store, new_token(), {j.name: j for j in jobs}
    now, won = persist(lambda: claim_boot(store, boot_id(), token, list(by_name)))
    for name in won:
        job = by_name[name]
        ticket = Ticket(store.namespace, "", name, now, job.zone, manual=f"reboot-{boot_id()}")
        threading.Thread(target=_run, args=(app, job, ticket), name=RUN_THREAD, daemon=True).start()
    while True:
        time.sleep(DAY / SECOND)
        persist(lambda: claim_boot(store, boot_id(), token, ()))


def _run(app: Any, job: Job, ticket: Ticket) -> None:
    # No lock: the job's lock is the fleet's, and each host is to run it.
    assert isinstance(job.action, Command)
    passage = Passage(Site.of(app).store, ticket, ticket.id)
    if passage.admit() != "admitted":
        return
    try:
        execute_command(app, job.action, ticket, ticket.id)
    except Exception as error:
        passage.finish(error)
    else:
        passage.finish()
