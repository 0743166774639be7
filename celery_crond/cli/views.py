"""How each report looks."""

from collections import Counter
from collections.abc import Iterator, Sequence

from celery_crond.cli.screen import LINE_BREAK, Cell, Column, Piece, say, show_table
from celery_crond.control.reports import (
    ComingSlot,
    HostsReport,
    HourReport,
    JobDetails,
    JobSummary,
    LockReport,
    OutageForecast,
    Problem,
    ProcessReport,
    RunReport,
    SlotRange,
    StopReport,
    warning_of,
)
from celery_crond.runs.ending import HolderSummary
from celery_crond.runs.outcomes import Outcome
from celery_crond.runs.states import Cause
from celery_crond.util.times import DAY, HOUR, MINUTE, SECOND, format_duration

_MARKS: dict[str, Piece] = {
    Outcome.SUCCEEDED: ("✓", "green"),
    Outcome.FAILED: ("✗", "red"),
    Outcome.TIMED_OUT: ("T", "red"),
    Outcome.LOST: ("L", "red"),
    Outcome.STOPPED: ("x", "yellow"),
    Outcome.EXPIRED: ("E", "yellow"),
    Outcome.SKIPPED: ("s", "yellow"),
    Outcome.MISSED: ("m", "yellow"),
    Outcome.RUNNING: (">", "cyan"),
    Outcome.SENT: ("·", "cyan"),
}
# For an outcome that a newer release has written.
_UNKNOWN_MARK: Piece = ("?", "")
_STYLES = {outcome: style for outcome, (_, style) in _MARKS.items()} | {
    **dict.fromkeys(("overdue", "broken", "DEAD", "error"), "red"),
    **dict.fromkeys(("paused", "undeclared", "UNKNOWN", "warning"), "yellow"),
    "ALIVE": "green",
}
_TAIL_LINES = 10


def jobs(found: Sequence[JobSummary]) -> None:
    if not found:
        return say("No jobs.")
    columns = [
        Column("JOB", 20),
        Column("SCHEDULE"),
        Column("NEXT", 19, wraps=False),
        Column("STATE", 10, wraps=False),
        Column("RECENT", 10, wraps=False),
    ]
    rows: list[list[Cell]] = [
        [
            job["name"],
            _two_lines(job["schedule"], job["description"]),
            _two_lines(_clock(job["next"]).removesuffix(":00"), job["timezone"]),
            [_styled(job["state"])],
            [_MARKS.get(outcome, _UNKNOWN_MARK) for outcome in job["recent"]],
        ]
        for job in found
    ]
    show_table(columns, rows)
    seen = {outcome for job in found for outcome in job["recent"]}
    legend: list[Piece] = []
    for outcome, mark in _MARKS.items():
        if outcome in seen:
            legend += [mark, (f" {outcome}  ", "dim")]
    if legend:
        say("")
        say(legend)
    return None


def job(found: JobDetails) -> None:
    pause, edit, lock = found["pause"], found["last_edit"], found["lock"]
    facts: dict[str, Cell] = {
        "job": found["name"],
        "state": [_styled(found["state"])],
        "paused": f"{_clock(pause['since'])} by {pause['by']}  {pause['note']}" if pause else None,
        "problem": found["problem"],
        "schedule": _two_lines(found["schedule"], found["description"]),
        "zone": found["timezone"],
        "next": _clock(found["next"]),
        "checkpoint": found["checkpoint"] and _clock(found["checkpoint"]),
        "edited": f"{_clock(edit['at'])}, from {edit['old']} to {edit['new']}" if edit else None,
        "source": found["source"],
        "last 7 days": _add_up(found["hours"]),
        **{name: _spell(value) for name, value in (found["definition"] or {}).items()},
        "held by": f"{_holder(lock['holder'])} ({lock['verdict']}: {lock['reason']})"
        if lock
        else None,
    }
    rows: list[list[Cell]] = [[[(name, "bold")], value] for name, value in facts.items() if value]
    show_table([Column("", wraps=False), Column("")], rows)
    say("")
    runs(found["runs"], with_names=False)


