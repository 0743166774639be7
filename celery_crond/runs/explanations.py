"""What each outcome and reason means, in words for someone who has not read the manual."""

from collections.abc import Mapping
from typing import NamedTuple

from celery_crond.runs.outcomes import Outcome, Reason


class Explanation(NamedTuple):
    meaning: str
    advice: str = ""


_RERUN = "Once the cause is mended, run the slot again."
_BACKFILL = "Backfill it if you need it."
_MAY_BE_HALF_DONE = "It may have done some of its work, so check that before you run it again."

OF_OUTCOMES: Mapping[str, Explanation] = {
    Outcome.SENT: Explanation(
        "The run is in the queue, and no worker has taken it yet.",
        "If it stays so, the fleet's check says whether a worker serves its queue.",
    ),
    Outcome.RUNNING: Explanation("The run is going on now."),
    Outcome.SUCCEEDED: Explanation("The run ended without an error."),
    Outcome.FAILED: Explanation("The run failed.", _RERUN),
    Outcome.TIMED_OUT: Explanation("The run took too long, and was stopped.", _MAY_BE_HALF_DONE),
    Outcome.LOST: Explanation("No one knows how the run ended.", _MAY_BE_HALF_DONE),
    Outcome.STOPPED: Explanation("The run was stopped."),
    Outcome.EXPIRED: Explanation("The run waited too long, and never started."),
    Outcome.SKIPPED: Explanation("The run was left out on purpose."),
    Outcome.MISSED: Explanation("No beat sent the run in time.", _BACKFILL),
}

