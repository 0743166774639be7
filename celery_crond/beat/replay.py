"""Sends like messages without working out their route and options again.

The first message of a kind goes through `apply_async`. Its call to the producer is then repeated
with each further run's own id, arguments and headers. A pattern lasts for one batch.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import celery.app.amqp
import celery.app.base
import celery.app.task
import kombu.messaging
from celery import signals
from celery.app.routes import MapRoute, Router
from celery.utils.saferepr import saferepr

from ..broker import CheckedProducer
from ..catalog import has_own_send
from .message import Send

# With one of these, a part that a pattern fills in is the user's to decide.
_PER_RUN = frozenset(
    ("task_id", "id", "root_id", "correlation_id", "argsrepr", "kwargsrepr", "router", "connection")
)
_MOST_PER_SHAPE = 8


class Pattern(NamedTuple):
    options: Mapping[str, Any]
    embed: Any
    call: dict[str, Any]
    times: dict[str, int]


def is_stock(function: Any, module: Any) -> bool:
    """Whether this is the library's own function, neither overridden nor patched by a tracer."""
    code = getattr(function, "__code__", None)
    is_wrapper = hasattr(function, "__wrapped__")
    return not is_wrapper and code is not None and code.co_filename == module.__file__


class Patterns:
    def __init__(self, app: Any, *, enabled: bool) -> None:
        self._app = app
        self._enabled = enabled and _nothing_sees_messages(app)
        self._known: dict[tuple[Any, ...], list[Pattern]] = {}
        amqp, levels = app.amqp, app.conf.get("task_repr_maxlevels")
        self._limits = amqp.argsrepr_maxsize, amqp.kwargsrepr_maxsize
        self._depth = {} if "task_repr_maxlevels" not in app.conf else {"maxlevels": levels}

    def learn(
        self,
        send: Send,
        shape: tuple[Any, ...],
        call: tuple[Any, dict[str, Any]],
        times: dict[str, int],
    ) -> None:
        job = send.job
        if not self._enabled or has_own_send(self._app.tasks.get(job.task)):
            return
        if _PER_RUN.intersection((*job.options, *(job.options.get("headers") or ()))):
            return
        patterns = self._known.setdefault(shape, [])
        if len(patterns) < _MOST_PER_SHAPE and (job.action is None or job.added_entry is None):
            body, options = call
            patterns.append(Pattern(job.options, body[2], {**options, "declare": None}, times))

    def find(self, send: Send, shape: tuple[Any, ...]) -> Pattern | None:
        for pattern in self._known.get(shape, ()):
            if pattern.options is send.job.options or pattern.options == send.job.options:
                return pattern
        return None

    def repeat(
        self,
        pattern: Pattern,
        send: Send,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        producer: CheckedProducer,
    ) -> None:
        call, args = pattern.call.copy(), args or ()
        headers = call["headers"] = call["headers"] | send.ticket.to_headers()
        headers["id"] = headers["root_id"] = call["correlation_id"] = send.ticket.id
        if args:
            headers["argsrepr"] = saferepr(args, self._limits[0], **self._depth)
        if kwargs:
            headers["kwargsrepr"] = saferepr(kwargs, self._limits[1], **self._depth)
        producer.repeat((args, kwargs, pattern.embed), call)


def _nothing_sees_messages(app: Any) -> bool:
    conf = app.conf
    listened = (signals.before_task_publish, signals.after_task_publish, signals.task_sent)
    return (
        not any(signal.receivers for signal in listened)
        and not (conf.task_always_eager or conf.task_send_sent_event or conf.task_protocol != 2)
        and app.current_worker_task is None
        and type(app.amqp) is celery.app.amqp.AMQP
        and type(app.amqp.router) is Router
        and all(type(route) is MapRoute for route in app.amqp.router.routes)
        and is_stock(app.amqp.create_task_message, celery.app.amqp)
        and is_stock(app.amqp.send_task_message, celery.app.amqp)
        and is_stock(app.send_task, celery.app.base)
        and is_stock(celery.app.task.Task.apply_async, celery.app.task)
        and is_stock(kombu.messaging.Producer.publish, kombu.messaging)
    )