def _add_up(hours: Sequence[HourReport]) -> str:
    totals = sum((Counter(hour["counts"]) for hour in hours), Counter[str]())
    return ", ".join(f"{count} {outcome}" for outcome, count in totals.most_common())


def stop(found: StopReport) -> None:
    for run in found["stopping"]:
        say(f"Stopping {run['job']} for {run['slot']}.")
    for run in found["cannot_stop"]:
        say(f"{run['job']} for {run['slot']} goes on: its worker has release 0.1.0.")
    if found["dropped"]:
        say(f"Dropped {found['dropped']} waiting run(s).")


def runs(found: Sequence[RunReport], *, with_names: bool) -> None:
    if not found:
        return say("No runs.")
    columns = [Column("SLOT", 19, False), Column("DELAY", 7, False), Column("TOOK", 7, False)]
    columns += [Column("OUTCOME"), Column("JOB, HOST" if with_names else "HOST", 22)]
    rows: list[list[Cell]] = []
    for run in found:
        slot: list[Piece] = [(_clock(run["slot"]), "")]
        if with_names and run["slot"][-6:] != "+00:00":
            slot += [LINE_BREAK, (f"UTC{run['slot'][-6:]}", "dim")]
        outcome = [_styled(run["outcome"])]
        if run["slots"] > 1:
            slot[1:1] = [LINE_BREAK, (_clock(run["last_slot"]), "")]
            outcome.append((f" x{run['slots']}", ""))
        outcome.append((" " + ", ".join(_notes_on(run)), "dim"))
        where = _two_lines(run["job"], run["host"]) if with_names else run["host"]
        rows.append([slot, _span(run["delay"]), _span(run["duration"]), outcome, where])
    show_table(columns, rows)
    _details(found, with_names)
    return None


def _notes_on(run: RunReport) -> Iterator[str]:
    if run["reason"]:
        yield run["reason"]
    if run["by"]:
        yield f"by {run['by']}"
    if run["cause"] != Cause.SCHEDULE:
        yield run["cause"]
    if run["retries"]:
        yield f"retry {run['retries']}"
    if run["holder"]:
        yield _holder(run["holder"])


def _details(found: Sequence[RunReport], with_names: bool) -> None:
    """Each distinct error once, with its newest run. For one job, also its newest output."""
    shown = set()
    newest_output = None if with_names else next((run for run in found if run["output"]), None)
    for run in found:
        errors = (run["job"], run["error"] or _last_error(run))
        if (errors[1] and errors not in shown) or run is newest_output:
            shown.add(errors)
            _show_attempts(run, with_traceback=not with_names)


def _last_error(run: RunReport) -> str | None:
    """A run that succeeded may have failed at first."""
    earlier = run["attempts"][:-1]
    return (earlier[-1]["error"] or earlier[-1]["outcome"]) if earlier else None


def _show_attempts(run: RunReport, *, with_traceback: bool) -> None:
    attempts = run["attempts"]
    last = attempts[-1] if attempts else run
    heading = run["error"] or (f"{len(attempts)} attempts" if len(attempts) > 1 else "output")
    say("")
    say([(f"{run['job']} at {_clock(run['slot'])}: ", "bold"), (heading, "")])
    for attempt in attempts if len(attempts) > 1 else ():
        cause = attempt["error"] or attempt["reason"]
        when = _clock(attempt["started_at"] or attempt["ended_at"])
        say(
            [(f"{when} ", "dim"), _styled(attempt["outcome"]), (f": {cause}" if cause else "", "")],
            indent=2,
        )
    text = last["output"] or (last["traceback"] if with_traceback else None) or ""
    for line in text.splitlines()[-_TAIL_LINES:]:
        say([(line.expandtabs()[:500], "dim")], indent=2)


