"""Lets an operator, or a task that replaces it, stop a run's body."""

import math
from types import TracebackType

from celery_crond.errors import Stopped, StoppedError
from celery_crond.worker.keeper.protocol import STOP_GRACE
from celery_crond.worker.stopping.scope import StopScope
from celery_crond.worker.stopping.shield import shielded
from celery_crond.worker.stopping.watchdog import watchdog


class Stoppable:
    """The block is stopped when the store asks the keeper to stop the attempt with this token."""

    def __init__(self, token: str) -> None:
        self._token = token
        self.was_stopped = False

    @shielded
    def __enter__(self) -> None:
        self._scope = StopScope(Stopped, math.inf, STOP_GRACE, self._token)
        watchdog.watch(self._scope)

    @shielded
    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        watchdog.forget(self._scope)
        self.was_stopped = self._scope.ended_by_stop(error)
        if self.was_stopped:
            raise StoppedError("the run was stopped").with_traceback(trace) from None
