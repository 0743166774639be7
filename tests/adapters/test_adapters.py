"""Holds each adapter to the Celery and kombu that are installed."""

import signal
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import celery
import pytest
from celery import Celery, chain, chord
from celery.app.trace import build_tracer
from celery.apps.beat import Beat
from celery.concurrency import get_implementation
from celery.contrib.testing.mocks import TaskMessage
from celery.exceptions import Ignore, WorkerShutdown
from celery.result import assert_will_not_block
from celery.schedules import crontab
from celery.worker import state
from celery.worker.consumer import Consumer
from celery.worker.request import Request
from kombu import Exchange, Queue
from kombu.transport import get_transport_cls
from kombu.transport.redis import Channel as RedisChannel

from celery_crond.adapters import (
    apps,
    beat_signals,
    channels,
    config,
    consumed_queues,
    eager_canvas,
    quorum_queues,
    requests,
    schedules,
    sending,
    tasks,
    trace_results,
    tracer,
    worker_process,
)
from celery_crond.adapters.consumer import SteadyConsumer


@pytest.fixture
def app():
    with Celery("adapted", broker="memory://", backend="cache+memory://") as app:
        yield app


def make_task(app, function, **options):
    return app.task(function, name=function.__name__, shared=False, lazy=False, **options)


def divide(dividend, divisor=1):
    return dividend / divisor


def ignore():
    raise Ignore


def trace(task, *args):
    return build_tracer(task.name, task, app=task.app)("id", args, {}, {"id": "id"})


def test_a_pools_tracer_is_wrapped_and_still_runs_the_task(app):
    task = make_task(app, divide)
    task.__trace__ = plain = build_tracer(task.name, task, app=app)
    assert tracer.has_wrapped_tracer(task)
    assert task.__trace__ is not plain
    assert trace_results.returned_value(task.__trace__("id", (6, 3), {}, {"id": "id"})) == 2
    assert not tracer.has_wrapped_tracer(make_task(app, ignore, __trace__=None))


def test_a_tracers_result_is_read_and_that_of_ignore_is_imitated(app):
    task = make_task(app, divide)
    assert trace_results.raised_exception(trace(task, 1)) is None
    assert isinstance(trace_results.raised_exception(trace(task, 1, 0)), ZeroDivisionError)
    real, imitated = trace(make_task(app, ignore)), trace_results.ignored_result()
    assert type(imitated) is type(real)
    assert imitated.info.state == real.info.state
    assert imitated.retval.internal and real.retval.internal
    assert isinstance(trace_results.raised_exception(imitated), Ignore)


@pytest.mark.parametrize(
    ("pool", "of_message", "of_task", "expected"),
    [
        ("prefork", 1, 2, 1),
        ("prefork", None, 2, 2),
        ("prefork", None, None, 3),
        ("solo", 1, 2, None),
    ],
)
def test_the_time_limit_is_the_messages_the_tasks_or_the_workers(
    app, pool, of_message, of_task, expected
):
    task = make_task(app, divide, time_limit=of_task)
    request = Request(TaskMessage(task.name, timelimit=(of_message, None)), app=app)
    consumer = SimpleNamespace(
        pool=get_implementation(pool)(app=app), controller=SimpleNamespace(time_limit=3)
    )
    assert requests.hard_time_limit(consumer, request) == expected


def test_what_is_added_to_a_request_reaches_its_task(app):
    def read(self):
        return self.request.added

    task = make_task(app, read, bind=True)
    request = Request(TaskMessage(task.name), app=app)
    requests.request_dict_of(request)["added"] = "here"
    assert request.execute() == "here"


def test_a_task_learns_how_its_message_was_encoded_and_sends_no_further_header(app):
    def read(self):
        return requests.notes_on(self.request), self.request.headers

    task = make_task(app, read, bind=True)
    message = TaskMessage(task.name, compression="application/x-gzip")
    message.properties = {}
    request = Request(message, app=app)
    consumer = SimpleNamespace(pool=get_implementation("solo")(app=app))
    requests.add_notes(consumer, request)
    notes, headers = request.execute()
    assert notes == ("json", "application/x-gzip", None)
    assert "crond_notes" not in (headers or {})


def test_a_listener_hears_of_a_termination_before_the_pool(app, monkeypatch):
    monkeypatch.setattr(Request, "terminate", Request.terminate)  # To be put back.
    request, heard = Request(TaskMessage(make_task(app, divide).name), app=app), []
    requests.call_before_termination(heard.append)
    request.on_accepted(pid=7, time_accepted=0)
    request.terminate(SimpleNamespace(terminate_job=lambda pid, _: heard.append(pid)))
    assert heard == [request, 7]


