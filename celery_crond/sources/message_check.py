"""Finds out, without sending it, whether a job's message can be sent and run by the app's task."""

import os
from typing import Any

from celery.beat import BeatLazyFunc
from kombu.exceptions import EncodeError, SerializerNotInstalled
from kombu.serialization import dumps

from celery_crond.adapters.tasks import check_arguments, function_of, has_own_send, overrides
from celery_crond.errors import ConfigError
from celery_crond.schedule.actions import Call, is_lazy_function, refuse_unfit_arguments
from celery_crond.schedule.job import Job
from celery_crond.schedule.options import check_options

PLAIN_TYPES = (str, int, float, bool, type(None))

# What `add_periodic_task` makes of a chain or a group. Neither runs when it is sent by name.
_FLOWS = {"celery.chain": "chain", "celery.group": "group"}
_CELERYS_POOLS = ("prefork", "processes", "solo", "threads", "gevent", "eventlet")


class MessageCheck:
    def __init__(self, app: Any) -> None:
        self._app = app
        # This finalizes the app, which may add periodic tasks to its schedule.
        self._registry = app.tasks
        self._is_amqp = "amqp" in str(app.conf.broker_write_url or "amqp").partition("://")[0]
        # A pool of the user's own may well await an async task.
        has_own_pool = app.conf.worker_pool not in _CELERYS_POOLS
        self._may_await = has_own_pool or "CELERY_CUSTOM_WORKER_POOL" in os.environ
        # Many jobs share a task. By its name: the task, and whether `apply_async` is its own.
        self._tasks: dict[str, tuple[Any, bool]] = {}

    def refuse_what_must_fail(self, job: Job) -> None:
        """Raises ConfigError for a job of which no run could succeed."""
        if isinstance(job.action, Call) and callable(job.action.target):
            refuse_unfit_arguments(job.action.target, job.action)
        task, has_own_apply = self._find_task(job.task)
        # An `apply_async` of the task's own may turn the entry into something that works.
        if not has_own_apply:
            self.check_send(job, task)

    def check_send(self, job: Job, task: Any) -> None:
        """Raises ConfigError for what Celery's own `apply_async` would fail on."""
        if job.options:
            check_options(job.options, is_amqp=self._is_amqp)
        if task:
            try:
                check_arguments(task, job.args, job.kwargs)
            except TypeError as error:
                raise ConfigError(f"the arguments don't fit the task: {error}") from None
        self._check_serializable(job, task)

    def _find_task(self, name: str) -> tuple[Any, bool]:
        if name not in self._tasks:
            task = self._registry.get(name)
            if name in _FLOWS:
                raise ConfigError(
                    f"a {_FLOWS[name]} can't be scheduled, as beat sends one task by its name; "
                    "schedule a task that starts it"
                )
            if task and not self._may_await and _runs_later(task):
                raise ConfigError(
                    f"the task {name!r} is async or a generator, which Celery would not run; "
                    "call it from a plain task"
                )
            self._tasks[name] = task, overrides(task, "apply_async")
        return self._tasks[name]

    def _check_serializable(self, job: Job, task: Any) -> None:
        values = [
            value
            for value in (*job.args, *job.kwargs.values())
            if type(value) not in PLAIN_TYPES and not isinstance(value, BeatLazyFunc)
        ]
        # Such a task may convert its arguments before they are serialised.
        if not values or has_own_send(task):
            return
        serializer = job.options.get("serializer") or getattr(task, "serializer", None)
        try:
            dumps(values, serializer or self._app.conf.task_serializer)
        except (EncodeError, SerializerNotInstalled) as error:
            raise ConfigError(f"the arguments can't be serialised: {error}") from None


def _runs_later(task: Any) -> bool:
    return is_lazy_function(function_of(task)) and not overrides(task, "__call__")
