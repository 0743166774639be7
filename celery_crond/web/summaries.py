"""Reports, summed up in a few words."""

from collections.abc import Iterator

from celery_crond.control.attention import Attention
from celery_crond.control.reports import JobDetails, JobSummary, RunReport
from celery_crond.runs.states import Cause
from celery_crond.web.formats import count, words

_ORIGINS = {
    "config": "The app's configuration",
    "added": "A program, which added it at run time",
    "store": "A configuration that this page does not have",
}


def sum_up(attention: Attention, total: int) -> str:
    """Whether all is well, in one sentence."""
    codes = [problem["code"] for problem in attention["fleet"]]
    in_trouble = len(attention["jobs"])
    if not total and set(codes) <= {"no_beat", "no_worker"}:
        return "There are no jobs yet."
    if "no_beat" in codes:
        return "No beat is running, so no job is being sent."
    if "no_worker" in codes:
        return "No worker is running, so no job can start."
    if not in_trouble:
        return f"The fleet has {count(len(codes), 'problem')}." if codes else "All is well."
    if attention["has_more_jobs"]:
        jobs = f"More than {in_trouble} jobs need attention"
    else:
        jobs = f"{count(in_trouble, 'job')} {'needs' if in_trouble == 1 else 'need'} attention"
    return f"{jobs}, and the fleet has {count(len(codes), 'problem')}." if codes else f"{jobs}."


def name_origin(job: JobDetails) -> str:
    if job["definition"] and "line" in job["definition"]:
        return "A crontab"
    if job["group"]:
        return f"The group {job['group']}"
    return _ORIGINS.get(job["source"], f"The source {job['source']}")


def names_a_local_time(job: JobSummary) -> bool:
    """Whether its schedule in words means nothing without its zone."""
    return job["schedule"] is not None and not job["schedule"].startswith(("every ", "once", "@"))


def list_notes(run: RunReport) -> Iterator[str]:
    """What a table of runs says beside the outcome."""
    if run["slots"] > 1:
        yield count(run["slots"], "slot")
    if run["reason"] and run["reason"] != run["outcome"]:
        yield f"by {run['by']}" if run["by"] else words(run["reason"])
    if run["cause"] != Cause.SCHEDULE:
        yield "run by hand" if run["cause"] == Cause.TRIGGER else run["cause"]
    if run["retries"]:
        yield f"attempt {run['retries'] + 1}"
