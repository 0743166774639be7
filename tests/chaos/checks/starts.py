"""Checks that nothing started which should not have."""

import math

from ..crontabs import BROKEN_EDITION


def check_starts(evidence, excuses, findings):
    for name, job in evidence.world.jobs.items():
        _check_once(evidence, excuses, findings, name, job)
    for name in ("disabled", "excluded"):
        for slot in evidence.starts[name]:
            findings.judge(f"ran though {name}", slot)
    for note in evidence.notes:
        if note.get("edition") == BROKEN_EDITION:
            findings.judge("ran a broken edit", note)
    for name, one_off in evidence.operator.one_offs.items():
        for slot in evidence.starts[name].keys() - {one_off.slot}:
            findings.judge("ran at another time", f"{name} {slot}")
    _check_breaks(evidence, excuses, findings)


def _check_once(evidence, excuses, findings, name, job):
    """A run with retries may start again, but succeeds again only if an attempt seemed lost."""
    events = evidence.successes if job.keys.get("task") == "flaky" else evidence.starts
    for slot, times in events[name].items():
        for again in times[1 + evidence.store.lost_attempts[name, slot] :]:
            findings.judge("started twice", f"{name} {slot}", excuses.second_start(slot, again))


def _check_breaks(evidence, excuses, findings):
    def slots_run_between(name, start, end):
        return [slot for slot in evidence.starts[name] if start < slot / 1000 < end]

    operator = evidence.operator
    for slot in slots_run_between("always-paused", 0, math.inf):
        excuse = excuses.forgotten_pause(operator.set_ups[0], slot)
        findings.judge("ran though paused", f"always-paused {slot}", excuse)
    for began, ended in operator.breaks["sometimes-paused"]:
        for slot in slots_run_between("sometimes-paused", began.end, ended.start):
            excuse = excuses.forgotten_pause(began, slot)
            findings.judge("ran though paused", f"sometimes-paused {slot} {began}", excuse)
    for began, ended in operator.breaks["sometimes-in-group"]:
        for slot in slots_run_between("sometimes-in-group", began.end, ended.start):
            findings.judge("ran though removed", f"{slot} {began}", excuses.undone_removal(began))
