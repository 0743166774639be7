"""Wraps the tracer of every task.

A tracer is the function that runs one message of a task: it sends the task's signals, calls its
body and stores its result. Each pool calls it through `Task.__trace__`. No public hook stands
outside it, and only from outside can a duplicate be dropped with no signal and no stored state,
whatever base class the task has.
"""

from collections.abc import Callable
from typing import Any

from celery import Task

# Takes a task id, args, kwargs and the request as a dict.
Tracer = Callable[[str, Any, Any, Any], Any]
_WRAPPED_TRACER = "_crond_tracer"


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
