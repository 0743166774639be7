"""Sends like messages without working out their route and options again.

The first message of a kind goes through `apply_async`. What that asked of Celery's sender is then
repeated with each further run's own id, arguments and headers. If no one listens to the sender's
signals, what the sender asked of the producer is repeated instead. A pattern lasts for one batch.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, NamedTuple

import celery.app.amqp
import celery.app.base
import celery.app.task
import kombu.messaging
from celery import signals
from celery.app.routes import MapRoute, Router
from celery.utils.saferepr import saferepr
from kombu.serialization import dumps

from celery_crond.beat.message import OutgoingRun
from celery_crond.broker.connection import CheckedProducer
from celery_crond.sources.message_check import has_own_send

# With one of these, a part that a pattern fills in is the user's to decide.
_PER_RUN = frozenset(
    ("task_id", "id", "root_id", "correlation_id", "argsrepr", "kwargsrepr", "router", "connection")
)
_JSON = "application/json"
_MOST_PER_SHAPE = 8
_SCALARS = frozenset((int, float, str, bool, type(None)))

Shape = tuple[Any, ...]


class Pattern(NamedTuple):
    job_options: Mapping[str, Any]
    times: dict[str, int]
    # As the sender got them, before any listener could change them.
    message: Any
    sender_options: dict[str, Any]
    producer_options: dict[str, Any] | None
    # The end of the body, if the serializer writes what `json.dumps` does.
    json_tail: str | None


def is_stock(function: Any, module: Any) -> bool:
    """Whether this is the library's own function, neither overridden nor patched by a tracer."""
    code = getattr(function, "__code__", None)
    is_wrapper = hasattr(function, "__wrapped__")
    return not is_wrapper and code is not None and code.co_filename == module.__file__


class Patterns:
    def __init__(self, app: Any, *, enabled: bool) -> None:
        self._app = app
        self._enabled = enabled and _sends_as_stock(app)
        self._known: dict[Shape, list[Pattern]] = {}
        if self._enabled:
            listened = (signals.before_task_publish, signals.after_task_publish, signals.task_sent)
            self._has_listeners = any(signal.receivers for signal in listened)
            self._limits = app.amqp.argsrepr_maxsize, app.amqp.kwargsrepr_maxsize
            has_depth = "task_repr_maxlevels" in app.conf
            self._depth = {"maxlevels": app.conf.task_repr_maxlevels} if has_depth else {}

    @contextmanager
    def learning(
        self, send: OutgoingRun, shape: Shape, times: dict[str, int], producer: CheckedProducer
    ) -> Iterator[None]:
        """Watches the send that is made inside it."""
        if not self._can_learn(send, shape):
            yield
            return
        amqp, sender, calls = self._app.amqp, self._app.amqp.send_task_message, []

        def watched(used: Any, name: str, message: Any, **options: Any) -> Any:
            if used is producer:  # Other threads send through the same app.
                calls.append((_fresh_copy(message), options))
            return sender(used, name, message, **options)

        amqp.send_task_message = watched
        try:
            yield
        finally:
            amqp.send_task_message = sender
        if len(calls) == 1:
            published = None if self._has_listeners else {**producer.last_options, "declare": None}
            tail = published and _find_json_tail(calls[0][0].body[2], published["serializer"])
            pattern = Pattern(send.job.options, times, *calls[0], published, tail or None)
            self._known.setdefault(shape, []).append(pattern)

    def forget(self) -> None:
        self._known.clear()

    def find(self, send: OutgoingRun, shape: Shape) -> Pattern | None:
        for pattern in self._known.get(shape, ()):
            if pattern.job_options is send.job.options or pattern.job_options == send.job.options:
                return pattern
        return None

    def repeat(
        self,
        pattern: Pattern,
        send: OutgoingRun,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        producer: CheckedProducer,
    ) -> None:
        own, task_id = send.ticket.to_headers(), send.ticket.id
        own["id"] = own["root_id"] = task_id
        are_scalars = _SCALARS.issuperset(map(type, (*args, *kwargs.values())))
        if args:
            own["argsrepr"] = self._show(args, are_scalars, self._limits[0])
        if kwargs:
            own["kwargsrepr"] = self._show(kwargs, are_scalars, self._limits[1])
        if (options := pattern.producer_options) is not None:
            options = options | {"headers": options["headers"] | own, "correlation_id": task_id}
            if not (are_scalars and pattern.json_tail):
                return producer.repeat((args or (), kwargs, pattern.message.body[2]), options)
            body = f"[{json.dumps(args)}, {json.dumps(kwargs) if kwargs else '{}'}, "
            options["content_type"] = _JSON
            return producer.repeat(body + pattern.json_tail, options)
        message, options = _fresh_copy(pattern.message), pattern.sender_options
        message = message._replace(body=(args or (), kwargs, message.body[2]))
        message.properties["correlation_id"] = task_id
        options = options | {"headers": options["headers"] | own}
        self._app.amqp.send_task_message(producer, send.job.task, message, **options)
        return None

    def _can_learn(self, send: OutgoingRun, shape: Shape) -> bool:
        job = send.job
        return (
            self._enabled
            and len(self._known.get(shape, ())) < _MOST_PER_SHAPE
            and (job.action is None or job.added_entry is None)
            and _PER_RUN.isdisjoint((*job.options, *(job.options.get("headers") or ())))
            and not has_own_send(self._app.tasks.get(job.task))
        )

    def _show(self, arguments: object, are_scalars: bool, limit: int) -> str:
        # `saferepr` takes a tenth of a send, and differs from `repr` only outside these bounds.
        if are_scalars:
            text = repr(arguments)
            if len(text) < limit and "\\" not in text and '"' not in text:
                return text
        return str(saferepr(arguments, limit, **self._depth))


def _find_json_tail(links: Any, serializer: str | None) -> str | None:
    """kombu builds an encoder for each body, which takes another tenth of a send."""
    sample = ([1, 0.5, "é"], {"a": None}, links)
    if any(links.values()) or dumps(sample, serializer) != (_JSON, "utf-8", json.dumps(sample)):
        return None
    return f"{json.dumps(links)}]"


def _fresh_copy(message: Any) -> Any:
    """A copy that a listener may change."""
    headers, properties, (args, kwargs, links), event = message
    headers = headers | {name: headers[name].copy() for name in ("timelimit", "stamps")}
    links = deepcopy(links) if any(links.values()) else links.copy()
    return type(message)(headers, properties.copy(), (args, kwargs, links), event)


def _sends_as_stock(app: Any) -> bool:
    conf = app.conf
    return (
        not (conf.task_always_eager or conf.task_send_sent_event or conf.task_protocol != 2)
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
