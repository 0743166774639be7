"""What the end of an attempt means for its run: a retry, a stop, or its record."""

import pytest

from celery_crond.runs.ending import Ending, NextAttempt, Stop
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.rules import RunRules
from celery_crond.runs.states import RunState
from celery_crond.store import admin, recovery, runs
from celery_crond.util.times import MINUTE, SECOND
from tests.store.driver import DEATH, FAILURE, HOST_TTL, IN_TURN, WORKER

STOP = Stop(Reason.OPERATOR, "ops")


def await_retry(store):
    """Returns the wait, and the number of the next message."""
    (run,) = store.job().open
    wait, store.now = run["due"] - store.now, run["due"] - 1
    assert store.release() == []
    store.now += 1
    (released,) = store.release()
    return wait, released.attempt


def test_the_wait_doubles_up_to_ten_minutes_and_the_last_failure_is_the_outcome(store):
    ticket, attempt, waits = store.send(rules=RunRules(retries=8)), 0, []
    while store.finish(store.start(ticket, attempt), FAILURE).is_retried:
        wait, attempt = await_retry(store)
        waits.append(wait // SECOND)
    assert waits == [10, 20, 40, 80, 160, 320, 600, 600]
    (record,) = store.job().history
    assert (record["outcome"], len(record["attempts"])) == ("failed", 8)
    assert store.job().stats["counts"] == {"failed": 1}


def test_a_first_wait_above_ten_minutes_is_kept(store):
    ticket = store.send(rules=RunRules(retries=2, retry_delay=60 * MINUTE))
    for attempt in range(2):
        store.finish(store.start(ticket, attempt), FAILURE)
        assert await_retry(store)[0] == 60 * MINUTE


@pytest.mark.parametrize(
    ("ending", "is_retried"),
    [
        (FAILURE, True),
        (DEATH, True),
        (Ending(Outcome.TIMED_OUT, Reason.TIMEOUT), True),
        (Ending(Outcome.SKIPPED, Reason.LOCK_BUSY), False),
        (Ending(Outcome.STOPPED, Reason.REPLACED), False),
        (Ending(Outcome.LOST, Reason.STORE_RESET), False),
    ],
)
def test_only_what_went_wrong_is_retried(store, ending, is_retried):
    delivery = store.start(store.send(rules=RunRules(retries=1)))
    assert store.finish(delivery, ending).is_retried is is_retried
    store.finish(delivery, ending)
    assert (len(store.job().open), len(store.job().history)) == (is_retried, not is_retried)


def test_a_record_keeps_the_last_twenty_attempts_and_counts_all(store):
    ticket = store.send(rules=RunRules(retries=30, retry_delay=0))
    for attempt in range(31):
        store.finish(store.start(ticket, attempt), FAILURE)
    (record,) = store.job().history
    assert (len(record["attempts"]), record["attempted"]) == (20, 30)


def test_a_lost_acks_late_run_gets_three_more_attempts_and_a_failed_one_none(store):
    ticket = store.send()
    retried = [
        store.finish(store.start(ticket, n, acks_late=True), DEATH).is_retried for n in range(4)
    ]
    assert retried == [True, True, True, False]
    assert store.decide(ticket, attempt=3, acks_late=True) == "drop"
    assert not store.finish(store.start(store.send(), acks_late=True), FAILURE).is_retried


def test_the_brokers_second_delivery_and_the_stores_retry_never_both_start(store):
    ticket = store.send()
    store.finish(store.start(ticket, acks_late=True), DEATH)
    redelivered = store.start(ticket, acks_late=True)
    store.now += MINUTE
    assert store.release() == []
    store.finish(redelivered, DEATH)
    _, attempt = await_retry(store)
    assert store.decide(ticket, acks_late=True) == "drop"
    assert store.decide(ticket, attempt, acks_late=True) == "admit"


def test_a_worker_that_only_seemed_lost_saves_its_run_the_retry(store):
    ticket = store.send(rules=RunRules(retries=1))
    delivery = store.start(ticket)
    store.wait(HOST_TTL)
    assert store.close_overdue() == []
    _, attempt = await_retry(store)
    store.finish(delivery)
    (record,) = store.job().history
    assert (record["outcome"], record["pid"], "attempts" in record) == (
        "succeeded",
        WORKER.pid,
        False,
    )
    assert store.decide(ticket, attempt) == "drop"


def test_a_retry_lets_later_runs_pass_and_then_takes_its_turn_again(store):
    first, second, third = (store.send(rules=RunRules(retries=1)) for _ in range(3))
    store.park(second)
    store.park(third)
    assert store.finish(store.start(first, **IN_TURN), FAILURE, "shape").released.key == second.key
    store.finish(store.start(second, **IN_TURN))
    store.now += 10 * SECOND
    assert [run.key for run in store.release()] == [first.key]


@pytest.mark.parametrize("result", [FAILURE, DEATH, NextAttempt(RunState.RETRYING, 0)])
def test_a_stopped_run_ends_as_stopped_however_its_attempt_ends(store, result):
    ticket = store.send(rules=RunRules(retries=3))
    delivery = store.start(ticket, acks_late=True)
    assert admin.stop_runs(store, "job", [ticket.key], STOP).stopped == [ticket.key]
    assert store.finish(delivery, result).stop == STOP
    (record,) = store.job().history
    assert (record["outcome"], record["reason"], record["by"]) == ("stopped", "operator", "ops")
    assert store.decide(ticket, acks_late=True) == store.decide(ticket, 1, retries=1) == "drop"


def test_a_run_that_succeeds_before_its_stop_lands_has_succeeded(store):
    ticket = store.send()
    delivery = store.start(ticket)
    admin.stop_runs(store, "job", [ticket.key], STOP)
    store.finish(delivery)
    assert store.outcomes() == [("succeeded", None)]


def test_a_keeper_is_told_of_a_stop_until_it_has_fetched_it(store):
    ticket = store.send()
    token = store.start(ticket).token
    admin.stop_runs(store, "job", [ticket.key], STOP)
    assert [recovery.check_in(store, WORKER).stops for _ in range(2)] == [[token]] * 2
    assert recovery.check_in(store, WORKER, fetched=[token]).stops == []


@pytest.mark.parametrize(
    ("retries", "acks_late", "is_stopped", "ending"),
    [
        (0, False, False, Ending(Outcome.LOST, Reason.WORKER_DIED)),
        (1, False, False, None),
        (0, True, False, None),
        (1, False, True, Ending(Outcome.STOPPED, STOP.reason, by=STOP.by)),
    ],
)
def test_a_death_means_the_same_before_and_after_it_is_recorded(
    store, retries, acks_late, is_stopped, ending
):
    ticket = store.send(rules=RunRules(retries=retries))
    delivery = store.start(ticket, acks_late=acks_late)
    if is_stopped:
        admin.stop_runs(store, ticket.job, [ticket.key], STOP)
    assert runs.read_death(store, ticket, 0) == (False, ending)
    store.finish(delivery, DEATH)
    assert runs.read_death(store, ticket, 0) == (True, ending)


def test_a_death_that_the_keeper_caused_has_the_keepers_reason(store):
    ticket, killed = store.send(), Ending(Outcome.TIMED_OUT, Reason.KILLED)
    store.finish(store.start(ticket), killed)
    assert runs.read_death(store, ticket, 0) == (True, killed)


def test_a_death_does_not_take_the_outcome_of_a_later_attempt(store):
    ticket = store.send(rules=RunRules(retries=1))
    store.finish(store.start(ticket), DEATH)
    retry = store.start(ticket, await_retry(store)[1])
    assert runs.read_death(store, ticket, 0) == (True, None)
    store.finish(retry, FAILURE)
    assert runs.read_death(store, ticket, 0) == (True, None)
