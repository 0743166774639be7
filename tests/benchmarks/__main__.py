"""Measures this scheduler beside the others, in one run: `make bench`."""

import argparse
import operator
import os
import platform
import sys
from importlib.metadata import version
from statistics import median

from . import alerts, bursts, lines, million, pages, reports, steady, tables, workers

MEASURES = {
    measure.__name__: measure
    for measure in (
        *(bursts.burst, bursts.traced, bursts.rabbitmq, bursts.distance, bursts.start_up),
        *(bursts.sharing, bursts.large, million.million, workers.throughput),
        *(
            steady.idle,
            steady.punctuality,
            steady.lock,
            steady.greenlets,
            steady.stops,
            steady.gate,
        ),
        *(lines.line, lines.long_line, lines.bystander),
        *(tables.rows, tables.sync, pages.page, reports.reports, alerts.flood),
    )
}


class Report:
    missed = 0

    def line(self, text):
        print(f"  {text}", flush=True)

    def sooner(self, what, ours, theirs, target, peer="RedBeat"):
        ratio = median(theirs) / median(ours)
        figures = f"{_spread(ours)} s, {peer} {_spread(theirs)} s: {ratio:.1f} times sooner"
        self._judge(f"{what}: {figures} (target {target})", ratio >= target)

    def within(self, what, ours, theirs, target):
        self._compare(what, ours, theirs, target, operator.le)

    def at_least(self, what, ours, theirs, target):
        self._compare(what, ours, theirs, target, operator.ge)

    def _compare(self, what, ours, theirs, target, meets):
        ratio = median(ours) / median(theirs)
        figures = f"{_spread(ours)} and {_spread(theirs)}: ratio {ratio:.2f}"
        self._judge(f"{what}: {figures} (target {target})", meets(ratio, target))

    def _judge(self, text, is_met):
        self.missed += not is_met
        self.line(text + ("" if is_met else "  MISSED"))


def _spread(values):
    middle = f"{median(values):.4g}"
    return middle if len(values) == 1 else f"{middle} [{min(values):.4g} to {max(values):.4g}]"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"of {', '.join(MEASURES)}; default: all")
    parser.add_argument("--repeats", type=int, default=3)
    options, report = parser.parse_args(), Report()
    if unknown := set(options.measures) - MEASURES.keys():
        parser.error(f"no measure is named {unknown.pop()!r}")
    versions = ", ".join(
        f"{n} {version(n)}" for n in ("celery", "kombu", "redis", "celery-redbeat")
    )
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    for name in options.measures or MEASURES:
        print(name, flush=True)
        MEASURES[name](report, options.repeats)
    sys.exit(f"{report.missed} target(s) missed" if report.missed else 0)


main()
