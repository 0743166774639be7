"""A beat's loop: keeps it registered, serves what is due, and rides out outages."""

import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress

from celery_crond.alerts.alerter import Alerter
from celery_crond.beat.dispatch import dispatch
from celery_crond.beat.maintenance import Maintenance
from celery_crond.beat.parked import send_released
from celery_crond.beat.planning import PlannedStep, StepPlanner
from celery_crond.beat.publisher import BatchResult, Publisher
from celery_crond.beat.roster import Roster
from celery_crond.beat.source_watch import SourceWatcher
from celery_crond.errors import BrokerError, StoreError
from celery_crond.schedule.job import Job, list_crontab_lines
from celery_crond.schedule.progress import CLAIM_TTL
from celery_crond.settings import Settings
from celery_crond.sources.declared_sources import load_sources
from celery_crond.sources.source_sync import Contact
from celery_crond.store.beat_session import BeatSession, NotRegistered, Poll
from celery_crond.store.store import Store
from celery_crond.util.logs import Outage, logger
from celery_crond.util.times import SECOND

# Also how soon a pause or an added job takes effect.
HEARTBEAT = 1.0
# A burst starts small, so that its first message is early.
FIRST_BATCH = 8
LARGEST_BATCH = 256
# After a batch that took more seconds than this, the next is smaller.
_SLOW_BATCH = 0.5
# The seconds between two looks for an answer of `is_due`, and for the other beats.
_ANSWER_WAIT = 0.02
_PEER_WAIT = 0.1
# For so many seconds after it has sent a parked run, a beat looks that often for the next.
_LINE_WATCH, _LINE_WAIT = 5.0, 0.02
# How many seconds a beat that starts waits for its sources to answer.
_SOURCE_WAIT = 3.0
_MOST_RELEASED = 100
# What these cost the store, counted in runs that are sent.
_WORK_OF_A_GAP = 2
_WORK_OF_A_RESEND = 3
_WORK_OF_EACH_HOST = 32


