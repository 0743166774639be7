"""Checks that each slot has a record, and that the record fits the ledger and the job."""

import math
from itertools import pairwise

from ..jobs import EDITED_OFFSETS
from .excuses import NOTICED_WITHIN

_NOT_RUN = ("missed", "skipped")
# The only ways in which a run may be stopped, as the job and the reason.
_STOPS = {("stopped", "operator"), ("replaced", "replaced")}


class SlotCheck:
    def __init__(self, evidence, excuses, findings):
        self._evidence, self._excuses, self._findings = evidence, excuses, findings
        self._judge = findings.judge

    def check(self):
        for name, job in self._evidence.world.jobs.items():
            records = self._find_records(name, job)
            known = {*records, *self._evidence.starts[name]}
            known = sorted(slot for slot in known if slot <= self._evidence.until)
            for slot in self._list_slots(name, job, known):
                self._check_slot(name, job, slot, records.get(slot))

    def _find_records(self, name, job):
        """By slot. A slot's own record counts for more than a range that has it."""
        store, records = self._evidence.store, {}
        for (first, last), record in store.ranges[name].items():
            records |= dict.fromkeys(range(first, last + 1, job.period), record)
        return records | store.records[name]

    def _list_slots(self, name, job, known):
        """Those that must have a record. `known` are those that have one, or have started."""
        if job.origin == "one-off":
            slot = self._evidence.operator.one_offs[name].slot
            return [slot] if slot <= self._evidence.until else []
        if job.outcome is None:
            if known:
                self._judge("has slots though disabled", f"{name} {known}")
            return []
        if not known:
            if not name.startswith("only-in"):
                self._judge("never ran", name)
            return []
        if name == "edited":
            self._check_one_timing(known)
            return known
        for slot in known:
            if slot % job.period != job.offset:
                self._judge("off its grid", f"{name} {slot}")
        if name == "sometimes-in-group":
            return self._list_slots_in_group(name, job, known)
        last = known[-1] if name.startswith("only-in") else self._evidence.until
        return range(known[0], last + 1, job.period)

    def _list_slots_in_group(self, name, job, known):
        """From each time that it was added, to the last slot that a beat claimed in that stay."""
        breaks, slots = self._evidence.operator.breaks[name], set(known)
        added = [known[0], *(each.ended.end * 1000 for each in breaks)]
        removed = [*(each.began.end * 1000 for each in breaks), math.inf]
        for since, until in zip(added, removed, strict=True):
            last = max((slot for slot in known if slot <= until), default=0)
            slots.update(range(last, math.ceil(since) - 1, -job.period))
        return sorted(slots)

    def _check_slot(self, name, job, slot, record):
        has_started = bool(self._evidence.starts[name].get(slot))
        is_absent = record is None or record.get("reason") in ("host_gone", "no_host")
        lacks_host = job.host and is_absent and not has_started
        if lacks_host and self._excuses.was_away(job.host, slot, record):
            self._findings.excused["a host was away"] += 1
        elif record is None:
            violation = "ran without a record" if has_started else "missing without a reason"
            excuse = self._excuses.forgotten_slot(name, slot)
            if lacks_host:
                excuse = excuse or self._excuses.forgotten_host(job.host, slot)
            self._judge(violation, f"{name} {slot}", excuse)
        else:
            outcome, reason = record["outcome"], record.get("reason")
            self._findings.outcomes[f"{outcome} ({reason})" if reason else outcome] += 1
            if problem := self._find_problem(name, job, slot, record, has_started):
                violation, excuse = problem
                self._judge(violation, f"{name} {slot} {record}", excuse)

    def _find_problem(self, name, job, slot, record, has_started):
        """Returns the violation and its excuse, if the record is not as it should be."""
        outcome, reason, ended = record["outcome"], record.get("reason"), record["ended"] / 1000
        if outcome in _NOT_RUN and has_started and not record.get("attempted"):
            return "ran but recorded as not run", self._excuses.lost_data(slot / 1000, ended + 60)
        if outcome in _NOT_RUN:
            return self._find_problem_of_skip(name, job, slot, record)
        if outcome == "stopped":
            return self._find_problem_of_stop(name, slot, record)
        if reason == "store_reset":
            excuse = self._excuses.lost_data(slot / 1000 - NOTICED_WITHIN, ended)
            return "lost with the store's data", excuse
        if outcome == "succeeded" and job.outcome in ("failed", "timed_out"):
            return "succeeded though it can't", None
        if outcome == job.outcome == "timed_out":
            return None  # In a frozen worker, the time can be up before the body's first line.
        if outcome in ("succeeded", job.outcome):
            return None if has_started else ("recorded but did not run", None)
        if job.retries:
            return "failed with retries left", None
        # The times of a run that a worker has restored are those at which it told the store.
        begun = slot if record.get("is_recalled") else record.get("started", slot)
        if not self._excuses.could_be_lost(reason, begun / 1000, ended):
            return "lost without a cause", None
        return None

    def _find_problem_of_stop(self, name, slot, record):
        if (name, record["reason"]) in _STOPS:
            return None
        if (name, record["reason"]) == ("replaced", "operator"):
            # Only the store knows the reason for a stop. If it has forgotten, the worker guesses.
            excuse = self._excuses.lost_data(slot / 1000, record["ended"] / 1000)
            return "stopped for another reason", excuse
        return "stopped by no one", None

    def _find_problem_of_skip(self, name, job, slot, record):
        reason = record.get("reason")
        if (name, reason) in (("excluded", "excluded"), ("always-paused", "paused")):
            return None
        if (name, reason) in (("sometimes-paused", "paused"), ("sometimes-in-group", "removed")):
            return self._find_problem_of_break(name, slot, record)
        if job.catch_up == "all":
            return "dropped under catch_up=all", None
        if job.origin == "one-off" or reason in ("excluded", "paused", "disabled", "removed"):
            return "skipped without a cause", None
        return None

    def _find_problem_of_break(self, name, slot, record):
        """A break also covers the slots that were still owed when it began."""
        breaks = self._evidence.operator.breaks[name]
        breaks = [each for each in breaks if each.began.start <= record["ended"] / 1000]
        if any(slot / 1000 <= each.ended.end for each in breaks):
            return None
        excuses = (self._excuses.forgotten_resume(each.ended, slot) for each in breaks)
        return "skipped after its break", next(filter(None, excuses), None)

    def _check_one_timing(self, slots):
        """Two timings at once would halve the distance between slots, and none would widen it."""
        assert all(slot % 1000 in EDITED_OFFSETS for slot in slots)
        for (a, b), (_, c) in pairwise(pairwise(slots)):
            excuse = self._excuses.lost_data(a / 1000 - 10, c / 1000 + 10)
            if b - a > 1500:
                forgotten = self._excuses.forgotten_run_between("edited", a, b)
                self._judge("followed neither timing", f"{a} to {b}", excuse or forgotten)
            if c - a <= 1000:
                self._judge("followed both timings", f"{a} to {c}", excuse)
