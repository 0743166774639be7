"""A file, outside Redis, in which jobs write down what really happened."""

import json
import os
import time
from collections import Counter
from pathlib import Path


class Ledger:
    def __init__(self, path):
        self.path = Path(path)
        self._notes = []
        self._offset = 0

    def write(self, event, **fields):
        line = json.dumps({"event": event, "at": time.time(), "pid": os.getpid(), **fields})
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(descriptor, f"{line}\n".encode())
        os.close(descriptor)

    def read(self, event=None, **wanted):
        if self.path.exists():
            with self.path.open("rb") as file:
                file.seek(self._offset)
                *lines, _ = file.read().split(b"\n")
            self._offset += sum(len(line) + 1 for line in lines)
            self._notes += map(json.loads, lines)
        wanted = wanted if event is None else {"event": event, **wanted}
        return [note for note in self._notes if wanted.items() <= note.items()]

    def slots(self, job):
        """The slot of each start, in seconds."""
        return [note["slot"] for note in self.read("start", job=job)]


def assert_each_once(slots, period=1):
    """No slot is doubled, and none between the first and the last is missing."""
    assert [slot for slot, count in Counter(slots).items() if count > 1] == []
    assert len(slots) == round((max(slots) - min(slots)) / period) + 1, sorted(slots)


def assert_no_overlap(notes):
    """Starts and ends, in the order in which they were written, take turns."""
    events = [note["event"] for note in notes if note["event"] in ("start", "end")]
    assert events == ["start", "end"] * (len(events) // 2)
