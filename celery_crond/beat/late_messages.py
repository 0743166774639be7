"""Finds out whether a late message is slow or gone, and has the store act on that."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from celery_crond.beat.remedy import Evidence, find_remedy, may_probe_with
from celery_crond.beat.worker_watch import remember_gates
from celery_crond.broker.host_queues import name_host_queue
from celery_crond.broker.queues import find_empty_queues, name_lane
from celery_crond.preflight.routes import Route, find_route
from celery_crond.preflight.survey import LiveWorker, find_held_tasks, survey_workers
from celery_crond.runs import announce
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import find_reason_to_drop
from celery_crond.store.late_runs import FleetMemory, GiveUp, LateRun, Remedy, Resend, settle
from celery_crond.store.reading import StoredJob, read_jobs
from celery_crond.store.store import Store
from celery_crond.util.logs import log
from celery_crond.util.times import SECOND

# Takes a job's name and its stored spec.
FindJob = Callable[[str, str], Job | None]


class _Case(NamedTuple):
    run: LateRun
    ticket: Ticket
    route: Route
    passed_over: Ending | None


class _Sighting(NamedTuple):
    empty_queues: set[str]
    workers: list[LiveWorker]
    # The ids of the tasks that those have fetched.
    held: set[str]
    memory: FleetMemory


class _Probe(NamedTuple):
    # How far its lane had come when it was sent, and the monotonic time of that.
    arrived_until: int
    sent_at: float


class LateMessages:
    def __init__(self, app: Any, store: Store, find_job: FindJob, *, may_probe: bool) -> None:
        self._app = app
        self._store = store
        self._find_job = find_job
        self._may_probe = may_probe
        self._probes: dict[str, _Probe] = {}

    def settle(self, late: Sequence[LateRun]) -> None:
        """Takes a second or more. Raises StoreError or BrokerError."""
        if not (cases := list(self._open_cases(late))):
            return
        remedies = self._find_remedies(cases)
        pairs = [(case.run, remedy) for case, remedy in zip(cases, remedies, strict=True)]
        for index in settle(self._store, pairs):
            remedy, ticket = remedies[index], cases[index].ticket
            if isinstance(remedy, GiveUp):
                announce.ended(ticket, remedy.ending)
            else:
                template = "The message of {job} for {slot} has not arrived, and is sent again"
                log(logging.WARNING, "run_resent", template, **ticket.log_fields())

    def _open_cases(self, late: Sequence[LateRun]) -> Iterator[_Case]:
        """Runs of a job that this beat does not know are left to other beats."""
        stored_jobs = read_jobs(self._store, list({run.job for run in late}), 1, brief=True)
        known: dict[str, tuple[Job, StoredJob, Route]] = {}
        for stored in stored_jobs:
            if job := self._find_job(stored.name, stored.spec):
                known[job.name] = job, stored, self._find_route(job)
        for run in late:
            if run.job in known:
                job, stored, route = known[run.job]
                ticket = Ticket.from_key(self._store.namespace, run.job, run.key, job.zone)
                if ticket.host and route.queue:
                    queue = name_host_queue(route.queue, ticket.host)
                    route = Route(queue, name_lane(queue, job.options.get("priority")))
                if run.queue not in (None, route.queue):
                    route = Route(run.queue, name_lane(run.queue, 0))
                yield _Case(run, ticket, route, _find_passed_over(job, stored, ticket, run))

    def _find_route(self, job: Job) -> Route:
        with suppress(Exception):  # A router is the user's code. A send reports its error.
            return find_route(self._app, job)
        return Route(None, "")

    def _find_remedies(self, cases: Sequence[_Case]) -> list[Remedy]:
        queues = {case.route.queue for case in cases if case.route.queue}
        # In this order: a message that leaves its queue meanwhile is then found with its worker.
        empty_queues = find_empty_queues(self._app, queues)
        workers = survey_workers(self._app, self._store)
        lanes = list({case.route.lane for case in cases})
        memory = remember_gates(self._store, workers, queues, lanes)
        ids = [case.ticket.id for case in cases]
        held = find_held_tasks(self._app, ids, [worker.name for worker in workers])
        sighting = _Sighting(empty_queues, workers, held, memory)
        return [self._choose_remedy(case, self._weigh(case, sighting), memory) for case in cases]

    def _weigh(self, case: _Case, sighting: _Sighting) -> Evidence:
        empty_queues, workers, held, memory = sighting
        run, (queue, lane) = case.run, case.route
        # If only the broker knows the queue, it may be any.
        serving = [worker for worker in workers if queue is None or queue in worker.queues]
        unsafe_until = memory.unsafe_until
        unsafe = unsafe_until.get(queue, 0) if queue else max(unsafe_until.values(), default=0)
        return Evidence(
            is_queue_empty=queue in empty_queues,
            is_overtaken=memory.arrived_until[lane] > run.since,
            is_held=case.ticket.id in held,
            has_gate=any(not worker.gate_problem for worker in serving),
            may_have_run_unseen=run.since <= unsafe
            or any(worker.runs_unchecked for worker in serving)
            or not self._app.conf.worker_enable_remote_control,
            predates_data_loss=run.since < memory.lost_at,
            passed_over=case.passed_over,
        )

    def _choose_remedy(self, case: _Case, evidence: Evidence, memory: FleetMemory) -> Remedy:
        host_ttl, lane = self._store.host_ttl, case.route.lane
        is_unclear = not evidence.is_gone and may_probe_with(case.run, evidence, host_ttl)
        if is_unclear and self._is_probe_due(lane, memory.arrived_until[lane]):
            self._probes[lane] = _Probe(memory.arrived_until[lane], time.monotonic())
            return Resend()
        return find_remedy(case.run, evidence, host_ttl)

    def _is_probe_due(self, lane: str, arrived_until: int) -> bool:
        """A queue that is never empty shows nothing until a later run's message has passed it.

        So one copy is sent, and no other until something has come through.
        """
        if (last := self._probes.get(lane)) is None:
            return self._may_probe
        waited = (time.monotonic() - last.sent_at) * SECOND
        return arrived_until > last.arrived_until and waited >= self._store.host_ttl


def _find_passed_over(job: Job, stored: StoredJob, ticket: Ticket, run: LateRun) -> Ending | None:
    if not ticket.is_claimed_by_a_beat or stored.state is None:
        return None
    if stored.is_paused:
        return Ending(Outcome.SKIPPED, Reason.PAUSED)
    reason = None
    with suppress(Exception):  # A custom trigger may raise anything. Its job's next step says so.
        reason = find_reason_to_drop(job, stored.state, ticket.slot, now=run.since + run.age)
    return Ending(Outcome.MISSED, reason) if reason else None