def coming(found: Sequence[ComingSlot]) -> None:
    if not found:
        return say("No slot is left.")
    rows: list[list[Cell]] = [
        [
            f"{_clock(slot['slot'])} {slot['slot'][-6:]}",
            _clock(slot["utc"]),
            [(f"clock change, {slot['clock_change']}" if slot["clock_change"] else "", "yellow")],
        ]
        for slot in found
    ]
    return show_table([Column("SLOT", 26, False), Column("UTC", 19, False), Column(" ")], rows)


def outage(found: OutageForecast) -> None:
    rows: list[list[Cell]] = [
        [[("skip", "yellow")], _range(gap), f"{gap['slots']} slot(s): {gap['reason']}"]
        for gap in found["skip"]
    ]
    rows += [[[("send", "green")], _clock(slot), ""] for slot in found["send"]]
    rows.append(["next", _clock(found["next"]), ""])
    say(f"With catch_up={found['catch_up']!r}:")
    show_table([Column("", 4), Column("", 42, False), Column("")], rows)


def locks(found: Sequence[LockReport]) -> None:
    if not found:
        return say("No lock is held.")
    rows: list[list[Cell]] = [
        [
            lock["name"],
            [_styled(lock["verdict"]), LINE_BREAK, (lock["reason"], "dim")],
            _two_lines(
                _holder(lock["holder"]),
                f"since {_clock(lock['holder']['since'])}" if lock["holder"] else None,
            ),
        ]
        for lock in found
    ]
    return show_table(
        [Column("LOCK"), Column("VERDICT", 20, False), Column("HOLDER (UTC)", 25)], rows
    )


def hosts(found: HostsReport) -> None:
    rows = [
        _process_row("beat", beat, f"{beat['jobs']} job(s), {beat['schedule'][:6]}")
        for beat in found["beats"]
    ]
    rows += [_process_row("worker", worker, "") for worker in found["hosts"]]
    titles = ("ROLE", "HOST", "PID", "SEEN (UTC)", "SCHEDULE")
    if rows:
        show_table([Column(title, wraps=title == "HOST") for title in titles], rows)
    else:
        say("No beat and no worker is registered.")
    if found["without_gate"] is None:
        warnings = ["the broker is down, so no worker's gate was checked"]
    else:
        warnings = [
            f"{worker['name']} has no gate that works: {worker['problem']}"
            for worker in found["without_gate"]
        ]
    problems([warning_of("no_gate", warning) for warning in warnings])


def problems(found: Sequence[Problem]) -> None:
    for problem in found:
        say([_styled(problem["level"]), (f": {problem['message']}", "")])


def _styled(word: str) -> Piece:
    return word, _STYLES.get(word, "")


def _two_lines(first: str | None, second: str | None) -> list[Piece]:
    """The second line is left out if it says nothing new."""
    pieces = [(first or "", "")]
    if second and second.lower() != (first or "").lower():
        pieces += [LINE_BREAK, (second, "dim")]
    return pieces


def _clock(iso: str | None) -> str:
    return iso[:19].replace("T", " ") if iso else "-"


def _range(gap: SlotRange) -> str:
    first, last = _clock(gap["slot"]), _clock(gap["last_slot"])
    return f"{first} to {last}" if gap["slots"] > 1 else first


def _span(seconds: float | None) -> str:
    """In at most two units."""
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{seconds:.2f}s" if seconds < 10 else f"{seconds:.0f}s"
    span = int(seconds) * SECOND
    if span >= DAY:
        span -= span % HOUR
    elif span >= HOUR:
        span -= span % MINUTE
    return format_duration(span)


def _holder(holder: HolderSummary | None) -> str:
    return f"pid {holder['pid']} on {holder['host']}" if holder else "unknown"


def _process_row(role: str, process: ProcessReport, schedule: str) -> list[Cell]:
    return [role, process["host"], str(process["pid"]), _clock(process["seen"]), schedule]


def _spell(value: object) -> str:
    if isinstance(value, float):
        return format_duration(round(value * SECOND))
    return ", ".join(value) if isinstance(value, list) else str(value)
