"""Reads and makes what a tracer returns, which the gate needs because it stands around one."""

from functools import cache
from typing import Any

from billiard.einfo import ExceptionInfo
from celery import states
from celery.app.trace import TraceInfo, trace_ok_t
from celery.exceptions import Ignore


def returned_value(traced: Any) -> object:
    return traced[0]


def raised_exception(traced: Any) -> BaseException | None:
    """What the task raised. The tracer catches it, and also `Retry` and `Ignore`."""
    info = traced[1]
    return info.retval if info else None


@cache  # Making it takes a tenth of the time in which the gate parks a run.
def ignored_result() -> Any:
    """The result for `Ignore`: the message is acknowledged, and no state is stored."""
    try:
        raise Ignore  # `ExceptionInfo` describes the exception that is being handled.
    except Ignore as ignore:
        info = TraceInfo(states.IGNORED, ignore)
        return trace_ok_t(ExceptionInfo(internal=True), info, None, None)
