"""Signals for the life of a run. The sender is the job's name, and `run` is the `Run`."""

from celery.utils.dispatch import Signal as _Signal

__all__ = ["run_failed", "run_sent", "run_skipped", "run_started", "run_succeeded"]

run_sent = _Signal(name="run_sent", providing_args={"run"})
run_started = _Signal(name="run_started", providing_args={"run"})
run_succeeded = _Signal(name="run_succeeded", providing_args={"run", "duration"})
run_failed = _Signal(name="run_failed", providing_args={"run", "outcome", "reason", "exception"})
run_skipped = _Signal(name="run_skipped", providing_args={"run", "outcome", "reason"})
