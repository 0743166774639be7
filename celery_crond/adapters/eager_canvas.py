"""Tells whether an eager task is a step of a chain or a chord, which its request does not say."""

import sys
import traceback

import celery

_CHAIN, _CHORD = "celery.chain", "celery.chord"


def find_eager_canvas() -> str | None:
    """The task name of the chain or chord whose `apply` is among the callers, if there is one."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "apply" else None
        if isinstance(caller, celery.Signature) and caller.task in (_CHAIN, _CHORD):
            return str(caller.task)
    return None


def stops_at_ignore(canvas: str) -> bool:
    """Whether it ends at a step that raises `Ignore`. Otherwise only a failure ends it."""
    return canvas == _CHAIN and celery.VERSION >= (5, 7)
