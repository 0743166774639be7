"""What an operator does during a fault run, with a note of when."""

import threading
import time
from contextlib import suppress
from typing import NamedTuple

from celery_crond import Control, StoreError
from tests.support.waiting import wait_for

from .jobs import entries_of, make_one_off

_ONE_OFFS_PER_ALARM = 6
# The store may be down for several faults in a row.
_PATIENCE = 90


class Span(NamedTuple):
    """In seconds. An action took effect at some instant within its span."""

    start: float
    end: float


class Break(NamedTuple):
    """A job was paused or removed, and then resumed or added again."""

    began: Span
    ended: Span


class OneOff(NamedTuple):
    slot: int
    added: Span


class Operator:
    def __init__(self, app, jobs):
        """One-offs join `jobs` as they are added."""
        self.control, self._jobs = Control(app), jobs
        self._added, self._group = entries_of(jobs, "added"), entries_of(jobs, "group")
        self._on_a_break = set()
        self._acting = threading.Lock()
        self.breaks = {"sometimes-paused": [], "sometimes-in-group": []}
        self.one_offs = {}
        self.set_ups = []

    def set_up(self):
        """At first, and again after the store has lost data."""
        self.set_ups.append(self._insist(self._set_up))

    def pause_for(self, seconds):
        self._take_break("sometimes-paused", seconds, self._pause_or_resume)

    def remove_for(self, seconds):
        self._take_break("sometimes-in-group", seconds, self._sync_group)

    def _take_break(self, job, seconds, tell_store):
        self._on_a_break.add(job)
        began = self._insist(tell_store)
        time.sleep(seconds)
        ending_at = time.time()
        self._on_a_break.remove(job)
        ended = Span(ending_at, self._insist(tell_store).end)
        self.breaks[job].append(Break(began, ended))

    def add_one_off(self):
        """Also adds an earlier one again, which must not make it run again."""
        number, slot = len(self.one_offs), (int(time.time()) + 1) * 1000
        name = f"one-off-{number}"
        self._jobs[name] = make_one_off(slot, fails=number % _ONE_OFFS_PER_ALARM == 0)
        entries = {name: self._jobs[name].entry()}
        self.one_offs[name] = OneOff(slot, self._insist(lambda: self.control.add_many(entries)))
        if (earlier := f"one-off-{number - 3}") in self._jobs:
            self._insist(lambda: self.control.add(earlier, self._jobs[earlier].entry()))

    def _set_up(self):
        self.control.add_many(self._added)
        self._sync_group()
        self.control.pause("always-paused")
        self._pause_or_resume()

    def _pause_or_resume(self):
        act = self.control.pause if "sometimes-paused" in self._on_a_break else self.control.resume
        act("sometimes-paused")

    def _sync_group(self):
        entries = dict(self._group)
        if "sometimes-in-group" in self._on_a_break:
            del entries["sometimes-in-group"]
        self.control.sync("tenants", entries)

    def _insist(self, action):
        def has_succeeded():
            with self._acting, suppress(StoreError):
                action()
                return True
            return False

        start = time.time()
        wait_for(has_succeeded, "the store to take an action", _PATIENCE)
        return Span(start, time.time())
