"""Celery signals for the life of a run.

The sender is the job's name, and each signal has `run`, the `Run`. A listener that raises breaks
nothing.

Example:
    @signals.run_failed.connect(sender="invoices")
    def page_someone(sender, run, outcome, reason, exception, **_):
        print(f"{sender} for {run.scheduled_at}: {outcome} ({reason})")
"""

from celery.utils.dispatch import Signal as _Signal

__all__ = ["run_failed", "run_sent", "run_skipped", "run_started", "run_succeeded"]

run_sent = _Signal(name="run_sent", providing_args={"run"})
"""Sent when the broker has taken a run's message: in the beat, or in a worker that moves a line."""

run_started = _Signal(name="run_started", providing_args={"run"})
"""Sent in the worker, for each attempt that the gate admits."""

run_succeeded = _Signal(name="run_succeeded", providing_args={"run", "duration"})
"""Sent in the worker. `duration` is in seconds."""

run_failed = _Signal(name="run_failed", providing_args={"run", "outcome", "reason", "exception"})
"""Sent for a run that failed, timed out or was lost: in the worker, or in the beat that gave it up.

It is not sent for an attempt that is tried again. `exception` is None if nothing was raised.
"""

run_skipped = _Signal(name="run_skipped", providing_args={"run", "outcome", "reason"})
"""Sent for a run that was skipped, missed, stopped or expired.

A beat sends it once for a range of slots, with the last of them as `run`.
"""
