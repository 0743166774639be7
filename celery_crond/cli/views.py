"""How each report looks."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from celery_crond.cli import run_views
from celery_crond.cli.cells import (
    MARKS,
    UNKNOWN_MARK,
    clock,
    name_holder,
    styled,
    two_lines,
    wall_clock,
)
from celery_crond.cli.screen import LINE_BREAK, Cell, Column, Piece, Row, say, show_rows, show_table
from celery_crond.control.crontabs import describe_versions
from celery_crond.control.reports import (
    ActionReport,
    ChannelReport,
    ComingSlot,
    HostsReport,
    HourReport,
    JobDetails,
    JobSummary,
    LockReport,
    OutageForecast,
    Problem,
    ProcessReport,
    SentRun,
    SlotRange,
    StopReport,
    warning_of,
)
from celery_crond.util.text import printable
from celery_crond.util.times import SECOND, format_duration

_LONGEST_CAPTION = 60


def jobs(found: Iterator[JobSummary]) -> None:
    if (first := next(found, None)) is None:
        return say("No jobs.")
    columns = [
        Column("JOB", 20, has_names=True),
        Column("SCHEDULE"),
        Column("NEXT", 19, wraps=False),
        Column("STATE", 10, wraps=False),
        Column("RECENT", 10, wraps=False),
    ]
    seen: set[str] = set()

    def make_row(job: JobSummary) -> Row:
        seen.update(job["recent"])
        cells: list[Cell] = [
            two_lines(job["name"], _caption(job)),
            two_lines(job["schedule"], job["problem"] or job["description"]),
            two_lines(wall_clock(job["next"]).removesuffix(":00"), job["timezone"]),
            [styled(job["state"])],
            [MARKS.get(outcome, UNKNOWN_MARK) for outcome in job["recent"]],
        ]
        return Row(cells, _footnote(job))

    show_rows(columns, map(make_row, chain([first], found)))
    legend: list[Piece] = []
    for outcome, mark in MARKS.items():
        if outcome in seen:
            legend += [mark, (f" {outcome}  ", "dim")]
    if legend:
        say("")
        say(legend)
    return None


def _footnote(job: JobSummary) -> str | None:
    """Its command, as this app has it."""
    waiting = [each["job"] for each in job["versions"] if each["line"] and not each["in_force"]]
    if job["command"] is None:
        return f"another version of {waiting[0]}" if waiting else None
    command = " ".join(job["command"].split())
    return f"not in force: $ {command}" if waiting else f"$ {command}"


def _caption(job: JobSummary) -> str:
    about = " ".join((job["about"] or "").split())
    if len(about) > _LONGEST_CAPTION:
        about = textwrap.shorten(about, _LONGEST_CAPTION, placeholder="…")
    return " ".join([about, *(f"#{tag}" for tag in job["tags"])]).strip()


def job(found: JobDetails) -> None:
    pause, edit, lock = found["pause"], found["last_edit"], found["lock"]
    facts: dict[str, Cell] = {
        "job": found["name"],
        "description": found["about"] and " ".join(found["about"].split()),
        "tags": ", ".join(found["tags"]),
        "state": [styled(found["state"])],
        "paused": f"{clock(pause['since'])} by {pause['by']}  {pause['note']}" if pause else None,
        "problem": found["problem"],
        "schedule": two_lines(found["schedule"], found["description"]),
        "zone": found["timezone"],
        "next": clock(found["next"]),
        "checkpoint": found["checkpoint"] and clock(found["checkpoint"]),
        "edited": f"{clock(edit['at'])}, from {edit['old']} to {edit['new']}" if edit else None,
        "last action": _describe_action(found["actions"][0]) if found["actions"] else None,
        "source": found["source"],
        "group": found["group"],
        "last 7 days": _add_up(found["hours"]),
        **{name: _spell(value) for name, value in (found["definition"] or {}).items()},
        "hosts": None if found["hosts"] is None else ", ".join(found["hosts"]) or "none",
        "versions": describe_versions(found["versions"]) if found["versions"] else None,
        "held by": f"{name_holder(lock['holder'])} ({lock['verdict']}: {lock['reason']})"
        if lock
        else None,
    }
    rows: list[list[Cell]] = [[[(name, "bold")], value] for name, value in facts.items() if value]
    show_table([Column("", wraps=False), Column("")], rows)
    say("")
    run_views.runs(found["runs"], with_names=False)


def _describe_action(action: ActionReport) -> str:
    return f"{clock(action['at'])}, {action['action']} by {action['by']}  {action['detail'] or ''}"


def _add_up(hours: Sequence[HourReport]) -> str:
    totals = sum((Counter(hour["counts"]) for hour in hours), Counter[str]())
    return ", ".join(f"{count} {outcome}" for outcome, count in totals.most_common())


def stop(found: StopReport) -> None:
    for run in found["stopping"]:
        say(f"Stopping {run['job']} for {run['slot']}{on_hosts(run)}.")
    for run in found["cannot_stop"]:
        say(f"{run['job']} for {run['slot']} goes on: its worker has release 0.1.0.")
    if found["dropped"]:
        say(f"Dropped {found['dropped']} waiting run(s).")


def on_hosts(run: SentRun) -> str:
    return printable(f" on {', '.join(run['hosts'])}") if "hosts" in run else ""


def coming(found: Sequence[ComingSlot]) -> None:
    if not found:
        return say("No slot is left.")
    rows: list[list[Cell]] = [
        [
            f"{wall_clock(slot['slot'])} {slot['slot'][-6:]}",
            wall_clock(slot["utc"]),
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
    rows += [[[("send", "green")], clock(slot), ""] for slot in found["send"]]
    rows.append(["next", clock(found["next"]), ""])
    say(f"With catch_up={found['catch_up']!r}:")
    show_table([Column("", 4), Column("", 29, False), Column("")], rows)


def locks(found: Sequence[LockReport]) -> None:
    if not found:
        return say("No lock is held.")
    rows: list[list[Cell]] = [
        [
            lock["name"],
            [styled(lock["verdict"]), LINE_BREAK, (lock["reason"], "dim")],
            two_lines(
                name_holder(lock["holder"]),
                f"since {clock(lock['holder']['since'])}" if lock["holder"] else None,
            ),
        ]
        for lock in found
    ]
    return show_table(
        [Column("LOCK", 27, has_names=True), Column("VERDICT", 20, False), Column("HOLDER", 29)],
        rows,
    )


def hosts(found: HostsReport) -> None:
    rows = [
        _process_row("beat", beat, f"{beat['jobs']} job(s), {beat['schedule'][:6]}")
        for beat in found["beats"]
    ]
    rows += [_process_row("worker", worker, "") for worker in found["hosts"]]
    titles = ("ROLE", "HOST", "PID", "SEEN", "SCHEDULE")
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


def channels(found: Sequence[ChannelReport]) -> None:
    rows: list[list[Cell]] = []
    for channel in found:
        all_well = "sent" if channel["waiting"] is None else "ok"
        state = [(channel["error"], "red") if channel["error"] else (all_well, "green")]
        if channel["waiting"]:
            state += [LINE_BREAK, (f"{channel['waiting']:,} waiting", "dim")]
        rows.append([channel["name"], channel["service"], state])
    show_table([Column("CHANNEL"), Column("SERVICE"), Column("STATE")], rows)


def problems(found: Sequence[Problem]) -> None:
    for problem in found:
        say([styled(problem["level"]), (f": {problem['message']}", "")])


def _range(gap: SlotRange) -> Cell:
    first, last = clock(gap["slot"]), clock(gap["last_slot"])
    return [(first, ""), LINE_BREAK, (f"to {last}", "")] if gap["slots"] > 1 else first


def _process_row(role: str, process: ProcessReport, schedule: str) -> list[Cell]:
    return [role, process["host"], str(process["pid"]), clock(process["seen"]), schedule]


def _spell(value: object) -> str:
    if isinstance(value, float):
        return format_duration(round(value * SECOND))
    return (", ".join(value) or "none") if isinstance(value, list) else str(value)