OF_REASONS: Mapping[str, Explanation] = {
    Reason.UNCONFIRMED: Explanation(
        "The broker has not taken the run's message yet. A beat will send it again.",
        "If it stays so, check that the broker is up.",
    ),
    Reason.WAITING: Explanation(
        "The run is waiting for its lock, or for its turn behind earlier runs.",
        "If it stays so, the fleet's page shows who holds the lock.",
    ),
    Reason.RETRYING: Explanation("An attempt has failed, and the run will be tried again."),
    Reason.REPLACING: Explanation("The task has replaced itself, and the run goes on in another."),
    Reason.JOB_UNKNOWN: Explanation(
        "The worker that got the run does not know this job, and has put it back.",
        "Deploy the job's entry to the workers within ten minutes.",
    ),
    Reason.OTHER_VERSION: Explanation(
        "The worker that got the run has another version of its crontab line, and passed it on."
    ),
    Reason.IGNORED: Explanation("The task handed its work on, or asked to keep no result."),
    Reason.EAGER: Explanation("The task ran inside the beat, as task_always_eager is set."),
    Reason.EXCEPTION: Explanation(
        "The job's code raised an error.", f"The traceback shows where. {_RERUN}"
    ),
    Reason.EXIT_CODE: Explanation(
        "The command ended with an error code.", f"Its output may say why. {_RERUN}"
    ),
    Reason.SIGNAL: Explanation(
        "A signal ended the command.",
        f"Find out what sent it. SIGKILL often means that the host ran out of memory. {_RERUN}",
    ),
    Reason.NOT_STARTED: Explanation(
        "The command could not be started.",
        f"Check its program, its folder and its user on that host. {_RERUN}",
    ),
    Reason.SHUTDOWN: Explanation(
        "The command was cut short, as its host was shutting down.", _MAY_BE_HALF_DONE
    ),
    Reason.REFUSED: Explanation(
        "The worker refused the run, as it does not know the job or its signature.",
        f"Give the workers the same entries and signing key as the beats. {_RERUN}",
    ),
    Reason.NOT_SENT: Explanation(
        "The run's message could not be sent.",
        f"Check the job's entry, and that the broker is up. {_RERUN}",
    ),
    Reason.UNKNOWN_TASK: Explanation(
        "The worker that got the run has no task of that name.",
        f"Import the task on that worker, or route it to another queue. {_RERUN}",
    ),
    Reason.TIMEOUT: Explanation(
        "The run took longer than its timeout allows, and was stopped.",
        f"Find out why it was slow, or raise the timeout. {_MAY_BE_HALF_DONE}",
    ),
    Reason.KILLED: Explanation(
        "The run did not stop at its timeout, so its process was killed.",
        f"Look for a call that can't be interrupted, or for slow clean-up. {_MAY_BE_HALF_DONE}",
    ),
    Reason.TIME_LIMIT: Explanation(
        "The run took longer than one of Celery's own time limits allows.",
        f"Look for the limit on the message, the task and the worker. {_MAY_BE_HALF_DONE}",
    ),
    Reason.WORKER_DIED: Explanation(
        "The process that had the run died.",
        f"Look for a host that ran out of memory, or for a hasty deploy. {_MAY_BE_HALF_DONE}",
    ),
    Reason.WORKER_LOST: Explanation(
        "The worker that had the run fell silent.",
        f"Check that host, and its connection to Redis. {_MAY_BE_HALF_DONE}",
    ),
    Reason.LOCK_LOST: Explanation(
        "The run could not keep its lock, and was stopped.",
        f"Look for an outage of Redis. A longer lease outlasts a longer one. {_MAY_BE_HALF_DONE}",
    ),
    Reason.NEVER_ARRIVED: Explanation(
        "The run's message is gone. A worker without celery-crond may have run it.",
        "The fleet's check names such workers. See whether the work was done before you rerun it.",
    ),
    Reason.STORE_RESET: Explanation(
        "Redis lost data, and can't tell whether the run took place.",
        "See whether the work was done, and run the slot again if it was not.",
    ),
    Reason.OPERATOR: Explanation("Someone stopped the run.", "Run the slot again if you need it."),
    Reason.REPLACED: Explanation("A newer run took this one's place, as the job asks for."),
    Reason.REVOKED: Explanation("Someone revoked the task.", "Run the slot again if you need it."),
    Reason.UNLOCKED: Explanation("Someone took the run's lock by force.", _MAY_BE_HALF_DONE),
    Reason.EXPIRED: Explanation(
        "The run waited in the queue past its expiry, and never started.",
        "Add workers, or give the job a later `expires`.",
    ),
    Reason.LOCK_BUSY: Explanation(
        "The run did not start, as another held its lock.",
        'If every run matters, give the job on_busy="wait".',
    ),
    Reason.PILED_UP: Explanation(
        "The run was left out, as the one before it was still going when it fell due.",
        'If every run matters, give the job catch_up="all".',
    ),
    Reason.PAUSED: Explanation("The job was paused at that time.", _BACKFILL),
    Reason.DISABLED: Explanation("The job was disabled before this was sent.", _BACKFILL),
    Reason.EXCLUDED: Explanation("That day is one of the job's excluded days."),
    Reason.REMOVED: Explanation("The job was removed while the run waited."),
    Reason.SUPERSEDED: Explanation(
        "This was not sent in time, and the job catches up only on its newest slot.",
        f'{_BACKFILL} If every run matters, give the job catch_up="all".',
    ),
    Reason.LIMIT: Explanation(
        "More slots were missed than the job catches up on.",
        f"{_BACKFILL} Consider a higher catch_up_limit.",
    ),
    Reason.WINDOW: Explanation(
        "This was not sent in time, and was then too old to be caught up on.",
        f"{_BACKFILL} Consider a longer catch_up_window.",
    ),
    Reason.TOO_LATE: Explanation(
        "This was not sent in time, and the job would rather not run than run late.", _BACKFILL
    ),
    Reason.HOST_GONE: Explanation(
        "The host that the run was for has left.", "Check that host, unless it was meant to go."
    ),
    Reason.NO_HOST: Explanation(
        "No host had a worker for the job's queue.", "Start a worker for that queue on each host."
    ),
}

# For a reason that means something else with one outcome.
_OF_PAIRS: Mapping[tuple[str, str | None], Explanation] = {
    (Outcome.SENT, Reason.SHUTDOWN): Explanation(
        "The run reached a host that was shutting down, and was put back for another."
    ),
    (Outcome.FAILED, Reason.EAGER): OF_REASONS[Reason.EXCEPTION],
}


def explain_run(outcome: str, reason: str | None) -> Explanation:
    """A newer release may have written an outcome or a reason that this one does not know."""
    return (
        _OF_PAIRS.get((outcome, reason))
        or OF_REASONS.get(reason or "")
        or OF_OUTCOMES.get(outcome)
        or Explanation("A newer release of celery-crond has recorded this run.")
    )