class BeatLoop:
    def __init__(
        self,
        settings: Settings,
        jobs: dict[str, Job],
        longest_wait: float,
        *,
        is_standing: bool = True,
    ) -> None:
        self._settings = settings
        sources = load_sources(settings)
        store = Store.of(settings)
        self.alerter = Alerter(settings, store, lambda: self.roster.jobs)
        self.session = BeatSession(
            store,
            is_standing=is_standing,
            sources=[source.name for source in sources],
            report_to=next((source.name for source in sources if source.keeps_runs), None),
            delivers=self.alerter.delivers,
        )
        self.publisher = Publisher(settings, self.session.now, is_beat=True)
        self.roster = Roster(settings, jobs)
        self.sent = 0
        self.is_stopping = False
        self._planner = StepPlanner(settings, self.session, longest_wait)
        self._maintenance = Maintenance(settings.app, self.session, self._find_job)
        self._watchers = [
            SourceWatcher(settings, source, self.session, lambda: self.roster.jobs.copy())
            for source in sources
        ]
        self._store_outage, self._broker_outage = Outage("store"), Outage("broker")
        self._broker_error: BrokerError | None = None
        self._broker_retry_at = 0.0
        self._is_registered = False
        self._peers: frozenset[str] = frozenset()
        self._await_peers_until = 0.0
        self._batch_size = FIRST_BATCH
        self._wake = 0
        self._line_moved_at = -math.inf

    def replace_jobs(self, jobs: dict[str, Job]) -> None:
        lines_before = [line.name for line in list_crontab_lines(self.roster.jobs.values())]
        self._maintenance.removed_lines.note_edit(lines_before, jobs, self.session.now())
        self.roster.replace_jobs(jobs)
        self._is_registered = False

    def report_refusal(self, refusal: str | None) -> None:
        """Tells the store why this beat keeps an old version of a crontab, or that it does not."""
        self.roster.refusal, self._is_registered = refusal, False

    def register(self) -> None:
        if self.roster.register(self.session, self._settings.history_limit):
            # Each beat remembers its own claims, so none may go on before all have told theirs.
            self._await_peers_until = time.monotonic() + CLAIM_TTL / SECOND
        self._is_registered, self._wake = True, 0
        if self.session.is_standing:
            self.alerter.start_if_needed(self.roster.jobs.values())
        for watcher in self._watchers:
            watcher.note_contact(Contact(self.session.epoch, self.roster.memory.served_before_loss))

    def tick(self) -> float:
        """Works for up to about a second, and returns the seconds to sleep. Never raises."""
        try:
            wait, started = 0.0, time.monotonic()
            while not (wait or self.is_stopping) and time.monotonic() - started < HEARTBEAT:
                wait, _ = self._serve_batch()
        except StoreError as error:
            return self._store_outage.failed(error)
        except Exception:
            logger.log(logging.ERROR, "A tick failed", exc_info=True, extra={"event": "tick_error"})
            return HEARTBEAT
        self._store_outage.ended()
        return wait

    def run_once(self, patience: float) -> None:
        """Serves what is due, and delivers alerts. Raises if the store or the broker is down."""
        self.register()
        try:
            self._serve_all(patience)
        finally:
            self.alerter.run_once()

    def stop(self) -> None:
        self.publisher.broker.close()
        self.alerter.stop()
        for watcher in self._watchers:
            watcher.stop()
        if self._is_registered and not self._store_outage.ongoing:
            with suppress(StoreError):
                self.session.leave()

    def _serve_all(self, patience: float) -> None:
        while self._is_awaiting_sources(patience):
            time.sleep(_ANSWER_WAIT)
        horizon, deadline = self.session.now() + 2 * SECOND, time.monotonic() + patience
        while True:
            # Asked first, so that a last pass sends what the inquiry has found to be gone.
            is_inquiring = self._maintenance.has_late_runs
            wait, poll = self._serve_batch()
            if self._broker_error:
                raise self._broker_error
            is_inquiring = is_inquiring or self._maintenance.has_late_runs
            is_waiting = time.monotonic() < deadline and (
                is_inquiring
                or self._planner.is_due_runner.is_waiting
                or self._maintenance.departed_hosts.is_deleting
                or bool(poll and poll.is_on_hold)
            )
            # A job that is due again and again must not keep this pass going for ever.
            is_done = poll is not None and (wait > 0 or poll.earliest > horizon)
            if is_done and not is_waiting and not self._maintenance.has_more:
                return
            time.sleep(min(wait, _ANSWER_WAIT))

    def _serve_batch(self) -> tuple[float, Poll | None]:
        """Returns the seconds until there is more to do, and the poll if one was made."""
        try:
            if self.roster.has_additions:
                self._take_additions()
            if not self._is_registered:
                self.register()
            return self._poll_and_send()
        except NotRegistered:
            self._is_registered = False
            return 0.0, None

    def _take_additions(self) -> None:
        was_registered, old_id = self._is_registered, self.roster.id
        self._is_registered = False  # If a step below fails, the whole roster is declared again.
        added = self.roster.take_additions(self.session)
        self.alerter.start_if_needed(added)
        if was_registered and self.roster.id == old_id:
            self.roster.declare_more(self.session, added, self._settings.history_limit)
            self._is_registered, self._wake = True, 0

    def _poll_and_send(self) -> tuple[float, Poll]:
        is_awaiting_peers = time.monotonic() < self._await_peers_until
        is_holding_back = is_awaiting_peers or self._is_awaiting_sources()
        can_send = not is_holding_back and self._reach_broker()
        started = time.monotonic()
        poll = self.session.poll(self._batch_size if can_send else 0)
        if not is_awaiting_peers or self._peers <= poll.peers:
            self._peers, self._await_peers_until = poll.peers, 0.0
        self.roster.observe(poll, self.session)
        self._wake = poll.wake

        self._dispatch(self._planner.steps(poll, self.roster), poll.are_added)
        has_answers = self._dispatch(self._planner.answered_steps(), are_added=False)
        self._resize_batch(len(poll.due), time.monotonic() - started)
        if poll.has_parked and not self._broker_error:
            self._send_parked()
        has_maintenance = self._maintenance.do_some(poll, self.roster.jobs)

        if poll.due or poll.has_parked or has_answers or has_maintenance:
            return 0.0, poll
        if not can_send:
            wait = _PEER_WAIT if is_holding_back else self._broker_wait()
            return wait, poll
        return self._idle_wait(poll), poll

    def _is_awaiting_sources(self, patience: float = _SOURCE_WAIT) -> bool:
        return any(watcher.is_awaited(patience) for watcher in self._watchers)

    def _resize_batch(self, served: int, seconds: float) -> None:
        if seconds > _SLOW_BATCH:
            self._batch_size = max(self._batch_size // 4, 1)
        elif served == self._batch_size:
            self._batch_size = min(self._batch_size * 4, LARGEST_BATCH)
        elif not served:
            self._batch_size = min(self._batch_size, FIRST_BATCH)

    def _idle_wait(self, poll: Poll) -> float:
        longest = _ANSWER_WAIT if self._planner.is_due_runner.is_waiting else HEARTBEAT
        # The host registry takes a longer silence for an outage, and then finds no worker dead.
        longest = min(longest, self._settings.host_ttl / SECOND / 4)
        if not poll.settled:
            longest = min(longest, _PEER_WAIT)
        if time.monotonic() - self._line_moved_at < _LINE_WATCH:
            longest = min(longest, _LINE_WAIT)
        return min(max(poll.wake - self.session.now(), 0) / SECOND, longest)

    def _dispatch(self, steps: Iterable[PlannedStep], are_added: bool) -> bool:
        """Cuts the steps into batches by their work, of which a job that catches up has more."""
        batch, work, has_steps = [], 0, False
        for planned in steps:
            batch.append(planned)
            has_steps = True
            work += _work_of(planned)
            if work >= LARGEST_BATCH:
                self._send(batch, are_added)
                batch, work = [], 0
                self._planner.forget_shared_steps()
                if self._broker_error:
                    break
        if batch:
            self._send(batch, are_added)
        return has_steps

    def _send(self, steps: list[PlannedStep], are_added: bool) -> None:
        known_states = {} if are_added else self.roster.states
        published = dispatch(steps, self.session, self.publisher, known_states, are_added=are_added)
        if are_added:
            for job in (step.job for step in steps if step.job.name in known_states):
                self.roster.memory.remember_added(job, known_states[job.name])
        self._note_published(published)

    def _send_parked(self) -> None:
        released, closed = self.session.release(_MOST_RELEASED)
        self._maintenance.announce_closed(closed, self.roster.jobs)
        known = [(job, run) for run in released if (job := self._find_job(run.job, run.spec))]
        if known:
            self._line_moved_at = time.monotonic()
            self._note_published(send_released(known, self.session.store, self.publisher))

    def _find_job(self, name: str, spec: str) -> Job | None:
        return self._planner.find_job(name, spec, self.roster)

    def _note_published(self, published: BatchResult) -> None:
        sent = sum(1 for result in published.results if result and not result.ending)
        self.sent += sent
        if published.outage:
            self._broker_failed(published.outage)
        elif sent:
            self._broker_outage.ended()

    def _reach_broker(self) -> bool:
        """Nothing is claimed without a connection, so another beat that has one can serve."""
        if time.monotonic() < self._broker_retry_at:
            return False
        if self._broker_error or self._wake - self.session.now() <= HEARTBEAT * SECOND:
            try:
                self.publisher.broker.producer()
            except BrokerError as error:
                self._broker_failed(error)
                return False
        self._broker_error = None
        return True

    def _broker_failed(self, error: BrokerError) -> None:
        self._broker_error = error
        self._broker_retry_at = time.monotonic() + self._broker_outage.failed(error)

    def _broker_wait(self) -> float:
        return min(max(self._broker_retry_at - time.monotonic(), 0.01), HEARTBEAT)


def _work_of(planned: PlannedStep) -> int:
    step = planned.step
    least = _WORK_OF_A_RESEND if step.is_resend else 1
    runs = len(step.state.pending) * (_WORK_OF_EACH_HOST if planned.each_host else 1)
    return max(runs + _WORK_OF_A_GAP * len(step.gaps), least)
