"""The jobs that this beat's configuration declares, and what it remembers of their progress."""

import logging
import time
from collections.abc import Mapping
from itertools import islice

from ..fingerprint import digest
from ..logs import log
from ..schedule import timing as kinds
from ..schedule.job import Job
from ..schedule.progress import State, begin
from ..store.membership import Membership, Poll
from ..store.reading import read_pauses
from ..store.records import read_state, write_state
from ..times import SECOND

_BATCH = 500


class Roster:
    def __init__(self, jobs: Mapping[str, Job]) -> None:
        self.jobs = jobs
        lines = sorted(
            f"{name}\0{job.timing.text}\0{job.policy.delay}" for name, job in jobs.items()
        )
        self.id = digest("\n".join(lines))
        # By the store's clock; known from the first contact.
        self.loaded_at = 0
        self._loaded = time.monotonic()
        self.states: dict[str, str] = {}
        self._settled_at = 0
        self._pauses: dict[str, str] = {}
        self._pauses_revision = ""
        self._is_restoring = False

    def register(self, member: Membership, history_limit: int) -> bool:
        """Returns whether it had to restore what the store forgot."""
        if member.join(self.id, len(self.jobs), history_limit) and not self._is_restoring:
            self._is_restoring = True
            message = "The store has lost data; carrying on from what this beat remembers"
            log(logging.WARNING, "store_reset", message)
        self.loaded_at = self.loaded_at or (
            member.now() - int((time.monotonic() - self._loaded) * SECOND)
        )
        restoring = self._is_restoring
        pauses = iter(self._pauses.items() if restoring else ())
        while some_pauses := dict(islice(pauses, _BATCH)):
            member.declare((), some_pauses, restoring=True)
        jobs, first_states = iter(self.jobs.values()), dict[str, str]()
        while batch := list(islice(jobs, _BATCH)):
            offers = [(job.name, job.policy.delay, self._offer(job, first_states)) for job in batch]
            for job, text in zip(batch, member.declare(offers, restoring=restoring), strict=True):
                self.states[job.name] = text
        self._is_restoring = False
        return restoring

    def observe(self, poll: Poll, member: Membership) -> None:
        if poll.settled:
            self._settled_at = poll.now
        if poll.pauses_revision != self._pauses_revision:
            self._pauses = read_pauses(member.store)
            self._pauses_revision = poll.pauses_revision

    def recall_anchor(self, job: Job) -> int | None:
        state = read_state(self.states.get(job.name, ""))
        return state.anchor if state and state.timing == job.timing.text else None

    def _offer(self, job: Job, first_states: dict[str, str]) -> str:
        if state := read_state(self.states.get(job.name, "")):
            return write_state(self._recall(job, state))
        if job.last_run_at is not None:
            return write_state(safe_begin(job, min(job.last_run_at, self.loaded_at)))
        if (text := first_states.get(job.timing.text)) is None:
            text = first_states[job.timing.text] = write_state(safe_begin(job, self.loaded_at))
        return text

    def _recall(self, job: Job, state: State) -> State:
        is_same = state.timing == job.timing.text
        if is_same and job.timing.kind == kinds.ASKED:
            return state._replace(pending=(), held_until=0)
        # Other beats served most slots. All that is known of those is when nothing was left to do.
        sent_until = state.pending[0] - 1 if state.pending else state.checkpoint
        checkpoint = max(sent_until, self._settled_at - job.policy.delay)
        return safe_begin(job, checkpoint, state.anchor if is_same else None)


def safe_begin(job: Job, checkpoint: int, anchor: int | None = None) -> State:
    try:
        return begin(job, checkpoint, anchor)
    except Exception:
        # A custom trigger raised. The job is due at once, and its error is reported then.
        return State(checkpoint, checkpoint, 0, job.timing.text)
