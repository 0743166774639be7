"""What the decorators share: wrapping a task's function, and knowing when it runs as that task."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from celery import Task
from celery.local import Proxy

from celery_crond.adapters.apps import resolve_current_app
from celery_crond.errors import ConfigError
from celery_crond.schedule.actions import refuse_lazy_function
from celery_crond.worker.marks import mark_as_wrapper, wrappers_of


def check_decorated(function: Any, decorator: str) -> None:
    if issubclass(type(function), Proxy | Task):
        raise ConfigError(f"{decorator} goes under @app.task, not above it: a worker would skip it")
    if isinstance(function, type) or not callable(function):
        raise ConfigError(f"{decorator} goes on a function; for a task class, on its run method")
    refuse_lazy_function(function, f"{decorator} on {function.__name__}")


def wrap(wrapper: Any, function: Callable[..., Any]) -> None:
    functools.update_wrapper(wrapper, function)
    wrapper.__signature__ = inspect.signature(function)
    mark_as_wrapper(wrapper)


def find_task(wrapper: Any) -> tuple[Any, bool]:
    """The task whose function this is, if any, and whether that task is the one now running."""
    app = resolve_current_app()
    if (task := app.current_task) is not None and wrapper in wrappers_of(task.run):
        return task, True
    tasks = app.tasks.values() if app.finalized or app.autofinalize else ()
    return next((t for t in tasks if wrapper in wrappers_of(t.run)), None), False
