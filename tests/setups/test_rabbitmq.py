"""RabbitMQ as the broker, with the store in Redis."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from amqp.exceptions import NotFound
from kombu import Connection, Exchange, Queue

from celery_crond import BrokerError, Scheduler
from celery_crond.broker.confirms import Confirms
from celery_crond.util.times import NEVER
from tests.each_host.scenario import lose_one_host_and_gain_another
from tests.setups import apps
from tests.setups.exercise import exercise
from tests.support.fleet import every
from tests.support.ledger import assert_each_once, assert_no_overlap
from tests.support.rabbitmq import RabbitMQ, amqp_url
from tests.support.store import in_seconds, state_of, tick_until
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_the_broker_is_restarted_in_the_middle_of_a_run(fleet):
    rabbit = RabbitMQ(fleet)
    exercise(fleet, **rabbit.conf)
    beats = [fleet.beat(), fleet.beat()]
    fleet.wait_for_slots("plain", 4)
    rabbit.stop()
    fleet.wait_for_event("broker_unavailable", 2)
    rabbit.start()
    fleet.wait_for_slots("plain", 4)
    fleet.drain(*beats)
    assert_each_once(fleet.ledger.slots("plain"), 0.25)
    assert_each_once(fleet.ledger.slots("locked"), 0.5)


def test_what_the_broker_refuses_is_never_lost_without_a_word(fleet):
    rabbit = RabbitMQ(fleet)
    entries = {name: every(0.25, options={"queue": name}) for name in ("deleted", "full")}
    unrouted = {"task": "work", "schedule": 3600, "options": {"queue": "topic", "routing_key": "x"}}
    everyone = {"task": "work", "schedule": 3600, "options": {"queue": "all"}}
    schedule = {**entries, "unrouted": unrouted, "everyone": everyone}
    fleet.configure(schedule, apps.use_queues_that_refuse, **rabbit.conf)
    beat = fleet.beat()
    fleet.wait_for_event("run_send_deferred", job="full")
    with Connection(rabbit.url) as connection:
        queue = Queue("deleted", Exchange("deleted"))(connection.default_channel)
        queue.delete()
    deleted_at = fleet.redis.now()
    with pytest.raises(BrokerError, match="no queue is bound to exchange 'topics' with key 'x'"):
        fleet.control.trigger("unrouted")
    fleet.wait_for_event(
        "run_sent", len(fleet.events.read("run_sent", job="deleted")) + 3, job="deleted"
    )
    workers = {fleet.worker(pool="solo").pid for _ in range(2)}
    fleet.control.trigger("everyone")
    fleet.wait_for_note("start", 2, job="everyone")
    assert {note["pid"] for note in fleet.ledger.read("start", job="everyone")} == workers
    fleet.wait_for_slots("full", 1)
    beat.terminate()
    assert min(fleet.ledger.slots("deleted")) <= deleted_at + 0.25
    assert len(set(fleet.ledger.slots("full"))) == len(fleet.ledger.slots("full")) > 4
    assert "failed" not in fleet.control.show("full")["counts"]


def take_all(rabbit, queue="celery", header="crond_job"):
    """One header of each of a queue's messages, oldest first."""
    with Connection(rabbit.url) as connection:
        messages = iter(partial(connection.default_channel.basic_get, queue, no_ack=True), None)
        return [message.headers[header] for message in messages]


def all_due_at_once(count, options_by_number=()):
    slot, options = in_seconds(1.5), dict(options_by_number)
    return {
        f"job-{n:03}": {"task": "work", "schedule": slot, "options": options.get(n, {})}
        for n in range(count)
    }


def tick_until_all_are_confirmed(fleet, beat, *, but=()):
    def are_confirmed():
        states = (state_of(fleet, name) for name in beat.schedule if name not in but)
        return all(state.next == NEVER and not state.pending for state in states)

    tick_until(beat, are_confirmed)
    beat.close()


def test_a_burst_waits_for_its_confirms_together(fleet, monkeypatch):
    rabbit, waits, wait = RabbitMQ(fleet), [], Confirms.wait
    monkeypatch.setattr(Confirms, "wait", lambda *args: waits.append(wait(*args)))
    schedule = all_due_at_once(300)
    tick_until_all_are_confirmed(fleet, Scheduler(fleet.configure(schedule, **rabbit.conf)))
    assert take_all(rabbit) == list(schedule)
    assert 0 < len(waits) < 20


def test_a_message_that_is_refused_in_a_burst_costs_and_doubles_no_other(fleet):
    rabbit = RabbitMQ(fleet)
    with Connection(rabbit.url) as connection:
        Queue("unlike")(connection.default_channel).declare()
    odd = {
        **{number: {"queue": "full"} for number in (12, 14)},
        16: {"queue": "topic", "routing_key": "y"},
        18: {"queue": "topic", "routing_key": "x"},
        60: {"exchange": "missing", "exchange_type": "topic", "routing_key": "x"},
        200: {"queue": "unlike"},
    }
    schedule = all_due_at_once(250, odd)
    app = fleet.configure(schedule, apps.use_queues_that_refuse_in_every_way, **rabbit.conf)
    tick_until_all_are_confirmed(fleet, Scheduler(app), but=["job-014"])
    assert take_all(rabbit) == [name for n, name in enumerate(schedule) if n not in odd]
    assert (take_all(rabbit, "full"), take_all(rabbit, "topic")) == (["job-012"], ["job-016"])
    assert state_of(fleet, "job-014").pending
    for job, cause in (("018", "with key 'x'"), ("060", "'missing'"), ("200", "inequivalent")):
        (run,) = fleet.control.history(f"job-{job}")
        assert run["reason"] == "not_sent" and cause in run["error"]


