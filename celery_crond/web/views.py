"""The views that only look."""

import re
from collections.abc import Iterable
from typing import cast

from flask import Blueprint, abort, g, redirect, render_template, request
from werkzeug import Response

from celery_crond.control.listing import STATES
from celery_crond.control.reports import ComingSlot, JobStatus, JobSummary
from celery_crond.errors import ConfigError, UnknownJob
from celery_crond.locks.verdict import Verdict
from celery_crond.web.charts import chart_delays, chart_durations
from celery_crond.web.links import link
from celery_crond.web.page_control import PageControl
from celery_crond.web.timeline_window import DEFAULT_SCALE, SCALES, Window, make_window
from celery_crond.web.zones import remember_zone, viewers_zone

_JOBS_PER_PAGE = 50
_RUNS_PER_PAGE = 20
_MOST_IN_TROUBLE = 10
_MOST_LOCKS = 100
# With more jobs, a check is slow enough to wait for a click.
_MOST_CHECKED_UNASKED = 10_000
_RUNS_IN_A_CHART = 60
_COMING_SLOTS = 6
_PREVIEWED_SLOTS = 12
_LONGEST_SEARCH = 1000
# It is no state, but people look for it among them.
_FAILING = "failing"
# A link that `links.py` has made, and so no other site.
_OWN_LINK = re.compile(r"\./[a-z]*(\?[\w%&=.~-]*)?", re.ASCII)

blueprint = Blueprint("views", __name__)


def control() -> PageControl:
    return cast(PageControl, g.control)


def read_store_time() -> int:
    """All "ago" and "in" on the page go by it, as this host's clock may differ."""
    g.now = control().now()
    return int(g.now)


@blueprint.get("/")
def jobs() -> str:
    now, page = read_store_time(), _read_page_number()
    search, tag, state = (request.args.get(name, "").strip() for name in ("q", "tag", "state"))
    if len(search) > _LONGEST_SEARCH:
        raise ConfigError(f"a search has at most {_LONGEST_SEARCH} characters")
    found = control().list(
        match=search or None,
        tag=tag or None,
        state=cast(JobStatus, state) if state not in ("", _FAILING) else None,
        failing=state == _FAILING,
        limit=_JOBS_PER_PAGE + 1,
        offset=(page - 1) * _JOBS_PER_PAGE,
    )
    shown, window = found[:_JOBS_PER_PAGE], _read_window(now)
    return render_template(
        "jobs.html",
        attention=control().attention(_MOST_IN_TROUBLE),
        total=control().count(),
        jobs=shown,
        timelines=control().timelines(shown, window.edges, now),
        window=window,
        scales=SCALES,
        filters={"q": search, "tag": tag, "state": state},
        states=(_FAILING, *sorted(STATES)),
        tags=_collect_tags(shown),
        page=page,
        first_number=(page - 1) * _JOBS_PER_PAGE + 1,
        has_more=len(found) > _JOBS_PER_PAGE,
    )


@blueprint.get("/job")
def job() -> str:
    now, page = read_store_time(), _read_page_number()
    details, window = control().show(request.args["job"]), _read_window(now)
    name, only_failed = details["name"], bool(request.args.get("failed"))
    runs = control().history(
        name, limit=_RUNS_PER_PAGE + 1, offset=(page - 1) * _RUNS_PER_PAGE, failed=only_failed
    )
    charted, coming = control().history(name, limit=_RUNS_IN_A_CHART), _find_coming(details)
    return render_template(
        "job.html",
        job=details,
        trouble=control().trouble(name, now),
        timeline=control().timelines([details], window.edges, now)[name],
        window=window,
        scales=SCALES,
        coming=coming or [],
        has_calendar=coming is not None,
        excluded_days=control().excluded_days(name, now),
        durations=chart_durations(charted),
        delays=chart_delays(charted),
        runs=runs[:_RUNS_PER_PAGE],
        only_failed=only_failed,
        page=page,
        has_more=len(runs) > _RUNS_PER_PAGE,
    )


@blueprint.get("/run")
def run() -> str:
    read_store_time()
    details = control().show(request.args["job"])
    found = control().run(details["name"], request.args["run"])
    if found is None:
        kept = f"the last {control().history_limit} runs of a job, and as many older failures"
        abort(404, f"History does not have this run. It keeps {kept}.")
    return render_template("run.html", job=details, run=found.run, later=found.later)


@blueprint.get("/fleet")
def fleet() -> str:
    read_store_time()
    locks = sorted(control().locks(), key=lambda lock: lock["verdict"] == Verdict.ALIVE)
    return render_template(
        "fleet.html",
        fleet=control().fleet(),
        locks=locks,
        most_locks=_MOST_LOCKS,
        starts_check_itself=control().count() <= _MOST_CHECKED_UNASKED,
        actions=control().actions(),
    )


@blueprint.get("/check")
def check() -> str:
    return render_template("check.html", check=control().recent_check())


@blueprint.get("/preview")
def preview() -> str:
    text, after = (request.args.get(name, "").strip() for name in ("schedule", "after"))
    zone, found, error = request.args.get("zone") or viewers_zone(), None, None
    try:
        if text:
            found = control().preview(text, zone, after or "now", _PREVIEWED_SLOTS)
    except ConfigError as problem:
        error = problem
    return render_template(
        "preview.html", text=text, zone=zone, after=after, preview=found, error=error
    )


@blueprint.get("/zone")
def zone() -> Response | str:
    back = request.args.get("back", "")
    back = back if _OWN_LINK.fullmatch(back) else link()
    if "zone" not in request.args:
        return render_template("zone.html", back=back)
    response = redirect(back, 303)
    remember_zone(response, request.args["zone"])
    return response


def _read_page_number() -> int:
    page = request.args.get("page", 1, type=int)
    if not 1 <= page <= 1_000_000:
        raise ConfigError("there is no page of that number")
    return page


def _read_window(now: int) -> Window:
    return make_window(request.args.get("window") or DEFAULT_SCALE, now, viewers_zone())


def _collect_tags(jobs: Iterable[JobSummary]) -> list[str]:
    return sorted({tag for job in jobs for tag in job["tags"]})


def _find_coming(job: JobSummary) -> list[ComingSlot] | None:
    try:
        return control().next(job["name"], _COMING_SLOTS)
    except (ConfigError, UnknownJob):  # No calendar sets them, or the job is not declared here.
        return None
