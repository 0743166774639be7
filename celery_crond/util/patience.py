"""Calls code that may hang, such as a query, without hanging with it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


class NoAnswer(Exception):
    """The call is still going on in its thread, and its result will be dropped."""


def call_within(seconds: float, function: Callable[[], T]) -> T:
    result: Future[T] = Future()

    def call() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)
        except BaseException as error:  # Such as SystemExit, which must not end the caller.
            result.set_exception(RuntimeError(f"it raised {error!r}"))

    # Not an executor, which would keep the process from exiting.
    thread = threading.Thread(target=call, name="patient-call", daemon=True)
    thread.start()
    thread.join(seconds)
    if not result.done():
        raise NoAnswer(f"it has not answered in {seconds:.0f} s")
    return result.result()
