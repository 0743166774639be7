"""The jobs that this beat's configuration declares, and what it remembers of their progress."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Mapping

from celery_crond.beat.memory import BeatMemory
from celery_crond.schedule.job import Job, list_crontab_lines
from celery_crond.schedule.progress import JobState, begin
from celery_crond.schedule.timing import TimingKind
from celery_crond.settings import Settings
from celery_crond.store.beat_session import BeatSession, NotRegistered, Offer, Poll
from celery_crond.store.crontabs import name_edition, publish_edition
from celery_crond.store.records import read_state, write_state
from celery_crond.util.batches import batches
from celery_crond.util.fingerprint import digest
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND

_BATCH = 500


class Roster:
    def __init__(self, settings: Settings, jobs: dict[str, Job]) -> None:
        self._has_crontabs = settings.has_crontabs
        self.states: dict[str, str] = {}
        self.replace_jobs(jobs)
        # Why this beat refuses an edit of its crontabs.
        self.refusal: str | None = None
        # Jobs that the program has added to its scheduler, each with the time of that.
        self._additions: deque[tuple[Job, float]] = deque()
        self._has_grown = False
        self._settled_at = 0
        self.memory = BeatMemory(settings.app)
        self._is_restoring = False

    def replace_jobs(self, jobs: dict[str, Job]) -> None:
        """It takes effect with `register`. What it remembers of the jobs that stay is kept."""
        self.jobs = jobs
        # Beats whose schedules have the same version share an index in the store, under `id`.
        self.version = self.id = version_of(jobs)
        self.edition = (
            name_edition(list_crontab_lines(jobs.values())) if self._has_crontabs else None
        )
        # By the store's clock; known from the next contact.
        self.loaded_at = 0
        self._loaded = time.monotonic()
        self.states = {name: state for name, state in self.states.items() if name in jobs}

    @property
    def has_additions(self) -> bool:
        return bool(self._additions)

    def add(self, job: Job) -> None:
        """It takes effect with `take_additions`. Any thread may call this."""
        self._additions.append((job, time.monotonic()))

    def register(self, session: BeatSession, history_limit: int) -> bool:
        """Returns whether it had to restore what the store forgot."""
        if self.edition:
            # First, so that this beat never seems to have let go of a line that it still has.
            publish_edition(session.store, list_crontab_lines(self.jobs.values()))
        self._join(session, history_limit)
        self.loaded_at = self.loaded_at or _store_time(session, self._loaded)
        restoring = self._is_restoring
        if restoring:
            self.memory.restore(session)
        self._declare(session, self.jobs.values())
        self._is_restoring = False
        return restoring

    def take_additions(self, session: BeatSession) -> list[Job]:
        """Makes the additions part of the roster, which may give it another `id`."""
        additions = [self._additions.popleft() for _ in range(len(self._additions))]
        self.jobs.update((job.name, job) for job, _ in additions)
        if self.loaded_at:
            _, first_added_at = additions[0]
            self.loaded_at = _store_time(session, first_added_at)
        self.version = version_of(self.jobs)
        # A roster that keeps growing gets an index of its own, or each step would copy it whole.
        self.id = session.id if self._has_grown else self.version
        self._has_grown = True
        return [job for job, _ in additions]

    def declare_more(self, session: BeatSession, jobs: Iterable[Job], history_limit: int) -> None:
        self._declare(session, jobs)
        self._join(session, history_limit)
        if self._is_restoring:
            raise NotRegistered

    def _join(self, session: BeatSession, history_limit: int) -> None:
        joined = session.join(
            self.id,
            self.version,
            len(self.jobs),
            history_limit,
            edition=self.edition,
            refusal=self.refusal,
        )
        if joined.has_forgotten and not self._is_restoring:
            self._is_restoring = True
            message = "The store has lost data; carrying on from what this beat remembers"
            if joined.added_lost:
                message += (
                    ". {added_lost} job(s) that were added at run time are gone: "
                    "add them again, then run `crond acknowledge`"
                )
            level = logging.ERROR if joined.added_lost else logging.WARNING
            log(level, "store_reset", message, added_lost=joined.added_lost)

    def _declare(self, session: BeatSession, jobs: Iterable[Job]) -> None:
        first_states: dict[str, str] = {}
        for batch in batches(jobs, _BATCH):
            offers = [
                Offer(
                    job.name,
                    job.policy.delay,
                    self._first_state(job, first_states),
                    bool(job.crontab_line),
                )
                for job in batch
            ]
            states, moved_on = session.declare(offers, restoring=self._is_restoring)
            for job, text in zip(batch, states, strict=True):
                self.states[job.name] = text
                if job.name in moved_on and job.waits_its_turn:
                    old_checkpoint = moved_on[job.name]
                    self.memory.reopen_forgotten(session, job, old_checkpoint, text)

    def observe(self, poll: Poll, session: BeatSession) -> None:
        if poll.settled:
            self._settled_at = poll.now
        self.memory.observe(poll, session)

    def recall_anchor(self, job: Job) -> int | None:
        state = read_state(self.states.get(job.name, ""))
        return state.anchor if state and state.timing == job.timing.text else None

    def _first_state(self, job: Job, first_states: dict[str, str]) -> str:
        """The state that the job gets if the store has none. New jobs of one timing share it."""
        if state := read_state(self.states.get(job.name, "")):
            return write_state(self._recall(job, state))
        if job.last_run_at is not None:
            return write_state(begin_safely(job, min(job.last_run_at, self.loaded_at)))
        if (text := first_states.get(job.timing.text)) is None:
            text = first_states[job.timing.text] = write_state(begin_safely(job, self.loaded_at))
        return text

    def _recall(self, job: Job, state: JobState) -> JobState:
        is_same = state.timing == job.timing.text
        if is_same and job.timing.kind == TimingKind.IS_DUE:
            return state._replace(pending=(), claimed_until=0)
        # Other beats served most slots. All that is known of those is when nothing was left to do.
        sent_until = state.pending[0] - 1 if state.pending else state.checkpoint
        checkpoint = max(sent_until, self._settled_at - job.policy.delay)
        return begin_safely(job, checkpoint, state.anchor if is_same else None)


def version_of(jobs: Mapping[str, Job]) -> str:
    lines = sorted(
        f"{name}\0{job.timing.text}\0{job.policy.delay}{job.rules.version}"
        for name, job in jobs.items()
    )
    return digest("\n".join(lines))


def _store_time(session: BeatSession, monotonic_time: float) -> int:
    return session.now() - int((time.monotonic() - monotonic_time) * SECOND)


def begin_safely(job: Job, checkpoint: int, anchor: int | None = None) -> JobState:
    try:
        return begin(job, checkpoint, anchor)
    except Exception:
        # A custom trigger raised. The job is due at once, and its error is reported then.
        return JobState(checkpoint, checkpoint, 0, job.timing.text)
