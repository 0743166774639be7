"""For `serve`, which handles signals itself: a worker that lets it, and the way to end that.

Celery installs its handlers late in a worker's start, and no signal follows that at once.
Those handlers end a worker by setting a flag that the consumer's loop looks at.
"""

from collections.abc import Callable
from typing import Any

from celery.worker import state


def make_worker(app: Any, install_handlers: Callable[[], None], **options: Any) -> Any:
    class Worker(app.Worker):  # type: ignore[misc]
        def install_platform_tweaks(self, worker: Any) -> None:
            super().install_platform_tweaks(worker)
            install_handlers()

    return Worker(**options)


def has_running_tasks() -> bool:
    return bool(state.active_requests)


def end_worker() -> None:
    """A warm shutdown, with the exit code 0."""
    state.should_stop = 0
