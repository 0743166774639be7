"""Runs real beats and workers under seeded faults, and checks every slot: `make chaos`."""

import argparse
import logging
import shutil
import sys
import tempfile
from collections import Counter

from .run import run_faults


def show(title, counts):
    print(f"{title}: {', '.join(f'{n} {name}' for name, n in counts.most_common()) or 'none'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--faults", type=int, default=200, help="for each seed")
    parser.add_argument("--mode", choices=["normal", "stock", "no-gate"], default="normal")
    options, runs, dropped = parser.parse_args(), 0, 0
    logging.getLogger("celery_crond").setLevel(logging.ERROR)  # The stops are this program's.
    faults, outcomes, excused, violations = Counter(), Counter(), Counter(), Counter()
    for seed in options.seeds:
        folder = tempfile.mkdtemp(prefix=f"chaos-{seed}-")
        result = run_faults(folder, seed, options.faults, mode=options.mode)
        print(f"seed {seed}: {result.runs} runs, {len(result.faults)} faults", flush=True)
        runs, dropped = runs + result.runs, dropped + result.dropped
        faults.update(f"{f.kind} {f.target.partition('-')[0]}" for f in result.faults)
        outcomes += result.outcomes
        excused += result.excused
        for violation, details in result.violations.items():
            violations[violation] += len(details)
            print(f"  {violation}, {len(details)} times:", *details[:5], sep="\n    ", flush=True)
        if result.violations:
            with open(f"{folder}/faults", "w") as file:
                print(*result.faults, sep="\n", file=file)
            print(f"  The ledger, the faults and the logs are in {folder}")
        else:
            shutil.rmtree(folder)
    print(f"\n{runs} runs under {faults.total()} faults, which dropped {dropped} messages")
    show("Faults", faults)
    show("Slots", outcomes)
    show("Excused", excused)
    show("Violations", violations)
    sys.exit(bool(violations))


main()
