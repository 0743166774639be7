"""Tells of each event in a run's life, as a log record and as a signal."""

import logging
from collections.abc import Mapping
from typing import Any

from celery_crond import signals
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.planner import Gap
from celery_crond.util.logs import log, logger
from celery_crond.util.times import SECOND, to_iso

_FAILURES = ("failed", "timed_out", "lost")
_LOGGED_DETAILS = ("pid", "exit_code", "signal", "verdict", "holder", "error")


def sent(ticket: Ticket) -> None:
    if logger.isEnabledFor(logging.INFO):
        log(logging.INFO, "run_sent", "Sent {job} for {slot}", **ticket.log_fields())
    _signal(signals.run_sent, ticket)


def started(ticket: Ticket, pid: int) -> None:
    log(logging.INFO, "run_started", "Started {job} for {slot}", **ticket.log_fields(), pid=pid)
    _signal(signals.run_started, ticket)


def ended(
    ticket: Ticket,
    ending: Mapping[str, Any],
    exception: BaseException | None = None,
) -> None:
    outcome, reason = ending["outcome"], ending.get("reason")
    duration = ending["duration"] / SECOND if "duration" in ending else None
    fields = {name: ending[name] for name in _LOGGED_DETAILS if name in ending}
    fields |= {**ticket.log_fields(), "outcome": outcome, "reason": reason, "duration": duration}
    template = "The run of {job} for {slot}: {outcome}" + " ({reason})" * bool(reason)
    template += ": {error}" * ("error" in fields)
    level = logging.ERROR if outcome in _FAILURES else logging.WARNING
    log(logging.INFO if outcome == "succeeded" else level, f"run_{outcome}", template, **fields)
    if outcome == "succeeded":
        _signal(signals.run_succeeded, ticket, duration=duration)
    elif outcome in _FAILURES:
        _signal(signals.run_failed, ticket, outcome=outcome, reason=reason, exception=exception)
    else:
        _signal(signals.run_skipped, ticket, outcome=outcome, reason=reason)


def passed_over(last: Ticket, gap: Gap) -> None:
    """One record and one signal for the whole gap, whose last run is `last`."""
    log(
        logging.INFO if gap.reason == "paused" else logging.WARNING,
        f"slots_{gap.outcome}",
        "{job}: {slots} slot(s) {outcome} from {first} to {slot} ({reason})",
        **last.log_fields(),
        first=to_iso(gap.first),
        slots=gap.slots,
        outcome=gap.outcome,
        reason=gap.reason,
    )
    _signal(signals.run_skipped, last, outcome=gap.outcome, reason=gap.reason)


def _signal(signal: Any, ticket: Ticket, **details: Any) -> None:
    if signal.receivers:
        signal.send(sender=ticket.job, run=ticket.to_run(), **details)
