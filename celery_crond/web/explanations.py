"""What each state, verdict and problem means, in words for someone who has not read the manual."""

from collections.abc import Mapping

from celery_crond.locks.verdict import Evidence
from celery_crond.runs.states import Cause

OF_STATES: Mapping[str, str] = {
    "scheduled": "It is waiting for its next slot.",
    "running": "One of its runs is going on now.",
    "new": "No beat has seen it yet. Check that it is deployed to the beats.",
    "overdue": "Its runs have not been starting for more than a minute.",
    "paused": "Its slots are skipped until someone resumes it.",
    "undeclared": "No running beat has it. It is forgotten after a day.",
    "standby": "It is a new version of a crontab line, and the old one is still in force.",
    "replaced": "It is the former name of a crontab line that was edited.",
    "disabled": "Its entry is disabled, so it runs only by hand.",
    "broken": "Its entry can't be used. Mend it where it comes from.",
    "done": "It has no slot left.",
}

OF_CAUSES: Mapping[str, str] = {
    Cause.SCHEDULE: "The schedule",
    Cause.TRIGGER: "Someone ran the job by hand",
    Cause.BACKFILL: "A backfill",
    Cause.RERUN: "Someone ran the slot again",
    Cause.REBOOT: "The host's start",
    Cause.BROADCAST: "A broadcast to all workers",
}

OF_EVIDENCE: Mapping[str, str] = {
    Evidence.PROCESS_RUNNING: "Its process is running.",
    Evidence.HOST_REGISTERED: "Its worker is sending heartbeats.",
    Evidence.KERNEL_LOCK_HELD: "Its process still has the lock's file.",
    Evidence.PROCESS_GONE: "Its process is gone.",
    Evidence.PID_REUSED: "Its process is gone, and another has its number.",
    Evidence.HOST_GONE: "Its worker has stopped sending heartbeats.",
    Evidence.REGISTRY_UNSETTLED: "Redis is just back, and not every worker has been heard yet.",
    Evidence.REGISTRY_UNREACHABLE: "The workers' heartbeats can't be read.",
    Evidence.NO_REGISTRY: "It is on another host, of which nothing is known.",
    Evidence.PROBE_UNUSABLE: "This host's processes can't be looked at.",
    Evidence.PROBE_FAILED: "The look at its process failed.",
    Evidence.START_TIME_UNKNOWN: "A process has its number, but may be another.",
    Evidence.HOLDER_UNREADABLE: "The lock does not say who holds it.",
}

# What to do about a problem of `health`, by its code.
OF_PROBLEMS: Mapping[str, str] = {
    "no_beat": "Start “celery -A APP beat -S crond”, or “celery-crond serve” if you have no app.",
    "no_worker": "Start “celery -A APP worker”, or “celery-crond serve” if you have no app.",
    "bad_entry": "Mend it, as no new beat can start until then.",
    "job_overdue": "Check that a beat has the job, and that a worker serves its queue.",
    "job_waiting": "The fleet's page shows who holds each lock.",
    "job_starved": "A run or a task keeps its lock for too long.",
    "job_new": "Deploy the same schedule to the beats, in the same namespace.",
    "no_host": "Start a worker for its queue.",
    "source_failing": "Its jobs go on as they were last read.",
    "channel_failing": "Its alerts wait. “crond notify --test” tries it again.",
    "dead_lock": "Release it on the fleet's page, or wait until its lease ends.",
}
