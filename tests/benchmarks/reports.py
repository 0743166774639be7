"""What an operator's reports cost as the number of jobs grows."""

import time
from contextlib import ExitStack, suppress
from statistics import median

import psutil

from .pages import UNWELL, WELL, Site
from .rig import open_rig, peak_megabytes

SIZES = (10_000, 1_000_000)
DECLARED_SIZES = (1_000, 100_000)
LISTED = 100_000
CALLS = 7
FAILING = 100
MOST_SCRIPT_MS = 20


class Desk:
    """The four reports on one store, each from a process that has loaded the configuration."""

    def __init__(self, rig, size, is_declared):
        self.rig, self.size = rig, size
        # From the start, so that the scripts that add the jobs count too.
        rig.log_slow_scripts()
        self.site, self.control = Site(rig, size, is_declared), rig.control
        self.verdict = WELL

    def fail(self, count):
        self.site.fail_some(every=self.size // count)
        self.verdict = UNWELL

    def health(self):
        assert self.control.health(jobs=True)["ok"]

    def list(self):
        assert len(self.control.list(limit=50)) == 50

    def metrics(self):
        assert "crond_store_up 1" in self.control.metrics()

    def page(self):
        self.site.time_load(self.verdict)


def time_ms(action, desk):
    started = time.perf_counter()
    action(desk)
    return (time.perf_counter() - started) * 1000


def time_in_turns(action, desks, calls):
    """The times of each desk. The first call is left out, as it may load the configuration."""
    rounds = [[time_ms(action, desk) for desk in desks] for _ in range(calls + 1)]
    return zip(*rounds[1:], strict=True)


def name_measure(what, action, desks):
    return f"{what}, {action.__name__}: ms at {desks[1].size:,} jobs and at {desks[0].size:,}"


def compare(report, what, desks, actions, calls):
    for action in actions:
        small, large = time_in_turns(action, desks, calls)
        report.within(name_measure(what, action, desks), large, small, 3)


def measure(report, kind, desks, actions, calls):
    compare(report, f"{kind}, all well", desks, actions, calls)
    for desk in desks:
        desk.fail(FAILING)
    compare(report, f"{kind}, {FAILING} failing", desks, actions, calls)
    # This has no target, as the trouble itself grows with the number of jobs.
    desks[-1].fail(desks[-1].size // 100)
    for action in actions:
        small, large = map(median, time_in_turns(action, desks, calls))
        what = name_measure(f"{kind}, one in a hundred of the larger failing", action, desks)
        report.line(f"{what}: {large:.4g} and {small:.4g}: ratio {large / small:.2f}")
    slowest = desks[-1].rig.slowest_script_ms()
    report.within(
        f"{kind}: ms of the slowest script, and the limit", [slowest], [MOST_SCRIPT_MS], 1
    )


def measure_full_list(report):
    with open_rig(0) as rig:
        Site(rig, LISTED, is_declared=False)
        for words in (["list"], ["list", "--json"]):
            started = time.perf_counter()
            process = rig.start(*rig.celery("crond", *words))
            megabytes = watch_peak_megabytes(process)
            assert process.wait() == 0
            taken, printed = time.perf_counter() - started, process.log.stat().st_size / 2**20
            figures = f"{taken:.1f} s and {megabytes:.0f} MB, to print {printed:.0f} MB"
            report.line(f"crond {' '.join(words)} at {LISTED:,} jobs: {figures}")


def watch_peak_megabytes(process):
    """Until it ends, as the figure goes with the process."""
    peak = 0
    while process.poll() is None:
        with suppress(TypeError, OSError, psutil.Error):  # It has ended just now.
            peak = peak_megabytes(process)
        time.sleep(0.02)
    return peak


def reports(report, repeats):
    all_four = (Desk.health, Desk.list, Desk.metrics, Desk.page)
    # Each declared job has series of its own, so there a scrape must grow with their number.
    without_metrics = (Desk.health, Desk.list, Desk.page)
    for kind, sizes, actions in (
        ("added", SIZES, all_four),
        ("declared", DECLARED_SIZES, without_metrics),
    ):
        with ExitStack() as stack:
            is_declared = kind == "declared"
            desks = [Desk(stack.enter_context(open_rig(0)), size, is_declared) for size in sizes]
            measure(report, kind, desks, actions, repeats * CALLS)
            for desk in desks if is_declared else ():
                taken = time_ms(Desk.metrics, desk) / 1000
                report.line(f"declared, a first scrape: {taken:.1f} s at {desk.size:,} jobs")
    measure_full_list(report)
