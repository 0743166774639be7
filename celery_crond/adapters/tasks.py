"""What Celery keeps on a task, by which a job's message is checked before it is sent."""

from collections.abc import Mapping, Sequence
from typing import Any


def checks_its_arguments(task: Any) -> bool:
    return bool(task.typing) and hasattr(task, "__header__")


def check_arguments(task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Raises the TypeError that `apply_async` would raise, and sends nothing."""
    if checks_its_arguments(task):
        task.__header__(*args, **kwargs)


def function_of(task: Any) -> Any:
    """The function as it was written. `autoretry_for` replaces `run` with a wrapper."""
    return getattr(task, "_orig_run", task.run)


def has_own_send(task: Any) -> bool:
    """Whether anything but Celery's own code shapes this task's messages."""
    takes_models = getattr(task, "_dump_pydantic_arguments", None) is not None
    return takes_models or overrides(task, "apply_async") or overrides(task, "shadow_name")


def overrides(task: Any, attribute: str) -> bool:
    """Whether the task, or a base class of the user's, has its own."""
    return task is not None and any(
        attribute in vars(owner) and getattr(owner, "__module__", "") != "celery.app.task"
        for owner in (task, *type(task).__mro__)
    )
