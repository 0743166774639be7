"""How each report looks."""

from collections.abc import Sequence
from typing import Any

from celery_crond.cli.screen import LINE_BREAK, Cell, Column, Piece, say, show_table
from celery_crond.util.times import SECOND, format_duration

Row = dict[str, Any]

_MARKS = {
    "succeeded": ("✓", "green"),
    "failed": ("✗", "red"),
    "timed_out": ("T", "red"),
    "lost": ("L", "red"),
    "expired": ("E", "yellow"),
    "skipped": ("s", "yellow"),
    "missed": ("m", "yellow"),
    "running": (">", "cyan"),
    "sent": ("·", "cyan"),
}
_STYLES = {outcome: style for outcome, (_, style) in _MARKS.items()} | {
    **dict.fromkeys(("overdue", "broken", "DEAD", "error"), "red"),
    **dict.fromkeys(("paused", "undeclared", "UNKNOWN", "warning"), "yellow"),
    "ALIVE": "green",
}
_TAIL_LINES = 10


def jobs(found: Sequence[Row]) -> None:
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
            [_MARKS[outcome] for outcome in job["recent"]],
        ]
        for job in found
    ]
    show_table(columns, rows)
    seen = {outcome for job in found for outcome in job["recent"]}
    legend = [p for o, mark in _MARKS.items() if o in seen for p in (mark, (f" {o}  ", "dim"))]
    if legend:
        say("")
        say(legend)
    return None


def job(found: Row) -> None:
    pause, edit, lock = found["pause"], found["last_edit"], found["lock"]
    facts: dict[str, Any] = {
        "job": found["name"],
        "state": [_styled(found["state"])],
        "paused": pause and f"{_clock(pause['since'])} by {pause['by']}  {pause['note']}",
        "problem": found["problem"],
        "schedule": _two_lines(found["schedule"], found["description"]),
        "zone": found["timezone"],
        "next": _clock(found["next"]),
        "checkpoint": found["checkpoint"] and _clock(found["checkpoint"]),
        "edited": edit and f"{_clock(edit['at'])}, from {edit['old']} to {edit['new']}",
        "source": found["source"],
        **{name: _spell(value) for name, value in (found["definition"] or {}).items()},
        "held by": lock and f"{_holder(lock)} ({lock['verdict']}: {lock['reason']})",
    }
    rows = [[[(name, "bold")], value] for name, value in facts.items() if value]
    show_table([Column("", wraps=False), Column("")], rows)
    say("")
    runs(found["runs"], with_names=False)


def runs(found: Sequence[Row], *, with_names: bool) -> None:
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
        notes = [run["reason"], run["cause"] != "schedule" and run["cause"]]
        notes += [run["retries"] and f"retry {run['retries']}", run["holder"] and _holder(run)]
        outcome.append((" " + ", ".join(filter(None, notes)), "dim"))
        where = _two_lines(run["job"], run["host"]) if with_names else run["host"]
        rows.append([slot, _span(run["delay"]), _span(run["duration"]), outcome, where])
    show_table(columns, rows)
    _details(found, with_names)
    return None


def _details(found: Sequence[Row], with_names: bool) -> None:
    """Each distinct error once, with its newest run; and the output of a job's newest run."""
    shown = set()
    newest_output = None if with_names else next((run for run in found if run["output"]), None)
    for run in found:
        if (run["error"] and (run["job"], run["error"]) not in shown) or run is newest_output:
            shown.add((run["job"], run["error"]))
            say("")
            say(
                [
                    (f"{run['job']} at {_clock(run['slot'])}: ", "bold"),
                    (run["error"] or "output", ""),
                ]
            )
            for line in (run["output"] or "").splitlines()[-_TAIL_LINES:]:
                say([(line.expandtabs()[:500], "dim")], indent=2)


def coming(found: Sequence[Row]) -> None:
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


def outage(found: Row) -> None:
    rows: list[list[Cell]] = [
        [[("skip", "yellow")], _range(gap), f"{gap['slots']} slot(s): {gap['reason']}"]
        for gap in found["skip"]
    ]
    rows += [[[("send", "green")], _clock(slot), ""] for slot in found["send"]]
    rows.append(["next", _clock(found["next"]), ""])
    say(f"With catch_up={found['catch_up']!r}:")
    show_table([Column("", 4), Column("", 42, False), Column("")], rows)


def locks(found: Sequence[Row]) -> None:
    if not found:
        return say("No lock is held.")
    rows: list[list[Cell]] = [
        [
            lock["name"],
            [_styled(lock["verdict"]), LINE_BREAK, (lock["reason"], "dim")],
            _two_lines(
                _holder(lock), lock["holder"] and f"since {_clock(lock['holder']['since'])}"
            ),
        ]
        for lock in found
    ]
    return show_table(
        [Column("LOCK"), Column("VERDICT", 20, False), Column("HOLDER (UTC)", 25)], rows
    )


def hosts(found: Row) -> None:
    rows: list[list[Cell]] = [
        [role, member["host"], str(member["pid"]), _clock(member["seen"]), _roster(member)]
        for role, members in (("beat", found["beats"]), ("worker", found["hosts"]))
        for member in members
    ]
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
    findings([{"level": "warning", "message": warning} for warning in warnings])


def findings(found: Sequence[Row]) -> None:
    for problem in found:
        say([_styled(problem["level"]), (f": {problem['message']}", "")])


def _styled(word: str) -> Piece:
    return word, _STYLES.get(word, "")


def _two_lines(first: str | None, second: str | None) -> list[Piece]:
    is_new = second and second.lower() != (first or "").lower()
    return [(first or "", ""), *([LINE_BREAK, (second or "", "dim")] if is_new else [])]


def _clock(iso: str | None) -> str:
    return iso[:19].replace("T", " ") if iso else "-"


def _range(gap: Row) -> str:
    first, last = _clock(gap["slot"]), _clock(gap["last_slot"])
    return f"{first} to {last}" if gap["slots"] > 1 else first


def _span(seconds: float | None) -> str:
    if seconds is None or seconds < 60:
        return "" if seconds is None else f"{seconds:.{2 if seconds < 10 else 0}f}s"
    unit: int = 1 if seconds < 3600 else 60 if seconds < 86_400 else 3600
    return format_duration(int(seconds // unit) * unit * SECOND)


def _holder(found: Row) -> str:
    holder = found["holder"]
    return f"pid {holder['pid']} on {holder['host']}" if holder else "unknown"


def _roster(member: Row) -> str:
    return f"{member['jobs']} job(s), {member['schedule'][:6]}" if "jobs" in member else ""


def _spell(value: object) -> str:
    if isinstance(value, float):
        return format_duration(round(value * SECOND))
    return ", ".join(value) if isinstance(value, list) else str(value)
