"""The bars of a job's charts."""

from collections.abc import Sequence
from typing import NamedTuple

from celery_crond.control.reports import RunReport
from celery_crond.runs.outcomes import Outcome
from celery_crond.runs.states import Cause

# In seconds. A chart's top is the first of these that its highest bar fits under.
_ROUND_SPANS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600)
_FEWEST_PLACES = 20
# In percent of the chart's height, so that a bar is never too low to see.
_LOWEST_BAR = 2


class Bar(NamedTuple):
    run: RunReport
    seconds: float
    # In percent of the chart.
    left: float
    width: float
    height: float


class Chart(NamedTuple):
    bars: list[Bar]
    top: float
    median: float
    highest: float


def chart_durations(runs: Sequence[RunReport]) -> Chart | None:
    ended = (run for run in runs if run["outcome"] not in (Outcome.RUNNING, Outcome.SKIPPED))
    return _make_chart([(run, run["duration"]) for run in ended if run["duration"] is not None])


def chart_delays(runs: Sequence[RunReport]) -> Chart | None:
    """A backfill or a rerun starts long after its slot on purpose."""
    on_time = (run for run in runs if run["cause"] not in (Cause.BACKFILL, Cause.RERUN))
    return _make_chart([(run, max(run["delay"], 0)) for run in on_time if run["delay"] is not None])


def _make_chart(newest_first: Sequence[tuple[RunReport, float]]) -> Chart | None:
    if not newest_first:
        return None
    values = sorted(seconds for _, seconds in newest_first)
    top = next((span for span in _ROUND_SPANS if span >= values[-1]), values[-1])
    place = 100 / max(len(values), _FEWEST_PLACES)
    bars = [
        Bar(
            run,
            seconds,
            left=round(100 - (age + 0.85) * place, 2),
            width=round(place * 0.7, 2),
            height=round(max(seconds / top * 100, _LOWEST_BAR), 2),
        )
        for age, (run, seconds) in enumerate(newest_first)
    ]
    return Chart(bars, top, values[len(values) // 2], values[-1])
