"""Works out the next step of each job that a poll hands out."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from celery_crond.beat.is_due import IsDueRunner
from celery_crond.beat.message import find_each_host
from celery_crond.beat.roster import Roster, begin_safely
from celery_crond.errors import CrondError
from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import JobState, Situation, Step, advance, answered
from celery_crond.settings import Settings
from celery_crond.sources.added import AddedJobReader
from celery_crond.store.beat_session import BeatSession, DueJob, Poll
from celery_crond.store.claims import EachHost
from celery_crond.store.crontabs import read_relatives
from celery_crond.store.records import read_pause, read_state, spec_stamp, write_state
from celery_crond.store.suspects import note_held_up
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error

_MOST_REMEMBERED_ERRORS = 10_000


class PlannedStep(NamedTuple):
    job: Job
    # The stored state, and the stamp of the stored spec, that the step rests on.
    expected_state: str
    spec_stamp: str
    step: Step
    each_host: EachHost | None = None


class StepPlanner:
    """A job that gets no step is left as it is, and is handed out again after `CLAIM_TTL`."""

    def __init__(self, settings: Settings, session: BeatSession, longest_wait: float) -> None:
        self._app = settings.app
        self._session = session
        self._added = AddedJobReader(settings, session.store.namespace)
        # Steps that like jobs have in common, by what they rest on.
        self._shared: dict[object, Step] = {}
        self.is_due_runner = IsDueRunner(settings.app, session.now, longest_wait)
        # The class of each job's last error, so that it is logged once.
        self._logged_errors: dict[str, str] = {}

    def steps(self, poll: Poll, roster: Roster) -> Iterator[PlannedStep]:
        self.forget_shared_steps()
        stuck = []
        for due in poll.due:
            try:
                planned = self._plan(due, poll, roster)
                if planned and planned.job.policy.each_host:
                    planned = planned._replace(each_host=find_each_host(self._app, planned.job))
            except Exception as error:
                self._log_error(due.name, error)
                stuck.append(due.name)
            else:
                if planned:
                    self._logged_errors.pop(due.name, None)
                    yield planned
        if stuck:
            note_held_up(self._session.store, stuck)

    def find_job(self, name: str, spec: str, roster: Roster) -> Job | None:
        """For a run that is open already. An added job that is broken is logged."""
        if name in roster.jobs:
            return roster.jobs[name]
        if not spec:
            return self._find_stand_in(name, roster) if roster.edition else None
        try:
            return self._added.read(name, spec)[0]
        except CrondError as error:
            self._log_error(name, error)
            return None

    def forget_shared_steps(self) -> None:
        """A step rests on the time at which it was made, so it serves one batch."""
        self._shared.clear()

    def answered_steps(self) -> Iterator[PlannedStep]:
        for job, state, last_run_at, wait, error in self.is_due_runner.answers():
            try:
                each_host = find_each_host(self._app, job)
            except Exception as routing_error:
                self._log_error(job.name, routing_error)
                continue
            if error:
                self._log_error(job.name, error)
            else:
                self._logged_errors.pop(job.name, None)
            step = answered(state, self._session.now(), last_run_at, wait)
            yield PlannedStep(job, write_state(state), "", step, each_host)

    def _find_stand_in(self, name: str, roster: Roster) -> Job | None:
        """The open runs of a crontab line that was edited go on with its new version."""
        relatives = read_relatives(self._session.store, name)
        heir = next((roster.jobs[other] for other in relatives if other in roster.jobs), None)
        return heir and replace(heir, name=name)

    def _plan(self, due: DueJob, poll: Poll, roster: Roster) -> PlannedStep | None:
        job, stamp = roster.jobs.get(due.name), ""
        edited_at = max(roster.loaded_at, poll.rivals_seen)
        if poll.are_added:
            if job is not None:
                raise ValueError(
                    "it was added at run time, but the configuration's job has its name"
                )
            job, edited_at = self._added.read(due.name, due.spec)
            stamp = spec_stamp(due.spec)
        if job is None:
            return None

        is_contested = due.name in poll.contested
        premises = (due.state, job.timing.text, job.policy, due.pause, is_contested)
        if step := self._shared.get(premises):
            return PlannedStep(job, due.state, stamp, step)
        state = read_state(due.state, job.timing.text)
        is_intact = state is not None
        state = state or self._start_over(job, poll, roster)
        paused_until = read_pause(due.pause).until if due.pause else None
        step = advance(
            job, state, Situation(self._session.now(), paused_until, is_contested, edited_at)
        )
        if step is None and is_intact:
            self.is_due_runner.ask(job, state)
            return None
        step = step or Step(state, poll.now)
        if is_intact and job.timing.source is None and state.timing == job.timing.text:
            self._shared[premises] = step
        return PlannedStep(job, due.state, stamp, step)

    def _start_over(self, job: Job, poll: Poll, roster: Roster) -> JobState:
        template = "The stored state of {job} is missing or damaged; it starts from now"
        log(logging.WARNING, "state_damaged", template, job=job.name)
        # Just before the slot for which it was woken, so that this one is not lost as well.
        checkpoint = max(poll.earliest - job.policy.delay - 1, roster.loaded_at)
        return begin_safely(job, checkpoint, roster.recall_anchor(job))

    def _log_error(self, name: str, error: Exception) -> None:
        cause = describe_error(error)
        if self._logged_errors.get(name) == type(error).__name__:
            return
        if len(self._logged_errors) >= _MOST_REMEMBERED_ERRORS:
            self._logged_errors.clear()
        self._logged_errors[name] = type(error).__name__
        template = "{job} can't be scheduled, and is tried again: {error}"
        log(logging.ERROR, "job_error", template, job=name, error=cause)
