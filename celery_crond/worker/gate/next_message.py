"""Sends the next run in a job's line, so that the line moves at once and needs no beat.

The store keeps no messages. The worker that ends a run makes the next one's from its own.
"""

import copy
import logging
from contextlib import suppress
from typing import Any

from celery.app.task import Context

from celery_crond.broker.queues import name_lane
from celery_crond.errors import JobRefused, StoreError
from celery_crond.locks.app_context import AppContext
from celery_crond.runs import announce
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import SHELL_TASK
from celery_crond.store.line import ReleasedRun, confirm_release
from celery_crond.store.store import Store
from celery_crond.util.fingerprint import exact_digest
from celery_crond.util.logs import log
from celery_crond.util.signing import MESSAGE, sign_for_run, verify
from celery_crond.util.text import describe_error
from celery_crond.util.times import SECOND
from celery_crond.worker.gate.headers import package_headers
from celery_crond.worker.gate.requeue import send_copy

# The parts of a request that its task, or Celery, may change while it runs.
_CHANGEABLE = ("args", "kwargs", "callbacks", "errbacks", "chain", "headers")
# The pool's connection may have died while it was idle. If a copy comes of this, the gate drops it.
_ONE_RECONNECT = {"max_retries": 1, "interval_start": 0}


class MessageModel:
    """A run's message as it arrived."""

    def __init__(self, task: Any, message: Any, ticket: Ticket) -> None:
        self._task = task
        self._ticket = ticket
        self._signing_key = AppContext.of(task.app).settings.signing_key
        # An added shell job's command is signed for one run, so the next needs a new signature.
        self._signed_entry = None
        if task.name == SHELL_TASK and message.kwargs:
            envelope = message.kwargs.get("command")
            self._signed_entry = verify(self._signing_key, MESSAGE, envelope)["entry"]
        route = message.delivery_info or {}
        self._own_id = None if message.id == ticket.id else message.id
        self.shape = exact_digest(
            [
                (task.name, message.shadow, self._own_id, ticket.zone, ticket.jitter, ticket.rules),
                self._signed_entry or (message.args, message.kwargs),
                (message.callbacks, message.errbacks, message.chain, message.timelimit),
                name_lane(route.get("routing_key"), route.get("priority")),
            ]
        )
        self._message = message

    def copy_before_task_runs(self) -> None:
        """It is a step of its own, so that a run which is only parked does not pay for it."""
        kept = copy.deepcopy({name: getattr(self._message, name) for name in _CHANGEABLE})
        self._message = Context(vars(self._message), **kept)

    def send(self, released: ReleasedRun, store: Store) -> None:
        """If this fails, a beat sends the run."""
        model, message = self._ticket, self._message
        ticket = released.make_ticket(model.namespace, model.zone, model.jitter, model.rules)
        if self._signed_entry:
            key, now = self._signing_key, released.sent_at
            message.kwargs = {"command": sign_for_run(key, self._signed_entry, ticket.path, now)}
        own = package_headers(message)
        headers = {name: value for name, value in message.headers.items() if name not in own}
        task_id = self._own_id or ticket.id
        try:
            send_copy(
                self._task,
                message,
                task_id=task_id,
                root_id=task_id,
                parent_id=None,
                expires=released.expires and (released.expires - released.sent_at) / SECOND,
                headers=headers | ticket.to_headers(),
                retry=True,
                retry_policy=_ONE_RECONNECT,
            )
        except Exception as error:
            template = "{job} for {slot} is not sent yet: {error}"
            cause = describe_error(error)
            log(logging.WARNING, "run_send_deferred", template, **ticket.log_fields(), error=cause)
            return
        announce.sent(ticket)
        with suppress(StoreError):
            confirm_release(store, [released])


def make_model(task: Any, message: Any, ticket: Ticket) -> MessageModel | None:
    """None if its signature is bad, or if its arguments can't be compared with another's."""
    try:
        return MessageModel(task, message, ticket)
    except (JobRefused, TypeError, RecursionError):
        return None
