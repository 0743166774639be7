"""Asks the store about a message. If it can't answer yet, the message goes back to the broker.

So a run that waits for the store takes up no place in the pool.
"""

import logging
import random
import time
from collections.abc import Callable
from typing import Any

from celery_crond.errors import BrokerError, StoreError, StoreFormatError
from celery_crond.store.runs import GateDecision
from celery_crond.store.waiting import breaker
from celery_crond.util.logs import Outage, log
from celery_crond.util.pool_process import is_worker_shutting_down
from celery_crond.util.times import SECOND
from celery_crond.worker.gate.attempt import RunAttempt
from celery_crond.worker.gate.requeue import send_copy

# The tokens of calls that got no answer. The store may have admitted the message under one.
_ABANDONED_HEADER = "crond_abandoned"
_MOST_ABANDONED = 20
# The seconds after which the message comes again. In an outage they grow with its length.
_SHORTEST_WAIT, _SHARE_OF_THE_OUTAGE = 1.0, 0.25


def ask_store(
    task: Any, message: Any, make_attempt: Callable[[list[str]], RunAttempt]
) -> RunAttempt | None:
    """An attempt that the store has decided on, or None if the message will come again."""
    abandoned = str((message.headers or {}).get(_ABANDONED_HEADER, "")).split()
    broker_outage = Outage("broker")
    while True:
        attempt = make_attempt(abandoned[-_MOST_ABANDONED:])
        if _ask_once(attempt, abandoned) is not GateDecision.REQUEUE:
            return attempt
        # A beat looks for a message that has been away for `crond_host_ttl`.
        wait = min(breaker.seconds_down * _SHARE_OF_THE_OUTAGE, attempt.store.host_ttl / SECOND / 3)
        wait = max(wait, _SHORTEST_WAIT) * random.uniform(0.8, 1.2)
        headers = {**message.headers, _ABANDONED_HEADER: " ".join(abandoned[-_MOST_ABANDONED:])}
        try:
            send_copy(task, message, countdown=wait, headers=headers)
        except BrokerError as error:
            if not is_worker_shutting_down():
                time.sleep(broker_outage.failed(error))
                continue
            template = "Let go of {job} for {slot}, as the store and the broker are both down"
            log(logging.WARNING, "run_let_go", template, **attempt.ticket.log_fields())
        return None


def _ask_once(attempt: RunAttempt, abandoned: list[str]) -> GateDecision:
    try:
        breaker.check(attempt.store)
    except StoreError:
        return GateDecision.REQUEUE
    try:
        return breaker.call(attempt.admit)
    except StoreFormatError as error:  # It is for a worker that has been upgraded.
        fields = attempt.ticket.log_fields()
        log(logging.ERROR, "store_too_new", "{error}", **fields, error=str(error))
    except StoreError:
        abandoned.append(attempt.delivery.token)
    return GateDecision.REQUEUE
