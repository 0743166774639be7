"""Which outcome and reason an exception gives a run."""

from celery.exceptions import SoftTimeLimitExceeded

from celery_crond import errors
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.util.text import describe_error, describe_traceback

# The first row that fits counts. If a stop was asked of the run itself, the store has its reason.
_FAILURES: tuple[tuple[type[BaseException], Outcome, Reason], ...] = (
    (errors.TimedOut, Outcome.TIMED_OUT, Reason.TIMEOUT),
    (errors.CommandTimedOut, Outcome.TIMED_OUT, Reason.TIMEOUT),
    (SoftTimeLimitExceeded, Outcome.TIMED_OUT, Reason.TIME_LIMIT),
    (errors.Stopped, Outcome.STOPPED, Reason.REPLACED),
    (errors.LockLost, Outcome.LOST, Reason.LOCK_LOST),
    (errors.CommandExited, Outcome.FAILED, Reason.EXIT_CODE),
    (errors.CommandKilled, Outcome.FAILED, Reason.SIGNAL),
    (errors.CommandNotStarted, Outcome.FAILED, Reason.NOT_STARTED),
    (errors.LockBusy, Outcome.FAILED, Reason.LOCK_BUSY),
    (errors.JobRefused, Outcome.FAILED, Reason.REFUSED),
    (BaseException, Outcome.FAILED, Reason.EXCEPTION),
)


def ending_for(error: BaseException) -> Ending:
    outcome, reason = next(row[1:] for row in _FAILURES if isinstance(error, row[0]))
    if not isinstance(error, errors.CommandFailed):
        return Ending(outcome, reason, describe_error(error), describe_traceback(error))
    details = error.details
    return Ending(
        outcome,
        Reason.SHUTDOWN if details.get("reason") == Reason.SHUTDOWN else reason,
        describe_error(error),
        exit_code=details.get("exit_code"),
        signal=details.get("signal"),
        output=details.get("output"),
    )
