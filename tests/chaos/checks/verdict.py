"""Holds the ledger, which says what ran, against the store's records and the list of faults."""

from ..jobs import HISTORY
from .alerts import check_alerts
from .evidence import Findings
from .excuses import Excuses
from .locks import check_locks
from .slots import SlotCheck
from .starts import check_starts

# What the store keeps for a day about a one-off that has run.
_ENTRIES_OF_A_ONE_OFF = 20


def reach_verdict(evidence, left_behind):
    world, findings, excuses = evidence.world, Findings(evidence), Excuses(evidence)
    check_starts(evidence, excuses, findings)
    check_locks(evidence, excuses, findings)
    if world.mode == "normal":
        SlotCheck(evidence, excuses, findings).check()
        check_alerts(evidence, excuses, findings)
    _check_size(evidence, findings)
    errors = [event["process"] for event in world.events.read("tick_error")]
    for name, found in {**left_behind, "process": world.complaints, "tick error": errors}.items():
        for detail in found:
            findings.judge(name, detail)
    return findings


def _check_size(evidence, findings):
    entries, marks = evidence.store.count_entries()
    faults, one_offs = len(evidence.struck), len(evidence.operator.one_offs)
    # A fault leaves a few marks, for a day. A run must leave none, unless the store forgot it.
    most_marks = findings.runs * 2 if evidence.store.losses else 10 * faults + 100
    of_jobs = (len(evidence.world.jobs) - one_offs) * (HISTORY + 40)
    bound = of_jobs + one_offs * _ENTRIES_OF_A_ONE_OFF + 10 * faults + findings.dropped
    if entries - marks > bound or marks > most_marks:
        findings.judge("growing store", f"{entries} entries, {marks} of them marks")
