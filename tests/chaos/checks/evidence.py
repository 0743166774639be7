"""What a fault run leaves to be checked, and what the checks have found in it."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple


class Struck(NamedTuple):
    kind: str
    target: str
    start: float
    end: float


class Evidence:
    """A slot is in milliseconds, and any other time in seconds."""

    def __init__(self, world, struck, until):
        self.world, self.store, self.operator = world, world.store, world.operator
        self.struck = struck
        # The last slot that must have a record.
        self.until = until
        self.notes = _read_ledger(world)
        # For each job and each of its slots, when that happened.
        self.starts = defaultdict(lambda: defaultdict(list))
        self.successes = defaultdict(lambda: defaultdict(list))
        for note in self.notes:
            if note["event"] == "start":
                self.starts[note["job"]][note["slot"]].append(note["at"])
            elif note["event"] == "done":
                self.successes[note["job"]][note["slot"]].append(note["at"])

    def faults_between(self, start, end, targets):
        """A broken crontab must not disturb the process that has it, so it is left out."""
        faults = [fault for fault in self.struck if fault.kind != "break_crontab"]
        faults = [fault for fault in faults if fault.target in targets]
        return [fault for fault in faults if fault.start <= end and fault.end >= start]


class Findings:
    def __init__(self, evidence):
        self.faults, self.dropped = evidence.struck, evidence.world.dropped
        self.runs = sum(note["event"] == "start" for note in evidence.notes)
        self.violations = defaultdict(list)
        self.excused, self.outcomes, self.alerts = Counter(), Counter(), Counter()

    def judge(self, violation, detail, excuse=None):
        if excuse:
            self.excused[f"{violation} ({excuse})"] += 1
        else:
            self.violations[violation].append(str(detail))


def _read_ledger(world):
    notes, at = [note for note in world.ledger.read() if "job" in note], 0
    for note in notes:
        # A command writes its slot as text, and no time: that of the line before is near enough.
        at = note.setdefault("at", at)
        seconds = datetime.fromisoformat(note["iso"]).timestamp() if "iso" in note else note["slot"]
        note["slot"] = round(seconds * 1000)
        if "host" in note:
            note["job"] += f"@{note.pop('host')}"
    return notes
