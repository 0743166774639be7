"""Each row of the gate's table in `admit.lua`."""

import pytest

from celery_crond.runs.ending import NextAttempt
from celery_crond.runs.states import Cause, RunState
from celery_crond.runs.ticket import key_suffix
from celery_crond.store import runs
from celery_crond.store.runs import GateDecision
from celery_crond.util.times import DAY, SECOND
from tests.store.driver import DEATH, HOST_TTL, WORKER, deliver

ADMIT, DROP, REQUEUE = GateDecision.ADMIT, GateDecision.DROP, GateDecision.REQUEUE
RETRY = NextAttempt(RunState.RETRYING, wait=0)


def test_a_first_attempt_is_admitted_and_then_runs_on_its_worker(store):
    ticket = store.send()
    store.now += 250
    assert store.admit(deliver(ticket)).decision is ADMIT
    (run,) = store.job().open
    assert (run["state"], run["host"], run["pid"]) == ("running", WORKER.host, WORKER.pid)
    assert (run["sent"], run["started"]) == (ticket.slot, ticket.slot + 250)


def test_a_call_that_is_repeated_after_a_lost_reply_is_admitted_again(store):
    delivery = store.start(store.send())
    assert store.admit(delivery).decision is ADMIT


def test_a_later_attempt_is_admitted_and_an_earlier_one_is_dropped(store):
    ticket = store.send()
    store.start(ticket)
    assert store.decide(ticket, attempt=1) is ADMIT
    assert store.decide(ticket, attempt=0, acks_late=True) is DROP


def test_a_copy_is_dropped_even_if_the_first_worker_died_unless_the_task_acks_late(store):
    ticket = store.send()
    delivery = store.start(ticket)
    assert store.decide(ticket) is DROP
    store.finish(delivery, DEATH)
    assert store.decide(ticket) is DROP
    assert store.decide(ticket, acks_late=True) is ADMIT
    assert store.outcomes() == [], "the record of the loss is taken back"
    assert store.job().stats["counts"] == {"lost": 1}, "and its count is not"
    assert [attempt["reason"] for attempt in store.job().open[0]["attempts"]] == ["worker_died"]


def test_an_acks_late_copy_is_requeued_until_its_first_worker_is_gone(store):
    ticket = store.send()
    store.start(ticket)
    store.wait(HOST_TTL - 1)
    assert store.decide(ticket, acks_late=True) is REQUEUE
    store.wait(1)
    assert store.decide(ticket, acks_late=True) is ADMIT


def test_an_outage_of_the_store_does_not_make_a_worker_look_gone(store):
    ticket = store.send()
    store.start(ticket)
    store.now += 10 * HOST_TTL  # No one has reached the store in this time.
    assert store.decide(ticket, acks_late=True) is REQUEUE


@pytest.mark.parametrize("state", [RunState.REQUEUED, RunState.RETRYING])
def test_a_copy_of_an_attempt_that_has_sent_the_next_is_dropped(store, state):
    ticket = store.send()
    store.finish(store.start(ticket), NextAttempt(state, wait=SECOND))
    assert store.decide(ticket, acks_late=True) is DROP
    assert store.decide(ticket, attempt=1) is ADMIT


def test_a_rejected_message_is_admitted_again_under_its_own_number(store):
    ticket = store.send()
    store.finish(store.start(ticket), RETRY._replace(has_same_number=True))
    assert [store.decide(ticket), store.decide(ticket)] == [ADMIT, DROP]


def test_the_checkpoint_vouches_for_a_finished_run_that_history_no_longer_has(store):
    store.start_beat("roster", [], history_limit=1)
    ticket = store.send()
    store.finish(store.start(ticket))
    store.finish(store.start(store.send()))
    assert [run["key"] for run in store.job().history] == [str(ticket.slot + SECOND)]
    store.now += 400 * DAY
    assert store.decide(ticket) is DROP


def test_a_copy_of_a_finished_retry_is_dropped(store):
    ticket = store.send()
    store.finish(store.start(ticket), RETRY)
    store.finish(store.start(ticket, attempt=1, retries=1))
    assert store.decide(ticket, attempt=1, retries=1) is DROP


def test_a_retry_that_follows_a_closed_run_is_admitted(store):
    ticket = store.send()
    store.finish(store.start(ticket))
    assert store.decide(ticket, attempt=1, retries=1) is ADMIT


def test_an_operators_run_is_apart_from_its_slots_own_and_starts_once(store):
    scheduled = store.send()
    store.finish(store.start(scheduled))
    backfill = scheduled._replace(suffix=key_suffix(Cause.BACKFILL, "1234"))
    runs.open_runs(store, "job", [backfill.key])
    store.finish(store.start(backfill))
    assert store.decide(backfill) is DROP


def test_history_vouches_for_a_run_of_another_epoch(store):
    ticket = store.send()
    store.finish(store.start(ticket))
    assert store.decide(ticket._replace(epoch="earlier")) is DROP


def test_a_run_that_the_store_has_forgotten_starts_once(store):
    ticket = store.send()
    store.lose_all_data()
    store.finish(store.start(ticket))
    assert store.decide(ticket) is DROP


def test_a_message_whose_admission_was_not_heard_is_admitted_once_when_it_comes_again(store):
    ticket = store.send()
    unheard = [store.start(ticket).token]
    assert store.decide(ticket) is DROP
    assert store.decide(ticket, abandoned_tokens=unheard) is ADMIT
    assert store.decide(ticket, abandoned_tokens=unheard) is DROP
    assert "attempts" not in store.job().open[0]


def test_an_admission_that_is_withdrawn_leaves_the_run_to_be_sent_again(store):
    withdrawal = NextAttempt(RunState.REQUEUED, 0, has_same_number=True, is_withdrawal=True)
    admitted, unasked = store.send(), store.send()
    before = store.job().open[0]
    store.finish(store.start(admitted), withdrawal)
    store.finish(deliver(unasked), withdrawal)
    assert store.job().open[0] == before
    store.wait(HOST_TTL, alive=WORKER)
    assert {run.key for run in store.find_late()} == {admitted.key, unasked.key}
    assert [store.decide(admitted), store.decide(admitted)] == [ADMIT, DROP]
