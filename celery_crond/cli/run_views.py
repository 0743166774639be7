"""How a list of runs looks, with their errors and attempts."""

from collections.abc import Iterator, Sequence

from celery_crond.cli.cells import (
    clock,
    name_holder,
    styled,
    two_lines,
)
from celery_crond.cli.screen import LINE_BREAK, Cell, Column, Piece, say, show_table
from celery_crond.control.reports import (
    RunReport,
)
from celery_crond.runs.states import Cause
from celery_crond.util.times import short_span

_TAIL_LINES = 10


def runs(found: Sequence[RunReport], *, with_names: bool) -> None:
    if not found:
        return say("No runs.")
    columns = [Column("SLOT", 26, False), Column("DELAY", 7, False), Column("TOOK", 7, False)]
    columns += [
        Column("OUTCOME"),
        Column("JOB, HOST" if with_names else "HOST", 18, has_names=True),
    ]
    rows: list[list[Cell]] = []
    for run in found:
        slot: list[Piece] = [(clock(run["slot"]), "")]
        outcome = [styled(run["outcome"])]
        if run["slots"] > 1:
            slot += [LINE_BREAK, (clock(run["last_slot"]), "")]
            outcome.append((f" x{run['slots']}", ""))
        outcome.append((" " + ", ".join(_notes_on(run)), "dim"))
        where = two_lines(run["job"], run["host"]) if with_names else run["host"]
        rows.append([slot, short_span(run["delay"]), short_span(run["duration"]), outcome, where])
    show_table(columns, rows)
    _details(found, with_names)
    return None


def _notes_on(run: RunReport) -> Iterator[str]:
    if run["reason"]:
        yield f"{run['reason']} ({run['by']})" if run["by"] else run["reason"]
    if run["cause"] != Cause.SCHEDULE:
        yield run["cause"]
    if run["retries"]:
        yield f"retry {run['retries']}"
    if run["holder"]:
        yield name_holder(run["holder"])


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
    where = f" on {run['host']}" if run["host"] else ""
    say([(f"{run['job']} at {clock(run['slot'])}{where}: ", "bold"), (heading, "")])
    for attempt in attempts if len(attempts) > 1 else ():
        cause = attempt["error"] or attempt["reason"]
        when = clock(attempt["started_at"] or attempt["ended_at"])
        say(
            [(f"{when} ", "dim"), styled(attempt["outcome"]), (f": {cause}" if cause else "", "")],
            indent=2,
        )
    text = last["output"] or (last["traceback"] if with_traceback else None) or ""
    for line in text.splitlines()[-_TAIL_LINES:]:
        say([(line.expandtabs()[:500], "dim")], indent=2)
