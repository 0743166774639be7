"""How a run's ending is recorded."""

import pytest

from celery_crond.runs.ending import Ending, NextAttempt
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import RunState
from celery_crond.store import locks, runs
from celery_crond.store.turns import Turn
from celery_crond.util.times import SECOND
from tests.store.driver import DEATH, WORKER

BUSY = Ending(Outcome.SKIPPED, Reason.LOCK_BUSY)
REVOKED = Ending(Outcome.SKIPPED, Reason.REVOKED)


def test_an_ending_closes_the_run_and_is_recorded_once_however_often_it_is_sent(store):
    ticket = store.send()
    delivery = store.start(ticket)
    store.now += 700
    ending = Ending(Outcome.SUCCEEDED, duration=690, exit_code=0, output="")
    store.finish(delivery, ending)
    store.finish(delivery, ending)
    job = store.job()
    assert job.open == []
    assert job.history == [
        {
            "key": ticket.key,
            "outcome": "succeeded",
            "sent": ticket.slot,
            "started": ticket.slot,
            "ended": ticket.slot + 700,
            "duration": 690,
            "exit_code": 0,
            "host": WORKER.host,
            "pid": WORKER.pid,
        }
    ]
    assert (job.stats["counts"], job.stats["succeeded_at"]) == ({"succeeded": 1}, store.now)


def test_an_attempt_cannot_end_a_run_that_a_later_attempt_has(store):
    ticket = store.send()
    first = store.start(ticket)
    second = store.start(ticket, attempt=1, retries=1)
    store.finish(first, DEATH)
    assert [run["state"] for run in store.job().open] == ["running"]
    store.finish(second)
    assert store.outcomes() == [("succeeded", None)]


def test_a_next_attempt_leaves_the_run_open_with_its_time_and_its_error(store):
    delivery = store.start(store.send())
    store.finish(delivery, NextAttempt(RunState.RETRYING, 5 * SECOND, error="ValueError"))
    (run,) = store.job().open
    assert (run["state"], run["due"], run["error"]) == ("retrying", store.now + 5000, "ValueError")
    store.finish(delivery, DEATH)
    assert store.outcomes() == [], "its message is in the queue, whatever became of its process"


def test_a_real_ending_replaces_the_record_of_a_loss(store):
    delivery = store.start(store.send())
    store.finish(delivery, DEATH)
    assert "died" not in store.job().history[0]
    store.finish(delivery)
    assert store.outcomes() == [("succeeded", None)]
    assert store.job().stats["counts"] == {"lost": 1, "succeeded": 1}


def test_a_store_that_lost_a_run_records_its_ending_and_drops_its_copy(store):
    ticket = store.send()
    delivery = store.start(ticket)
    store.lose_all_data()
    store.finish(delivery, DEATH)
    assert store.all_keys() == []
    store.finish(delivery)
    assert store.outcomes() == [("succeeded", None)]
    assert store.decide(ticket) == "drop"


def test_skips_in_a_row_are_counted_until_a_run_really_starts(store):
    for _ in range(3):
        store.finish(store.start(store.send()), BUSY)
    assert store.job().stats["busy_streak"] == 3
    store.finish(store.start(store.send()), Ending(Outcome.FAILED, Reason.EXCEPTION))
    assert "busy_streak" not in store.job().stats


def test_a_discarded_message_closes_its_run_unless_a_copy_got_through(store):
    discarded, started = store.send(), store.send()
    store.start(started)
    assert runs.discard(store, discarded, 0, REVOKED, final=True)
    assert not runs.discard(store, started, 0, REVOKED, final=True)
    assert store.outcomes() == [("skipped", "revoked")]
    assert store.decide(discarded) == "drop"


def test_a_message_that_one_worker_did_not_know_may_still_run_on_another(store):
    ticket = store.send()
    runs.discard(store, ticket, 0, Ending(Outcome.FAILED, Reason.UNKNOWN_TASK), final=False)
    store.finish(store.start(ticket))
    assert store.outcomes() == [("succeeded", None)]


def begin_alone(turn):
    return not turn.note()


def begin_with_the_lock(turn):
    grant = locks.take(turn.store, "lock", turn.key, None, None, turn)
    assert locks.take(turn.store, "lock", turn.key, None, None, turn) == grant
    if grant.has_piled_up:
        locks.release(turn.store, "lock", turn.key)
    return not grant.has_piled_up


def end_with_the_lock(turn):
    assert locks.release(turn.store, "lock", turn.key, turn=turn)


@pytest.mark.parametrize(
    ("begin", "end"), [(begin_alone, Turn.note), (begin_with_the_lock, end_with_the_lock)]
)
def test_a_run_that_was_due_before_the_last_one_ended_has_piled_up(store, begin, end):
    def turn_of(ticket):
        return Turn.of(store, ticket, ticket.due_at)

    first = turn_of(store.send())
    assert begin(first)
    piled_up = turn_of(store.send())
    store.now += 1
    end(first.at_end())
    assert not begin(piled_up)
    later = turn_of(store.send())
    assert begin(later)
    end(later.at_end())
    assert begin(piled_up._replace(due=None))


def test_a_run_that_is_refused_the_lock_makes_no_other_pile_up(store):
    earlier, refused = store.send(), store.send()
    locks.take(store, "lock", "another", None, None)
    assert not locks.take(store, "lock", "mine", None, None, Turn.of(store, refused))
    assert not Turn.of(store, earlier, earlier.due_at).note()


def test_a_full_redis_releases_a_runs_lock(store, redis_server):
    turn = Turn.of(store, store.send())
    assert begin_with_the_lock(turn)
    redis_server.client.config_set("maxmemory", 1)
    try:
        end_with_the_lock(turn)
    finally:
        redis_server.client.config_set("maxmemory", 0)
    assert locks.read_value(store, "lock") is None


def test_an_operators_run_costs_the_job_no_scheduled_one(store):
    assert Turn.of(store, store.send()._replace(suffix="trigger-1234")) is None
