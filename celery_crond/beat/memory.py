"""What a beat remembers beside its roster, and writes back when the store has lost data."""

from collections import OrderedDict
from contextlib import suppress
from typing import Any, NamedTuple

from celery_crond.beat.message import find_each_host
from celery_crond.schedule.job import Job, Policy
from celery_crond.schedule.planner import plan
from celery_crond.schedule.progress import MOST_PER_CLAIM_FOR_HOSTS, stored_slots
from celery_crond.store.beat_session import BeatSession, Poll
from celery_crond.store.reading import read_pauses
from celery_crond.store.records import read_state
from celery_crond.util.batches import batches

_BATCH = 500
# Jobs that are added at run time may be any number, so only the last that ran are remembered.
_MOST_ADDED = 20_000
_EVERY_SLOT = Policy("all")


class _AddedJob(NamedTuple):
    state: str
    # If each of its slots must be accounted for.
    job: Job | None


class BeatMemory:
    def __init__(self, app: Any) -> None:
        self._app = app
        self._pauses: dict[str, str] = {}
        self._pauses_revision = ""
        self._pauses_known_at = 0
        self._added: OrderedDict[str, _AddedJob] = OrderedDict()
        self._all_served_at = 0
        # Up to when every job is known to have been served, when the store last lost data.
        self.served_before_loss = 0

    def observe(self, poll: Poll, session: BeatSession) -> None:
        if poll.pauses_revision != self._pauses_revision:
            self._pauses = read_pauses(session.store)
            self._pauses_revision = poll.pauses_revision
        self._pauses_known_at = poll.now
        if poll.settled and poll.earliest > poll.now:
            self._all_served_at = poll.now

    def remember_added(self, job: Job, state: str) -> None:
        self._added[job.name] = _AddedJob(state, job if job.waits_its_turn else None)
        self._added.move_to_end(job.name)
        if len(self._added) > _MOST_ADDED:
            self._added.popitem(last=False)

    def restore(self, session: BeatSession) -> None:
        self.served_before_loss = self._all_served_at
        names = read_pauses(session.store).keys() | self._pauses.keys()
        for pauses in batches(((name, self._pauses.get(name)) for name in names), _BATCH):
            session.restore_pauses(pauses, self._pauses_known_at)
        for states in batches(((name, job.state) for name, job in self._added.items()), _BATCH):
            for name, old_checkpoint in session.restore_added(states).items():
                state, job = self._added[name]
                if job:
                    self.reopen_forgotten(session, job, old_checkpoint, state)

    def reopen_forgotten(
        self, session: BeatSession, job: Job, old_checkpoint: int, state_text: str
    ) -> None:
        """For a job under `catch_up="all"`, none of whose slots may vanish without a record."""
        state, forgotten, each_host = read_state(state_text), tuple[int, ...](), None
        if state and job.name not in self._pauses:
            with suppress(Exception):  # A custom trigger, or a router, may raise anything.
                each_host = find_each_host(self._app, job)
                slots = job.policy.without_excluded(stored_slots(job, state))
                forgotten = plan(slots, _EVERY_SLOT, old_checkpoint, state.checkpoint).send
        for some_slots in batches(forgotten, MOST_PER_CLAIM_FOR_HOSTS if each_host else _BATCH):
            session.reopen(job.name, some_slots, each_host)
