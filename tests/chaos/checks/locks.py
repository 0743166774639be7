"""Checks that each lock had one holder at a time, and that its fencing tokens rose."""

from collections import defaultdict
from itertools import pairwise

from ..jobs import LEASE


def check_locks(evidence, excuses, findings):
    holders = defaultdict(list)
    for note in evidence.notes:
        lock = evidence.world.jobs[note["job"]].lock
        if lock and note["event"] == "start":
            holders[lock].append(note)
        elif lock and note["event"] == "end":
            _check_no_later_holder(holders[lock], note, excuses, findings)
    for starts in holders.values():
        for first, second in pairwise(starts):
            if "fence" in first and first["fence"] >= second["fence"]:
                excuse = _excuse_overlap(excuses, first, second)
                findings.judge("fence out of order", f"{first} and {second}", excuse)


def _check_no_later_holder(starts, end, excuses, findings):
    """A killed holder writes no end. One that ends after a later start overlapped with it."""
    next_start = None
    for start in reversed(starts):
        if (start["job"], start["slot"]) == (end["job"], end["slot"]):
            if next_start:
                excuse = _excuse_overlap(excuses, start, end)
                findings.judge("two holders", f"{start} and {next_start}", excuse)
            return
        next_start = start


def _excuse_overlap(excuses, first, last):
    start, end = first["at"], last["at"]
    return excuses.lost_data(start - LEASE, end) or excuses.frozen_worker(start, end)
