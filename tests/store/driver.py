"""Plays the beats and the workers to the store's scripts, and tells them what time it is."""

from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.ticket import Ticket
from celery_crond.schedule.entries import Defaults, read_entry
from celery_crond.schedule.progress import Situation, advance, begin
from celery_crond.store import locks, maintenance, runs
from celery_crond.store.beat_session import BeatSession, Confirmation, Offer
from celery_crond.store.claims import Claim
from celery_crond.store.locks import WorkerIdentity
from celery_crond.store.reading import read_jobs
from celery_crond.store.records import write_state
from celery_crond.store.store import Store
from celery_crond.util.times import MINUTE, SECOND

START = 2_000_000_040_000
HOST_TTL = MINUTE
JOB = read_entry("job", {"task": "work", "schedule": 1}, Defaults())
WORKER = WorkerIdentity("first", "host-1", 101)
OTHER_WORKER = WorkerIdentity("second", "host-2", 202)
SUCCESS = Ending(Outcome.SUCCEEDED)
FAILURE = Ending(Outcome.FAILED, Reason.EXCEPTION, "ValueError", "Traceback…")
DEATH = Ending(Outcome.LOST, Reason.WORKER_DIED, died=True)
# What the gate says of a locked job's run under `catch_up="all"`.
IN_TURN = {"takes_turns": True, "waits_its_turn": True, "shape": "shape"}


class StoreDriver(Store):
    """It starts with one beat, which declares one job with a slot each second."""

    def __init__(self, client, connection, namespace):
        super().__init__(connection, namespace, HOST_TTL, clock=lambda: self.now)
        self.now = START
        self._client = client
        self.beat = self.start_beat("roster", [JOB])

    def start_beat(self, roster, jobs, history_limit=50):
        beat = BeatSession(self)
        beat.join(roster, roster, len(jobs), history_limit)
        offers = [Offer(job.name, 0, write_state(begin(job, self.now))) for job in jobs]
        beat.declare(offers, restoring=False)
        return beat

    def plan(self):
        """The job's next step, as a beat would claim it now."""
        state = self.job().state
        return Claim(JOB.name, write_state(state), advance(JOB, state, Situation(self.now)))

    def send(self, *, confirm=True, times=None, **ticket_fields):
        """Waits a second, and has the beat claim the newest slot. Returns that run's ticket."""
        self.now += 1000
        claim = self.plan()
        assert not self.beat.claim([claim], are_added=False).refused
        (slot,) = claim.step.state.pending
        ticket = Ticket(self.namespace, JOB.name, slot, epoch=self.beat.epoch, **ticket_fields)
        if confirm:
            state = write_state(claim.step.state._replace(pending=()))
            confirmation = Confirmation(JOB.name, state, str(claim.step.wake))
            self.beat.confirm([confirmation], [(ticket, times)] if times else [], are_added=False)
        return ticket

    def admit(self, delivery, worker=WORKER, **options):
        return runs.admit(self, delivery, runs.Arrival(**options), worker, worker.pid)

    def decide(self, ticket, attempt=0, retries=0, *, acks_late=False, **options):
        """What the gate does with a further message of the run."""
        delivery = deliver(ticket, attempt, retries, acks_late)
        return self.admit(delivery, OTHER_WORKER, **options).decision

    def start(self, ticket, attempt=0, retries=0, *, acks_late=False, **options):
        delivery = deliver(ticket, attempt, retries, acks_late)
        assert self.admit(delivery, **options).decision == "admit"
        return delivery

    def finish(self, delivery, result=SUCCESS, shape=None):
        return runs.finish(self, delivery, result, WORKER, WORKER.pid, shape=shape)

    def record(self, job, ending, slot=None, host="", *, after=SECOND):
        """Lets that much time pass, and has an operator's run of any job end so."""
        self.now += after
        slot = self.now if slot is None else slot
        ticket = Ticket(self.namespace, job, slot, suffix=f"rerun-{self.now}", host=host)
        runs.open_runs(self, job, [ticket.key], None, 1, "queue" if host else None)
        runs.discard(self, ticket, 0, ending, final=True)

    def wait(self, span, *, alive=OTHER_WORKER):
        """Lets time pass, in which one worker keeps up its heartbeat."""
        end = self.now + span
        locks.renew(self, alive)
        while self.now < end:
            self.now = min(self.now + HOST_TTL // 4, end)
            locks.renew(self, alive)

    def close_overdue(self):
        closed = maintenance.close_overdue_runs(self).closed
        return [(run.key, run.ending.outcome, run.ending.reason) for run in closed]

    def find_late(self):
        return maintenance.close_overdue_runs(self).late

    def park(self, ticket, attempt=0, **options):
        assert self.decide(ticket, attempt, **IN_TURN | options) == "park"

    def release(self):
        """The parked runs that the beat would send now."""
        return self.beat.release(100)[0]

    def snapshot(self):
        return {key: self._client.dump(key) for key in self.all_keys()}

    def restart_from(self, snapshot):
        self.lose_all_data()
        for key, value in snapshot.items():
            self._client.restore(key, 0, value)
        self._client.hset(self.key("meta"), "server", "an earlier start")

    def memory(self):
        return sum(self._client.memory_usage(key, samples=0) for key in self.all_keys())

    def stream_length(self, name):
        return self._client.xlen(self.key(name))

    def job(self):
        (stored,) = read_jobs(self, [JOB.name], 2000)
        return stored

    def outcomes(self):
        """Of the job's finished runs, oldest first."""
        return [(run["outcome"], run.get("reason")) for run in reversed(self.job().history)]

    def all_keys(self):
        return self._client.keys(f"crond:{{{self.namespace}}}:*")

    def key(self, name):
        return f"crond:{{{self.namespace}}}:v1:{name}"

    def lose_all_data(self):
        self._client.delete(*self.all_keys())


def deliver(ticket, attempt=0, retries=0, acks_late=False):
    return runs.Delivery.of(ticket, attempt, retries, acks_late=acks_late)
