"""Tells of each event in a run's life, as a log record and as a signal."""

import logging
from typing import Any

from celery_crond import signals
from celery_crond.runs.current import run_of
from celery_crond.runs.ending import Ending, Gap
from celery_crond.runs.outcomes import Outcome
from celery_crond.runs.ticket import Ticket
from celery_crond.util.logs import log, logger
from celery_crond.util.times import SECOND, to_iso

# The fields of an ending that its log record has, where they have a value.
_LOGGED_FIELDS = ("pid", "exit_code", "signal", "verdict", "holder", "error", "by")


def sent(ticket: Ticket) -> None:
    if logger.isEnabledFor(logging.INFO):  # A beat sends thousands a second.
        log(logging.INFO, "run_sent", f"Sent {_name_run(ticket)}", **ticket.log_fields())
    _send_signal(signals.run_sent, ticket)


def started(ticket: Ticket, pid: int) -> None:
    log(logging.INFO, "run_started", "Started {job} for {slot}", **ticket.log_fields(), pid=pid)
    _send_signal(signals.run_started, ticket)


def ended(ticket: Ticket, ending: Ending, exception: BaseException | None = None) -> None:
    result = {"outcome": ending.outcome.value, "reason": ending.reason and ending.reason.value}
    duration = None if ending.duration is None else ending.duration / SECOND
    details = {
        name: value for name, value in ending.to_json_data().items() if name in _LOGGED_FIELDS
    }
    template = f"The run of {_name_run(ticket)}: {{outcome}}"
    if ending.reason:
        template += " ({reason})"
    if ending.by:
        template += ", by {by}"
    if ending.error:
        template += ": {error}"
    fields = {**details, **ticket.log_fields(), **result, "duration": duration}
    event = f"run_{ending.outcome}"

    if ending.outcome is Outcome.SUCCEEDED:
        log(logging.INFO, event, template, **fields)
        _send_signal(signals.run_succeeded, ticket, duration=duration)
    elif ending.outcome.is_failure:
        log(logging.ERROR, event, template, **fields)
        _send_signal(signals.run_failed, ticket, **result, exception=exception)
    else:
        log(logging.WARNING, event, template, **fields)
        _send_signal(signals.run_skipped, ticket, **result)


def retrying(ticket: Ticket, ending: Ending) -> None:
    """An attempt has failed, and the run has not: no signal is sent."""
    template = "An attempt of {job} for {slot}: {outcome} ({reason}). It will be tried again"
    fields = {"outcome": ending.outcome.value, "reason": ending.reason and ending.reason.value}
    template += ": {error}" if ending.error else ""
    log(
        logging.WARNING,
        "run_retrying",
        template,
        **ticket.log_fields(),
        **fields,
        error=ending.error,
    )


def passed_over(last: Ticket, gap: Gap) -> None:
    """One record and one signal for the whole gap, whose last run is `last`."""
    result = {"outcome": gap.outcome.value, "reason": gap.reason.value}
    log(
        logging.INFO if gap.outcome is Outcome.SKIPPED else logging.WARNING,
        f"slots_{gap.outcome}",
        "{job}: {slots} slot(s) {outcome} from {first} to {slot} ({reason})",
        **last.log_fields(),
        **result,
        first=to_iso(gap.first),
        slots=gap.slots,
    )
    _send_signal(signals.run_skipped, last, **result)


def _name_run(ticket: Ticket) -> str:
    """A template for the ticket's `log_fields`."""
    return "{job} for {slot} on {host}" if ticket.host else "{job} for {slot}"


def _send_signal(signal: Any, ticket: Ticket, **details: object) -> None:
    if signal.receivers:
        signal.send(sender=ticket.job, run=run_of(ticket), **details)
