"""Where a job's runs and coming slots lie on its timeline."""

from collections import Counter
from datetime import datetime

import pytest

from celery_crond.settings import Settings
from celery_crond.util.times import HOUR, MINUTE, to_iso, to_ms
from celery_crond.web.page_control import PageControl, PageInventory
from celery_crond.web.timeline_window import make_window
from tests.store.driver import FAILURE, SUCCESS


class Job:
    """One job on a beat, from the start of an hour on."""

    def __init__(self, beats, schedule, history_limit=50, **keys):
        self._beats, self.store = beats, beats.store
        self.store.now += HOUR - self.store.now % HOUR
        self.start = self.store.now
        entry = {"task": "work", "schedule": schedule, **keys}
        beat = beats.start(beat_schedule={"a": entry}, crond_history_limit=history_limit)
        self.control = PageControl(PageInventory(Settings(beat.app)), "test")

    def run_after(self, span, ending=SUCCESS):
        self.store.now += span - 1000
        for ticket in self._beats.run_for(1):
            self.store.finish(self.store.start(ticket), ending)

    def spans(self, step, count):
        edges = [self.start + index * step for index in range(count + 1)]
        return self.control.timelines([self.control.show("a")], edges, self.store.now)["a"]

    def looks(self, step, count):
        spans = self.spans(step, count)
        return [span.outcome or ("coming" if span.coming else None) for span in spans]


def test_runs_missed_ranges_and_coming_slots_lie_at_their_slots(beats):
    job = Job(beats, "0 */2 * * *", start="2020-01-01")
    hours = 1 if job.start % (2 * HOUR) else 2
    job.start += hours * HOUR
    job.run_after(hours * HOUR, FAILURE)
    job.run_after(6 * HOUR)
    wanted = ["failed", None, "missed", None, "missed", None, "succeeded", None, "coming", None]
    assert job.looks(HOUR, 10) == wanted
    (whole,) = job.spans(10 * HOUR, 1)
    assert (whole.outcome, whole.counts) == ("failed", Counter(failed=1, missed=2, succeeded=1))

    job.control.rerun("a", to_iso(job.start))
    job.run_after(1000)
    job.control.pause("a")
    assert job.looks(HOUR, 10) == ["succeeded", *wanted[1:7], None, None, None]


def test_a_missed_slot_that_was_backfilled_is_no_longer_shown_as_missed(beats):
    job = Job(beats, "0 * * * *")
    job.run_after(4 * HOUR)
    assert job.looks(HOUR, 5) == [None, "missed", "missed", "missed", "succeeded"]
    job.control.backfill("a", to_iso(job.start + HOUR), to_iso(job.start + 2 * HOUR))
    job.run_after(1000)
    assert job.looks(HOUR, 5) == [None, "succeeded", "succeeded", "missed", "succeeded"]
    assert job.spans(5 * HOUR, 1)[0].counts == Counter(succeeded=3, missed=1)


def test_runs_that_history_has_let_go_are_counted_once_by_their_hour(beats):
    job = Job(beats, "*/10 * * * *", history_limit=3)
    for number in range(1, 18):
        job.run_after(10 * MINUTE, FAILURE if number == 13 else SUCCESS)
    assert [span.counts for span in job.spans(HOUR, 3)] == [
        Counter(succeeded=5),
        Counter(succeeded=6),
        Counter(succeeded=5, failed=1),
    ]
    last_hour = job.spans(10 * MINUTE, 18)[12:]
    assert [span.outcome or span.is_forgotten for span in last_hour] == [
        *(True, "failed", True),
        *["succeeded"] * 3,
    ]


def test_an_excluded_day_has_no_coming_slot(beats):
    today = to_iso(beats.store.now)[:10]
    job = Job(beats, "30 * * * *", exclude=[today])
    spans = job.spans(HOUR, 30)
    assert [bool(span.coming) for span in spans] == [
        not to_iso(span.start).startswith(today) for span in spans
    ]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "America/St_Johns", "Europe/Berlin"])
@pytest.mark.parametrize("name", ["hour", "day", "week"])
def test_a_window_reaches_back_its_whole_length_through_a_clock_change(zone, name):
    now = to_ms(datetime.fromisoformat("2030-03-31T01:17:05+00:00"))
    window = make_window(name, now, zone)
    length = {"hour": HOUR, "day": 24 * HOUR, "week": 168 * HOUR}[name]
    assert window.edges[0] <= now - length
    assert window.edges[window.present] <= now < window.edges[window.present + 1]
    assert name == "hour" or all(edge % HOUR == 0 for edge in window.edges)
    assert sum(map(bool, window.labels)) >= 4
