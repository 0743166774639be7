"""Waits for an event. The patience only bounds a failure; no test rests on it."""

import time

PATIENCE = 40


def wait_for(condition, what="", patience=PATIENCE):
    """Returns the condition's first true value."""
    deadline, pause = time.monotonic() + patience, 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            code = condition.__code__ if hasattr(condition, "__code__") else None
            where = f"{code.co_filename}:{code.co_firstlineno}" if code else condition
            raise TimeoutError(f"waited {patience} s for {what or where}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def wait_until(instant):
    """For a test whose subject is the passing of time, such as a lease's."""
    time.sleep(max(instant - time.time(), 0))
