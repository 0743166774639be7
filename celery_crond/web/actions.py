"""Each action of the page: what it shows before, and what it does and says after."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from flask import abort
from werkzeug.datastructures import MultiDict

from celery_crond.control.forecast import read_time
from celery_crond.control.pausing import LONGEST_NOTE
from celery_crond.control.reports import LockReport, SentRun
from celery_crond.control.runs import FoundRun
from celery_crond.errors import ConfigError, CrondError
from celery_crond.locks.verdict import Verdict
from celery_crond.runs.outcomes import Outcome
from celery_crond.util.times import to_iso
from celery_crond.web.formats import count
from celery_crond.web.page_control import PageControl
from celery_crond.web.zones import viewers_zone

Fields = MultiDict[str, str]

# So that a request ends before a proxy gives up on it.
_MOST_BACKFILLED = 5000
_MOST_STOPPED_BY_NAME = 100


class Question(NamedTuple):
    # The query of the request that says yes. It pins what the user was shown. With None, there is
    # nothing to say yes to.
    subject: Mapping[str, object] | None
    # For the template.
    facts: Mapping[str, object]


class Action(NamedTuple):
    ask: Callable[[PageControl, Fields], Question]
    # It takes the subject and what the user has typed, and returns what happened.
    perform: Callable[[PageControl, Fields, Fields], str]


def ask_about_job(control: PageControl, query: Fields) -> Question:
    job = control.show(query["job"])
    return Question({"job": job["name"]}, {"job": job, "longest_note": LONGEST_NOTE})


def pause(control: PageControl, subject: Fields, typed: Fields) -> str:
    if control.pause(subject["job"], typed.get("note", "")):
        return "The job is paused. Its slots are skipped until it is resumed."
    return "The job was paused already. Your note has replaced the old one."


def resume(control: PageControl, subject: Fields, typed: Fields) -> str:
    if control.resume(subject["job"], typed.get("note", "")):
        return "The job is resumed, from its next slot on."
    return "The job was not paused."


def trigger(control: PageControl, subject: Fields, typed: Fields) -> str:
    sent = control.trigger(subject["job"], host=typed.get("host") or None)
    return f"A run was sent{_to_hosts(sent)}."


def ask_rerun(control: PageControl, query: Fields) -> Question:
    job = control.show(query["job"])
    run, later = _find_run(control, job["name"], query["run"])
    host = run["host"] if job["hosts"] is not None else None
    subject = {"job": job["name"], "slot": run["slot"], "host": host}
    return Question(subject, {"job": job, "run": run, "later": later, "host": host})


def rerun(control: PageControl, subject: Fields, typed: Fields) -> str:
    sent = control.rerun(subject["job"], subject["slot"], host=subject.get("host"))
    return f"The slot of {sent['slot']} was sent again{_to_hosts(sent)}."


def ask_stop(control: PageControl, query: Fields) -> Question:
    job = control.show(query["job"])
    if "run" in query:
        run, waiting = _find_run(control, job["name"], query["run"]).run, 0
        chosen = [run] if run["outcome"] in (Outcome.SENT, Outcome.RUNNING) else []
    else:
        runs = control.open_runs(job["name"], _MOST_STOPPED_BY_NAME)
        chosen = [run for run in runs if run["outcome"] == Outcome.RUNNING]
        waiting = max(job["open_runs"] - len(chosen), 0)
    # By name, so that a run which starts while the user reads the question is not stopped.
    subject = {"job": job["name"], "run": [run["key"] for run in chosen]}
    facts = {"job": job, "runs": chosen, "waiting": waiting}
    return Question(subject if chosen or waiting else None, facts)


def stop(control: PageControl, subject: Fields, typed: Fields) -> str:
    keys = None if typed.get("all") else subject.getlist("run")
    report, said = control.stop_runs(subject["job"], keys), []
    if report["stopping"]:
        said.append(f"Stopping {count(len(report['stopping']), 'run')}, within three seconds.")
    if report["dropped"]:
        said.append(f"Dropped {count(report['dropped'], 'waiting run')}.")
    if report["cannot_stop"]:
        deaf = count(len(report["cannot_stop"]), "run")
        said.append(f"{deaf} can't be stopped, as the worker has release 0.1.0.")
    return " ".join(said)


def ask_backfill(control: PageControl, query: Fields) -> Question:
    job, host = control.show(query["job"]), query.get("host") or None
    start, end = (query.get(name, "").strip() for name in ("start", "end"))
    is_missing = bool(query.get("missing")) or "start" not in query
    facts = {"job": job, "start": start, "end": end, "missing": is_missing, "host": host}
    if not start:
        return Question(None, facts | {"planned": None, "error": None})
    try:
        zone, now = viewers_zone(), control.now()
        first = to_iso(read_time(start, "“From”", zone, now))
        last = to_iso(min(read_time(end or "now", "“To”", zone, now, is_end=True), now))
        runs = control.backfill(
            job["name"], first, last, host=host, missing=is_missing, dry_run=True
        )
        if len(runs) > _MOST_BACKFILLED:
            most = f"the page sends at most {_MOST_BACKFILLED:,} at once"
            raise ConfigError(f"that is {len(runs):,} runs, and {most}; use `crond backfill`")
    except CrondError as error:
        return Question(None, facts | {"planned": None, "error": error})
    subject = {"job": job["name"], "start": first, "end": last, "host": host, "missing": is_missing}
    return Question(subject if runs else None, facts | {"planned": runs, "error": None})


def backfill(control: PageControl, subject: Fields, typed: Fields) -> str:
    job, start, end = subject["job"], subject["start"], subject["end"]
    sent = control.backfill(job, start, end, host=subject.get("host"), missing="missing" in subject)
    if not sent:
        return "No slot of that range is missing any more, so nothing was sent."
    return f"Sent {count(len(sent), 'run')}, from {sent[0]['slot']} to {sent[-1]['slot']}."


def ask_unlock(control: PageControl, query: Fields) -> Question:
    if (lock := _find_lock(control, query["lock"])) is None:
        return Question(None, {"lock": None})
    is_forced = lock["verdict"] != Verdict.DEAD
    subject = {"lock": lock["name"], "fence": lock["fence"], "force": is_forced}
    return Question(subject, {"lock": lock, "is_forced": is_forced})


def unlock(control: PageControl, subject: Fields, typed: Fields) -> str:
    lock = _find_lock(control, subject["lock"])
    if lock is None or lock["fence"] != subject.get("fence", 0, type=int):
        raise CrondError("that holder has let go of the lock meanwhile, so nothing was done")
    released = control.unlock(lock["name"], force="force" in subject)
    if released["verdict"] == Verdict.DEAD:
        return "The lock is released."
    return "The lock is released, and its holder is being stopped."


def _find_run(control: PageControl, job: str, key: str) -> FoundRun:
    return control.run(job, key) or abort(404, "History does not have this run any more.")


def _find_lock(control: PageControl, name: str) -> LockReport | None:
    return next((lock for lock in control.locks() if lock["name"] == name), None)


def _to_hosts(sent: SentRun) -> str:
    return f" to {', '.join(sent['hosts'])}" if "hosts" in sent else ""


ACTIONS = {
    "pause": Action(ask_about_job, pause),
    "resume": Action(ask_about_job, resume),
    "trigger": Action(ask_about_job, trigger),
    "rerun": Action(ask_rerun, rerun),
    "stop": Action(ask_stop, stop),
    "backfill": Action(ask_backfill, backfill),
    "unlock": Action(ask_unlock, unlock),
}