@pytest.mark.parametrize("has_own_call", [False, True])
def test_a_body_is_wrapped_once_inside_its_tracer(app, has_own_call):
    members = {"__call__": lambda self, *args: 2} if has_own_call else {}
    task = make_task(app, divide, base=type("Base", (celery.Task,), members))
    for _ in range(2):
        wrapped = tracer.wrap_body(task, lambda task, body: body() * 10, "here")
    assert trace_results.returned_value(wrapped("id", (6, 3), {}, {"id": "id"})) == 20


def test_a_virtual_queues_messages_are_counted(app):
    app.send_task("any", queue="counted")
    with app.connection_for_write() as connection:
        counts = [channels.count_virtual_queue(connection.channel(), q) for q in ("counted", "no")]
    assert counts == [1, 0]


def test_the_apps_of_a_process_are_found(app):
    assert apps.resolve_current_app() is app
    assert app in apps.all_apps()
    assert not apps.is_placeholder(app)


def test_the_stores_url_is_hidden_in_a_report(app):
    app.conf.crond_redis_url = "redis://:hunter2@localhost"
    assert "crond_redis_url" in app.bugreport()
    assert "hunter2" not in app.bugreport()


def test_settings_are_found_as_written_in_each_layer(app):
    app.config_from_object({"SHOP_CROND_ONE": 1, "SHOP_OTHER": 0}, namespace="SHOP")
    app.conf.update(crond_two=2)
    # Celery 5.5 has an update that precedes the loading in two layers.
    assert set(config.given_settings(app.conf, "crond_")) == {
        ("SHOP_CROND_ONE", "crond_one", 1),
        ("crond_two", "crond_two", 2),
    }
    assert ("crond_two", 2) in config.assigned_settings(app.conf)


def test_a_tasks_function_and_arguments_are_found_behind_autoretry(app):
    task = make_task(app, divide, autoretry_for=(Exception,))
    assert task.run is not divide
    assert tasks.function_of(task) is divide
    tasks.check_arguments(task, [1], {"divisor": 2})
    with pytest.raises(TypeError):
        tasks.check_arguments(task, [], {})
    assert not tasks.checks_its_arguments(make_task(app, ignore, typing=False))


def test_a_task_that_shapes_its_own_messages_is_told_from_a_plain_one(app):
    assert not tasks.has_own_send(make_task(app, divide))
    assert tasks.has_own_send(make_task(app, ignore, shadow_name=lambda *_: "other"))


def test_a_crontabs_fields_and_zone_are_read(app):
    schedule = crontab(minute="*/30", hour="0-23")
    assert [schedules.field_as_written(schedule, name) for name in ("minute", "hour")] == [
        "*/30",
        "0-23",
    ]
    app.conf.timezone = "Asia/Tokyo"
    own_now = datetime.now(ZoneInfo("Europe/Berlin"))
    zone = schedules.zone_of_fields(crontab(nowfun=lambda: own_now), app, own_now)
    assert str(zone) == ("Asia/Tokyo" if celery.VERSION >= (5, 7) else "Europe/Berlin")


def test_use_adds_only_the_known_attributes_to_a_schedule(app):
    schedule = crontab()
    before = set(vars(schedule))
    schedule.app = app
    schedule.is_due(app.now())
    assert set(vars(schedule)) - before <= set(schedules.RUNTIME_ATTRIBUTES)


def test_an_eager_step_finds_its_chain_or_chord(app):
    found = []

    def look():
        found.append(eager_canvas.find_eager_canvas())

    step = make_task(app, look)
    step.apply()
    chain(step.si(), step.si()).apply()
    chord([step.si()], step.si()).apply()
    assert found == [None, *["celery.chain"] * 2, *["celery.chord"] * 2]


def test_an_eager_chain_stops_at_ignore_where_the_adapter_says_so(app):
    ran = []

    def later():
        ran.append(True)

    chain(make_task(app, ignore).si(), make_task(app, later).si()).apply()
    assert eager_canvas.stops_at_ignore("celery.chain") == (not ran)


def test_beats_own_handler_of_sigterm_is_recognised(app):
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    assert beat_signals.find_beats_sigterm_handler() is None
    try:
        Beat(app=app).install_sync_handler(service=None)
        assert beat_signals.find_beats_sigterm_handler() is signal.getsignal(signal.SIGTERM)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def test_kombus_own_routing_table_is_read(app):
    with app.connection_for_write() as connection:
        channel = connection.channel()
        Queue("bound", Exchange("routed", "topic"), routing_key="jobs.*")(channel).declare()
        assert channels.is_routed_by_kombu(channel) and not channels.has_confirms(channel)
        assert channels.has_route(channel, "routed", "jobs.daily")
        assert not channels.has_route(channel, "routed", "other")
    assert channels.supports_batches(RedisChannel) == hasattr(app.amqp.Producer, "batch")