def test_a_run_that_is_refused_in_a_burst_is_not_overtaken_by_its_jobs_next(fleet, monkeypatch):
    rabbit, slots, expect = RabbitMQ(fleet), [], Confirms.expect

    def make_room_after_a_refusal(confirms, task_id):
        receipt = expect(confirms, task_id)
        confirms.wait(20)
        if receipt.refusal:
            slots.extend(map(datetime.fromisoformat, take_all(rabbit, "full", "crond_slot")))
        return receipt

    monkeypatch.setattr(Confirms, "expect", make_room_after_a_refusal)
    schedule = {"a": every(0.1, options={"queue": "full"})}
    beat = Scheduler(fleet.configure(schedule, apps.use_queues_that_refuse, **rabbit.conf))
    wait_until(fleet.redis.now() + 0.6)  # Several slots are due at the first tick.
    tick_until(beat, lambda: len(slots) >= 2)
    assert slots[1] - slots[0] == timedelta(seconds=0.1)


def test_what_was_on_its_way_when_the_connection_died_is_sent_again(fleet):
    rabbit = RabbitMQ(fleet)
    proxy = fleet.proxy(rabbit)

    def swallow_the_rest(request):
        if b"job-100" in request:
            proxy.forget_connections(resets=False)
            proxy.mend()

    proxy.on_request = swallow_the_rest
    schedule = all_due_at_once(200)
    app = fleet.configure(schedule, **rabbit.conf | {"broker": amqp_url(proxy.port)})
    tick_until_all_are_confirmed(fleet, Scheduler(app))
    assert set(take_all(rabbit)) == set(schedule)


def test_a_purged_queue_is_filled_again_and_a_line_moves_with_no_beat(fleet):
    rabbit = RabbitMQ(fleet)
    schedule = {"plain": every(3600), "line": {"task": "locked", "schedule": "0 * * * *"}}
    app = fleet.configure(
        schedule, apps.add_tasks_that_retry_and_wait, crond_host_ttl=2, **rabbit.conf
    )
    fleet.control.trigger("plain")
    assert app.control.purge() == 1
    fleet.worker()
    fleet.control.backfill("line", "2020-01-01", "2020-01-02")
    fleet.wait_for_note("end", 48)
    assert fleet.ledger.slots("line") == sorted(fleet.ledger.slots("line"))
    beat = fleet.beat()
    fleet.wait_for_outcome("plain", "succeeded")
    fleet.drain(beat)
    assert len(fleet.ledger.slots("plain")) == 1


def test_a_line_moves_with_no_beat_after_the_workers_connections_were_cut(fleet):
    rabbit = RabbitMQ(fleet)
    proxy = fleet.proxy(rabbit)
    schedule = {"line": {"task": "locked", "schedule": "0 * * * *"}}
    # Celery fails to reconnect while RabbitMQ still has its old connection's control queue.
    conf = rabbit.conf | {"broker": amqp_url(proxy.port), "worker_enable_remote_control": False}
    fleet.configure(schedule, apps.add_tasks_that_retry_and_wait, **conf)
    fleet.worker(size=1)
    fleet.control.backfill("line", "2020-01-01", "2020-01-01")
    fleet.drain()
    proxy.set("refuse")
    proxy.set("pass")
    fleet.control.backfill("line", "2020-01-02", "2020-01-02")
    fleet.drain()
    assert_each_once(fleet.ledger.slots("line"), 3600)
    assert len(fleet.ledger.slots("line")) == 48


def test_runs_and_tasks_that_wait_on_quorum_queues_all_run_from_their_own_queue(fleet):
    rabbit = RabbitMQ(fleet)
    routes = {
        "celery": {},
        "billing.eu": {"queue": "billing", "routing_key": "billing.eu"},
        "direct": {"queue": "direct"},
    }
    entry = every(3600, "sleep", 0.2, task="locked", options=routes["billing.eu"])
    entry["last_run_at"] = datetime.now(UTC) - timedelta(hours=5.5)
    app = fleet.configure({"a": entry}, apps.use_quorum_queues, **rabbit.conf)
    fleet.worker(size=4)
    app.send_task("locked", ["until", "go"])
    fleet.wait_for_note("start")
    for name, route in routes.items():
        app.send_task("locked", kwargs={"route": name}, **route)
    beat = fleet.beat()
    # Enough requeues for a routing key that grew with each to pass AMQP's limit.
    fleet.wait_for_note("received", 6 * (len(routes) + 1))
    fleet.touch("go")
    fleet.wait_for_note("end", 1 + len(routes) + 5)
    fleet.drain(beat)
    assert_each_once(fleet.ledger.slots("a"), 3600)
    assert_no_overlap(fleet.ledger.read())
    assert fleet.control.show("a")["counts"] == {"succeeded": 5}
    assert {note["key"].lstrip("01.") for note in fleet.ledger.read("start", job="a")} == {
        "billing.eu"
    }
    for name in routes:
        (started,) = fleet.ledger.read("start", route=name)
        assert started["key"].lstrip("01.") == name


@pytest.mark.parametrize("is_quorum", [False, True])
def test_each_host_runs_each_slot_once_and_one_that_has_left_leaves_no_queue(fleet, is_quorum):
    rabbit = RabbitMQ(fleet)

    def has_queue(name):
        with suppress(NotFound), Connection(rabbit.url) as connection:
            return connection.default_channel.queue_declare(name, passive=True)
        return False

    if is_quorum:
        conf = {"task_default_queue_type": "quorum", "task_default_exchange_type": "topic"}
        conf["broker_transport_options"] = {"confirm_publish": True}
    else:
        conf = {"task_queue_max_priority": 5}
    lose_one_host_and_gain_another(fleet, has_queue, **rabbit.conf, **conf)
