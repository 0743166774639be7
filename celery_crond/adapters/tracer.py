"""Wraps the tracer of every task.

A tracer is the function that runs one message of a task: it sends the task's signals, calls its
body and stores its result. Each pool calls it through `Task.__trace__`. No public hook stands
outside it, and only from outside can a duplicate be dropped with no signal and no stored state,
whatever base class the task has.

A tracer keeps the body that its task had when it was built. So to stand around a body as well,
where Celery still records what is raised, the tracer has to be built again.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from celery import Task
from celery.app import trace

# Takes a task id, args, kwargs and the request as a dict.
Tracer = Callable[[str, Any, Any, Any], Any]
# Takes a task, and a function that runs its body.
Around = Callable[[Any, Callable[[], Any]], Any]
_WRAPPED_TRACER = "_crond_tracer"
_WRAPPED_BODY = "_crond_body"
_wrapping = threading.Lock()


class _TracerProperty(property):
    pass


def wrap_all_tracers(wrap: Callable[[Any, Tracer], Tracer]) -> None:
    """From now on, each task of each app runs through `wrap(task, tracer)`."""

    def set_tracer(task: Any, tracer: Tracer | None) -> None:
        vars(task)[_WRAPPED_TRACER] = None if tracer is None else wrap(task, tracer)

    def get_tracer(task: Any) -> Any:
        if _WRAPPED_TRACER not in vars(task):
            # A worker that started before this call has stored its tracers here.
            set_tracer(task, vars(task).get("__trace__"))
        return vars(task)[_WRAPPED_TRACER]

    Task.__trace__ = _TracerProperty(get_tracer, set_tracer)


def has_wrapped_tracer(task: Any) -> bool:
    """False if the task's class, or another library, has replaced `__trace__`."""
    return isinstance(getattr(type(task), "__trace__", None), _TracerProperty)


def has_wrapped_body(task: Any) -> bool:
    return _WRAPPED_BODY in vars(task)


def wrap_body(task: Any, around: Around, hostname: str) -> Tracer:
    """Returns the task's tracer, which from now on calls `around(task, body)`."""
    with _wrapping:
        if not has_wrapped_body(task):
            _replace_body(task, around)
            vars(task)[_WRAPPED_BODY] = True
            app = task.app
            task.__trace__ = trace.build_tracer(task.name, task, app.loader, hostname, app=app)
    tracer: Tracer = task.__trace__
    return tracer


def _replace_body(task: Any, around: Around) -> None:
    # The tracer calls the one or the other.
    owner, name = (
        (type(task), "__call__") if trace.task_has_custom(task, "__call__") else (task, "run")
    )
    body = getattr(owner, name)

    @wraps(body)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return around(task, lambda: body(*args, **kwargs))

    vars(wrapped).pop("__signature__", None)  # That of a bound task's function includes `self`.
    setattr(owner, name, wrapped)
