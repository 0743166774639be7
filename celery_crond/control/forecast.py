"""A job's coming slots, and what an outage would do to them."""

import re
import time
from contextlib import suppress
from datetime import tzinfo
from itertools import islice

from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import ComingSlot, OutageForecast
from celery_crond.errors import ConfigError, StoreError, UnknownJob
from celery_crond.schedule.entries import read_entry
from celery_crond.schedule.job import Job
from celery_crond.schedule.planner import plan
from celery_crond.schedule.read_schedule import is_iso_time
from celery_crond.schedule.rule_text import is_rule
from celery_crond.schedule.slots import Slots, walk
from celery_crond.schedule.spec import CatchUp
from celery_crond.schedule.timing import TimingKind
from celery_crond.sources.known_jobs import KnownJob
from celery_crond.util.times import NEVER, SECOND, parse_duration, parse_instant, to_iso

MOST_SLOTS = 100_000
_DURATION_ALONE = re.compile(r"\d{1,9} ?[a-z]{1,12}")


def read_time(value: object, what: str, zone: str, now: int, *, is_end: bool = False) -> int:
    words = " ".join(value.lower().split()) if isinstance(value, str) else ""
    if words == "now":
        return now
    if words.endswith(" ago"):
        return now - parse_duration(words.removesuffix(" ago"), what)
    if _DURATION_ALONE.fullmatch(words):
        raise ConfigError(f"{what} is a length of time; for a time, write '{words} ago'")
    return parse_instant(value, what, zone, is_end=is_end)


def read_span(value: object, zone: str, now: int) -> tuple[int, int]:
    """The first and last instant that a slot's name stands for: a whole day, or a whole second."""
    first = read_time(value, "the slot", zone, now)
    last = read_time(value, "the slot", zone, now, is_end=True)
    # The commands show a slot to the second, and an interval's can lie between two.
    return first, last if first % SECOND else max(last, first + SECOND - 1)


def slots_of(job: Job, known: KnownJob | None, now: int) -> Slots:
    if job.timing.kind in (TimingKind.IS_DUE, TimingKind.REBOOT):
        raise ConfigError(
            f"{job.name!r} has no slots that can be worked out: no calendar sets them"
        )
    state = known and known.stored.state
    return job.timing.slots(state.anchor if state and state.timing == job.timing.text else now)


def read_schedule_text(inventory: Inventory, text: str, **keys: object) -> Job:
    """A job that has only this schedule, and these further keys of an entry."""
    return read_entry("-", {"task": "-", "schedule": text, **keys}, inventory.defaults)


def list_coming(slots: Slots, zone: str, after: int, count: int) -> list[ComingSlot]:
    found, previous = list[ComingSlot](), after
    for slot in islice(walk(slots, after, NEVER), count):
        old, new = (to_iso(at, zone)[-len("+01:00") :] for at in (previous, slot))
        found.append(
            {
                "slot": to_iso(slot, zone),
                "utc": to_iso(slot),
                "clock_change": None if old == new else f"{old} to {new}",
            }
        )
        previous = slot
    return found


def _begins_like_schedule(text: str) -> bool:
    return text.startswith(("@", "every ")) or is_rule(text) or is_iso_time(text)


class Forecast:
    def __init__(
        self,
        inventory: Inventory,
        subject: str,
        zone: str | tzinfo | None,
        catch_up: CatchUp | None = None,
    ) -> None:
        """`subject` is a job's name, or else the text of a schedule, which needs no store."""
        self._now = int(time.time() * SECOND)
        job, known = inventory.catalog.jobs.get(subject), None
        is_text = job is None and (_begins_like_schedule(subject) or len(subject.split()) > 2)
        keys = {"catch_up": catch_up, "timezone": zone}
        given = {name: value for name, value in keys.items() if value}
        if is_text and not given:
            # A job that was added at run time may have such a name, and then it is meant.
            with suppress(UnknownJob, StoreError, ConfigError):
                job, known = inventory.find_defined(subject)
                is_text = False
        if is_text:
            try:
                job = read_schedule_text(inventory, subject, **given)
            except ConfigError:
                if not subject[0].isalpha() or _begins_like_schedule(subject):
                    raise
        elif given:
            raise ConfigError("a zone and a catch-up policy go with cron text; a job has its own")
        if job is None or (job.timing.is_anchored_by_store and not is_text):
            job, known = inventory.find_defined(subject)
        self._job, self._slots = job, slots_of(job, known, self._now)
        self._wanted_slots = job.policy.without_excluded(self._slots)

    def coming(self, count: int, after: object = "now") -> list[ComingSlot]:
        if not 1 <= count <= MOST_SLOTS:
            raise ConfigError(f"the count must be from 1 to {MOST_SLOTS}")
        start = read_time(after, "the start", self._job.zone, self._now)
        return list_coming(self._wanted_slots, self._job.zone, start, count)

    def outage(self, start: object, end: object) -> OutageForecast:
        job, zone = self._job, self._job.zone
        down = read_time(start, "the outage's start", zone, self._now)
        back = read_time(end, "the outage's end", zone, self._now, is_end=True)
        if back < down:
            raise ConfigError("the outage ends before it starts")
        planned = plan(self._slots, job.policy, down - job.policy.delay - 1, back)
        upcoming = self._wanted_slots.after(planned.checkpoint)
        return {
            "catch_up": job.policy.catch_up,
            "send": [to_iso(slot, zone) for slot in planned.send],
            "skip": [
                {
                    "slot": to_iso(gap.first, zone),
                    "last_slot": to_iso(gap.last, zone),
                    "slots": gap.slots,
                    "reason": gap.reason.value,
                }
                for gap in planned.gaps
            ],
            "next": None if upcoming == NEVER else to_iso(upcoming, zone),
        }
