"""Runs real beats and workers under seeded faults, and checks every slot: `make chaos`."""

import argparse
import logging
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from .brokers import BROKERS
from .run import run_faults


class Totals:
    def __init__(self):
        self.runs = self.dropped = self.seconds = 0
        self.faults, self.outcomes, self.alerts = Counter(), Counter(), Counter()
        self.excused, self.violations = Counter(), Counter()

    def add(self, findings, seconds):
        self.runs += findings.runs
        self.dropped += findings.dropped
        self.seconds += seconds
        for fault in findings.faults:
            self.faults[f"{fault.kind} {fault.target.partition('-')[0]}"] += 1
        self.outcomes += findings.outcomes
        self.alerts += findings.alerts
        self.excused += findings.excused
        self.violations.update({name: len(found) for name, found in findings.violations.items()})

    def show(self, title):
        print(
            f"\n{title}: {self.runs} runs in {self.seconds:.0f} s "
            f"under {self.faults.total()} faults, which dropped {self.dropped} messages"
        )
        show_counts("Faults", self.faults)
        show_counts("Slots", self.outcomes)
        show_counts("Alerts", self.alerts)
        show_counts("Excused", self.excused)
        show_counts("Violations", self.violations)


def show_counts(title, counts):
    print(f"{title}: {', '.join(f'{n} {name}' for name, n in counts.most_common()) or 'none'}")


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", choices=BROKERS, nargs="+", default=list(BROKERS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2], help="for each broker")
    parser.add_argument("--faults", type=int, default=500, help="for each seed")
    parser.add_argument("--pace", type=float, default=0.85, help="the seconds between faults")
    parser.add_argument(
        "--plain-jobs", type=int, default=13, help="for each catch-up policy, at 5 slots a second"
    )
    parser.add_argument("--mode", choices=["normal", "stock", "no-gate"], default="normal")
    return parser.parse_args()


def run_seed(options, broker, seed):
    folder = Path(tempfile.mkdtemp(prefix=f"chaos-{broker}-{seed}-"))
    findings = run_faults(
        folder,
        seed,
        options.faults,
        broker=broker,
        mode=options.mode,
        plain_copies=options.plain_jobs,
        pace=options.pace,
    )
    print(f"{broker}, seed {seed}: {findings.runs} runs, {len(findings.faults)} faults", flush=True)
    for violation, details in findings.violations.items():
        print(f"  {violation}, {len(details)} times:", *details[:5], sep="\n    ", flush=True)
    if findings.violations:
        (folder / "faults").write_text("".join(f"{fault}\n" for fault in findings.faults))
        print(f"  The ledger, the faults and the logs are in {folder}")
    else:
        shutil.rmtree(folder)
    return findings


def main():
    options = read_options()
    logging.getLogger("celery_crond").setLevel(logging.ERROR)  # The operator is this program.
    by_broker, in_all = {broker: Totals() for broker in options.broker}, Totals()
    for broker in options.broker:
        for seed in options.seeds:
            began = time.monotonic()
            findings = run_seed(options, broker, seed)
            for totals in (by_broker[broker], in_all):
                totals.add(findings, time.monotonic() - began)
    for broker, totals in by_broker.items():
        totals.show(f"With {broker}")
    if len(by_broker) > 1:
        in_all.show("In all")
    sys.exit(bool(in_all.violations))


main()
