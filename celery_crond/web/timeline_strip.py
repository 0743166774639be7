"""How a job's timeline looks: one cell for each of its spans."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from celery_crond.control.timeline import Span
from celery_crond.runs.outcomes import Outcome
from celery_crond.web.formats import clock, words
from celery_crond.web.links import link
from celery_crond.web.timeline_window import Window

# "other" is an outcome that a newer release has written.
_LOOKS = (*(outcome.value for outcome in Outcome), "other", "coming", "forgotten")


class Cell(NamedTuple):
    # Its classes in the style sheet.
    look: str = ""
    title: str = ""
    link: str | None = None


class Strip(NamedTuple):
    # For a screen reader.
    summary: str
    cells: list[Cell]


def draw_strip(job: str, spans: Sequence[Span], window: Window) -> Strip:
    cells = [_draw_cell(job, span, name) for span, name in zip(spans, window.names, strict=True)]
    present = cells[window.present]
    cells[window.present] = present._replace(look=f"{present.look} present")
    totals = Counter[str]()
    for span in spans:
        totals.update(span.counts)
    return Strip(f"The last {window.name}: {_spell(totals) or 'no runs'}", cells)


def list_looks(timelines: Iterable[Sequence[Span]]) -> list[str]:
    """Those that a legend has to explain."""
    seen = {_pick_look(span) for spans in timelines for span in spans}
    return [look for look in _LOOKS if look in seen]


def _pick_look(span: Span) -> str:
    if outcome := span.outcome:
        return outcome if outcome in _LOOKS else "other"
    if span.coming is not None:
        return "coming"
    return "forgotten" if span.is_forgotten else ""


def _draw_cell(job: str, span: Span, span_name: str) -> Cell:
    look = _pick_look(span)
    if span.outcome:
        key = span.keys.get(span.outcome)
        title = f"{span_name}: {_spell(span.counts)}"
        return Cell(look, title, key and link("run", job=job, run=key))
    if span.coming is not None:
        return Cell(look, f"Coming at {clock(span.coming)}")
    return Cell(look, f"{span_name}: history does not go back this far" if look else "")


def _spell(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {words(outcome)}" for outcome, count in counts.most_common())
