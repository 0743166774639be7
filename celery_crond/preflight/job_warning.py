"""A warning about some jobs, and how it is logged."""

import logging
from typing import NamedTuple

from celery_crond.util.logs import log

_MOST_NAMED = 3
_MOST_LOGGED = 50


class JobWarning(NamedTuple):
    """What would fail at each run here, but may be right on the machine that runs the jobs."""

    code: str
    cause: str
    jobs: list[str]

    def __str__(self) -> str:
        return f"{name_some(self.jobs)}: {self.cause}"


def name_some(names: list[str]) -> str:
    named = ", ".join(map(repr, names[:_MOST_NAMED]))
    more = len(names) - _MOST_NAMED
    return f"{named} and {more} more" if more > 0 else named


def log_warnings(warnings: list[JobWarning]) -> None:
    for warning in warnings[:_MOST_LOGGED]:
        fields = {"job": warning.jobs[0], "code": warning.code, "error": warning.cause}
        log(logging.WARNING, "job_warning", "{text}", **fields, text=str(warning))
    if (more := len(warnings) - _MOST_LOGGED) > 0:
        log(logging.WARNING, "job_warning", "`crond check` names {more} more", more=more)