def test_the_channel_of_an_amqp_address_has_confirms():
    channel_class = get_transport_cls("amqp").Connection.Channel
    assert channels.has_confirms(channel_class.__new__(channel_class))


def test_the_steady_consumer_overrides_what_celery_and_kombu_have():
    overridden = {name for name in vars(SteadyConsumer) if not name.startswith("__")}
    assert overridden and overridden <= set(vars(Consumer))
    assert RedisChannel.do_restore is True


def test_a_send_is_watched_and_repeated_with_other_arguments(app):
    task = make_task(app, divide)
    assert sending.sends_as_stock(app)
    with app.producer_or_acquire() as producer:
        with sending.watch_sender(app, producer) as calls:
            task.apply_async([1], producer=producer, queue="repeated", headers={"own": 1})
        (call,) = calls
        assert not any(sending.links_of(call.message).values())
        sending.repeat_sender_call(app, producer, task.name, call, ([2], {}), {"id": "other"})
        queue = app.amqp.queues["repeated"](producer.channel)
        first, second = queue.get(no_ack=True), queue.get(no_ack=True)
    assert (first.decode()[0], second.decode()[0]) == ([1], [2])
    assert second.headers == {**first.headers, "id": "other"}
    assert second.properties["correlation_id"] == "other"


def test_arguments_are_shown_as_celery_shows_them(app):
    arguments = (["x" * 2000, {"a": [[[[1]]]]}],)
    headers = app.amqp.create_task_message("id", "task", arguments).headers
    limit, _ = sending.repr_limits(app)
    assert sending.make_repr_function(app)(arguments, limit) == headers["argsrepr"]


def test_a_router_function_makes_a_send_depend_on_its_arguments(app):
    app.conf.task_routes = [lambda *args, **kwargs: None]
    assert sending.has_router_function(app)
    assert not sending.sends_as_stock(app)


def test_result_subscriptions_are_turned_off_by_celerys_switch():
    with sending.without_result_subscriptions(), pytest.raises(RuntimeError):
        assert_will_not_block()
    assert_will_not_block()


def test_quorum_queues_are_detected_and_delay_in_whole_seconds():
    with Celery(broker="amqp://", set_as_current=False) as app:
        assert not quorum_queues.has_quorum_queues(app)
    with Celery(broker="amqp://", set_as_current=False) as app:
        app.conf.update(task_default_queue_type="quorum", task_default_exchange_type="topic")
        assert quorum_queues.has_quorum_queues(app)
        options = quorum_queues.delay_on_quorum_queues(app, {"countdown": 0.1, "queue": "celery"})
        assert (options["countdown"], options["queue"].name) == (1, "celery")


def test_a_consumers_queues_are_changed_only_in_its_own_thread_and_only_while_it_is_connected(app):
    controller = SimpleNamespace(state=None, use_eventloop=False)
    consumer = Consumer(print, app=app, controller=controller, pool=None)
    app.amqp.queues.add(Queue("own", routing_key="own"))
    consumed_queues.start_consuming(consumer, "own")
    consumer.perform_pending_operations()
    assert consumed_queues.list_consumed_queues(consumer) is None

    def names():
        return [queue.name for queue in consumed_queues.list_consumed_queues(consumer)]

    with app.connection_for_read() as connection:
        consumer.task_consumer = app.amqp.TaskConsumer(connection, [app.amqp.queues["celery"]])
        consumer.task_consumer.consume()
        consumed_queues.start_consuming(consumer, "own")
        assert names() == ["celery"]
        consumer.perform_pending_operations()
        assert names() == ["celery", "own"]
        consumed_queues.stop_consuming(consumer)
        consumer.perform_pending_operations()
        assert names() == [] == list(app.amqp.queues.consume_from)


def test_a_worker_ends_warmly_once_its_flag_is_set(monkeypatch):
    monkeypatch.setattr(state, "should_stop", None)
    monkeypatch.setattr(state, "active_requests", set())
    assert not worker_process.has_running_tasks()
    state.maybe_shutdown()
    worker_process.end_worker()
    with pytest.raises(WorkerShutdown) as raised:
        state.maybe_shutdown()
    assert raised.value.code == 0
