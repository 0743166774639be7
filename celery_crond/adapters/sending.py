"""The inside of Celery's send, which `beat/fast_send.py` watches once and then repeats.

`apply_async` works out a route and options, builds a message, and hands it to the sender,
`app.amqp.send_task_message`. That sends the publish signals and calls the producer.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from typing import Any, NamedTuple

import celery.app.amqp
import celery.app.base
import celery.app.task
import kombu.messaging
from celery.app.routes import MapRoute, Router
from celery.result import denied_join_result
from celery.utils.saferepr import saferepr


class SenderCall(NamedTuple):
    # As the sender got it, before any listener could change it.
    message: Any
    options: dict[str, Any]


def is_stock(function: Any, module: Any) -> bool:
    """Whether this is the library's own function, neither overridden nor patched for tracing."""
    code = getattr(function, "__code__", None)
    is_wrapper = hasattr(function, "__wrapped__")
    return not is_wrapper and code is not None and code.co_filename == module.__file__


def has_router_function(app: Any) -> bool:
    """Whether a message's route can depend on its arguments."""
    return any(type(route) is not MapRoute for route in app.amqp.router.routes)


def sends_as_stock(app: Any) -> bool:
    """Whether two messages of a task differ only in their ids, arguments and headers."""
    conf = app.conf
    return (
        not (conf.task_always_eager or conf.task_send_sent_event or conf.task_protocol != 2)
        and app.current_worker_task is None
        and type(app.amqp) is celery.app.amqp.AMQP
        and type(app.amqp.router) is Router
        and not has_router_function(app)
        and is_stock(app.amqp.create_task_message, celery.app.amqp)
        and is_stock(app.amqp.send_task_message, celery.app.amqp)
        and is_stock(app.send_task, celery.app.base)
        and is_stock(celery.app.task.Task.apply_async, celery.app.task)
        and is_stock(kombu.messaging.Producer.publish, kombu.messaging)
    )


@contextmanager
def watch_sender(app: Any, producer: Any) -> Iterator[list[SenderCall]]:
    """Collects what is sent with this producer. Other threads send through the same app."""
    sender, calls = app.amqp.send_task_message, []

    def watched(used_producer: Any, name: str, message: Any, **options: Any) -> Any:
        if used_producer is producer:
            calls.append(SenderCall(_copy(message), options))
        return sender(used_producer, name, message, **options)

    app.amqp.send_task_message = watched
    try:
        yield calls
    finally:
        app.amqp.send_task_message = sender


def repeat_sender_call(
    app: Any,
    producer: Any,
    task_name: str,
    call: SenderCall,
    arguments: tuple[Any, Any],
    own_headers: dict[str, str],
) -> None:
    """Sends a message like that of `call`, with other arguments and some other headers."""
    message = _copy(call.message)
    message = message._replace(body=(*arguments, links_of(message)))
    message.properties["correlation_id"] = own_headers["id"]
    options = call.options | {"headers": call.options["headers"] | own_headers}
    app.amqp.send_task_message(producer, task_name, message, **options)


def links_of(message: Any) -> dict[str, Any]:
    """The last of the body's three parts: its callbacks, errbacks, chain and chord."""
    links: dict[str, Any] = message.body[2]
    return links


def repr_limits(app: Any) -> tuple[int, int]:
    """The greatest lengths of the headers `argsrepr` and `kwargsrepr`."""
    return app.amqp.argsrepr_maxsize, app.amqp.kwargsrepr_maxsize


def make_repr_function(app: Any) -> Callable[[object, int], str]:
    """A function that writes arguments into those headers, within a limit, as Celery does."""
    has_depth = "task_repr_maxlevels" in app.conf
    options = {"maxlevels": app.conf.task_repr_maxlevels} if has_depth else {}
    return lambda arguments, limit: str(saferepr(arguments, limit, **options))


def without_result_subscriptions() -> AbstractContextManager[None]:
    """Keeps a send from subscribing to its result on Redis. The switch is process-wide."""
    switch: AbstractContextManager[None] = denied_join_result()
    return switch


def _copy(message: Any) -> Any:
    """A copy that a listener may change."""
    headers, properties, (args, kwargs, links), event = message
    headers = headers | {name: headers[name].copy() for name in ("timelimit", "stamps")}
    links = deepcopy(links) if any(links.values()) else links.copy()
    return type(message)(headers, properties.copy(), (args, kwargs, links), event)
