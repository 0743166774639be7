"""How single values look: an outcome, a time, a holder."""

from celery_crond.cli.screen import LINE_BREAK, Piece
from celery_crond.runs.ending import HolderSummary
from celery_crond.runs.outcomes import Outcome

MARKS: dict[str, Piece] = {
    Outcome.SUCCEEDED: ("✓", "green"),
    Outcome.FAILED: ("✗", "red"),
    Outcome.TIMED_OUT: ("T", "red"),
    Outcome.LOST: ("L", "red"),
    Outcome.STOPPED: ("■", "yellow"),
    Outcome.EXPIRED: ("E", "yellow"),
    Outcome.SKIPPED: ("s", "yellow"),
    Outcome.MISSED: ("m", "yellow"),
    Outcome.RUNNING: (">", "cyan"),
    Outcome.SENT: ("·", "cyan"),
}
# For an outcome that a newer release has written.
UNKNOWN_MARK: Piece = ("?", "")
_STYLES = {outcome: style for outcome, (_, style) in MARKS.items()} | {
    **dict.fromkeys(("overdue", "broken", "DEAD", "error", "refused"), "red"),
    **dict.fromkeys(
        ("paused", "undeclared", "disabled", "standby", "obsolete", "UNKNOWN", "warning"), "yellow"
    ),
    "ALIVE": "green",
}


def styled(word: str) -> Piece:
    return word, _STYLES.get(word, "")


def two_lines(first: str | None, second: str | None) -> list[Piece]:
    """The second line is left out if it says nothing new."""
    pieces = [(first or "", "")]
    if second and second.lower() != (first or "").lower():
        pieces += [LINE_BREAK, (second, "dim")]
    return pieces


def clock(iso: str | None) -> str:
    if iso is None:
        return "-"
    return f"{wall_clock(iso)} {'UTC' if iso.endswith('+00:00') else iso[-6:]}"


def wall_clock(iso: str | None) -> str:
    """For where the zone stands beside it."""
    return iso[:19].replace("T", " ") if iso else "-"


def name_holder(holder: HolderSummary | None) -> str:
    return f"pid {holder['pid']} on {holder['host']}" if holder else "unknown"
