"""What a beat sends equals what `apply_async` would."""

import base64
import gc
import json
import pickle
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from celery import Task, signals
from celery.beat import BeatLazyFunc
from celery.result import AsyncResult
from kombu import Exchange, Queue

from celery_crond import Scheduler
from celery_crond.beat.fast_send import FastSender
from tests.support.store import tick_until
from tests.support.tasks import work

OPTIONS = [
    {},
    {"queue": "reports"},
    {"priority": 6},
    {"priority": 3, "queue": "reports", "ignore_result": True},
    {"serializer": "pickle"},
    {"compression": "zlib"},
    {"expires": 300, "countdown": 60},
    {"expires": datetime(2100, 1, 1, tzinfo=UTC)},
    {"headers": {"tenant": "é"}, "time_limit": 9, "shadow": "nightly"},
    {"queue": "billing", "routing_key": "eu.billing"},
    {"link": {"task": "work", "args": [], "kwargs": {}, "options": {}}, "custom": "property"},
    {"argsrepr": "(hidden)"},
]
ARGUMENTS = [
    ((), {}),
    ((1,), {}),
    (("x" * 2000,), {}),
    (("it's",), {}),
    (("tab\t",), {}),
    ((1e100,), {}),
    ((None,), {}),
    (([1, {"a": [None]}],), {"amount": Decimal("1.5")}),
    ((), {"amount": "ü"}),
]


def due_now(**entry):
    past = datetime.now(UTC) - timedelta(minutes=90)
    return {"task": "work", "schedule": "every 1h", "last_run_at": past, **entry}


def send_all(fleet, entries, scheduler=Scheduler):
    fleet.app.conf.beat_schedule = entries
    beat, control = scheduler(fleet.app), fleet.control
    tick_until(beat, lambda: all(job["recent"] for job in control.list()))
    beat.close()


def take_messages(fleet):
    """By task id, each with its queue. What must differ between two sends is taken out."""
    found = {}
    for queue in fleet.redis.client.scan_iter(_type="list"):
        for message in [] if queue.startswith(b"crond:") else fleet.queued(queue):
            fleet.redis.client.delete(queue)
            headers, properties = message["headers"], message["properties"]
            moving = [headers.pop(name) for name in ("eta", "expires")]
            moving = [at and datetime.fromisoformat(at).timestamp() for at in moving]
            moving.append(int(properties.pop("expiration", 0)) / 1000)
            found[headers["id"]] = queue, message, moving, properties.pop("delivery_tag")
    return found


def trace(headers, body, properties, **_):
    """Changes what a listener can, in ways that would show if two messages shared a part."""
    headers["stamps"]["seen"] = headers["stamps"].get("seen", 0) + 1
    body[2]["seen"] = body[2].get("seen", 0) + 1
    properties["traced"] = properties.get("traced", "") + headers["id"]


@pytest.fixture(params=["alone", "with a listener"])
def listener(request):
    if request.param != "alone":
        signals.before_task_publish.connect(trace)
    yield
    signals.before_task_publish.disconnect(trace)


def test_each_message_equals_that_of_apply_async(fleet, monkeypatch, listener):
    app = fleet.configure(task_routes={"routed": {"queue": "routed", "priority": 9}})
    billing = Queue("billing", Exchange("topics", "topic"), routing_key="*.billing")
    app.conf.task_queues = [Queue("celery"), billing]
    for name, options in {"routed": {}, "own": {"time_limit": 5, "expires": 77}}.items():
        app.task(name=name, **options)(work)
    chance, entries = random.Random(3), {}
    for task in ("work", "routed", "own", "not.imported"):
        for number, options in enumerate(OPTIONS):
            for copy in range(20):
                args, kwargs = chance.choice(ARGUMENTS)
                entry = due_now(task=task, args=args, kwargs=kwargs, options=options)
                entries[f"{task}-{number}-{copy}"] = entry
    repeats, repeat = [], FastSender.repeat
    monkeypatch.setattr(FastSender, "repeat", lambda *a: repeats.append(repeat(*a)))
    send_all(fleet, entries)
    ours = take_messages(fleet)
    assert len({tag for *_, tag in ours.values()}) == len(entries)
    assert len(repeats) > 100, "the short cut was not taken, so it was not compared"

    for task_id, (_, message, _, _) in ours.items():
        entry = entries[message["headers"]["crond_job"]]
        added = {name: value for name, value in message["headers"].items() if "crond_" in name}
        headers = {**entry["options"].get("headers", {}), **added, "celery_beat_task": True}
        headers["periodic_task_name"] = added["crond_job"]
        options = {**entry["options"], "headers": headers, "task_id": task_id}
        if task := app.tasks.get(entry["task"]):
            task.apply_async(list(entry["args"]), entry["kwargs"], **options)
        else:
            app.send_task(entry["task"], list(entry["args"]), entry["kwargs"], **options)
    for task_id, (queue, message, moving, _) in take_messages(fleet).items():
        if message["content-type"] != "application/json":
            message["body"], ours[task_id][1]["body"] = (
                pickle.loads(base64.b64decode(m["body"])) for m in (message, ours[task_id][1])
            )
        assert ours[task_id][:2] == (queue, message)
        assert ours[task_id][2] == pytest.approx(moving, abs=30)


def test_a_message_names_its_job_and_slot_and_has_a_derived_id(fleet):
    fleet.configure()
    entry = due_now(schedule="0 * * * *", timezone="Asia/Tokyo", options={"headers": {}})
    send_all(fleet, {"hourly": entry})
    (headers,) = [message["headers"] for message in fleet.queued()]
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    assert headers["crond_job"] == "hourly"
    assert headers["crond_slot"] in [(hour - timedelta(hours=n)).isoformat() for n in (0, 1)]
    assert UUID(headers["id"]).version == 8
    assert headers["id"] == fleet.control.history("hourly")[0]["id"]
    assert entry["options"] == {"headers": {}}


@pytest.mark.parametrize("signal", [signals.before_task_publish, signals.after_task_publish])
def test_a_publish_signal_fires_once_for_each_send(fleet, signal):
    fleet.configure()
    seen = []

    def receiver(headers, **_):
        seen.append(headers["crond_job"])

    signal.connect(receiver)
    try:
        send_all(fleet, {f"job-{n}": due_now() for n in range(50)})
    finally:
        signal.disconnect(receiver)
    assert sorted(seen) == sorted(message["headers"]["crond_job"] for message in fleet.queued())
    assert len(seen) == 50


def test_overrides_lazy_arguments_and_routers_are_asked_for_each_send(fleet):
    class Deferred(Task):
        def apply_async(self, args=None, kwargs=None, **options):
            super().apply_async(args, {"amount": "deferred"}, **options)

    app, counter = fleet.configure(), iter(range(100))
    app.conf.task_routes = [lambda name, args, *_, **__: {"queue": f"q{args[0] % 2}"}]
    app.task(name="deferred", base=Deferred)(work)
    lazy = [BeatLazyFunc(next, counter)]
    send_all(
        fleet,
        {f"{t}{n}": due_now(task=t, args=lazy) for t in ("work", "deferred") for n in range(9)},
    )
    for parity in (0, 1):
        messages = fleet.queued(f"q{parity}")
        bodies = [json.loads(base64.b64decode(message["body"])) for message in messages]
        assert sorted(args[0] for args, _, _ in bodies) == list(range(parity, 18, 2))
        assert [bool(kw) for _, kw, _ in bodies] == [
            m["headers"]["task"] != "work" for m in messages
        ]


def test_an_error_that_cannot_heal_fails_its_run_and_stops_no_other(fleet):
    app = fleet.configure(task_create_missing_queues=False)
    app.conf.task_queues = [Queue("celery"), Queue("taken")]
    fleet.redis.client.set("taken", "by something that is not a queue")
    bad = {
        "queue": (due_now(options={"queue": "missing"}), "missing from task_queues"),
        "route": (due_now(options={"exchange": "x", "routing_key": "y"}), "no queue is bound"),
        "lazy": (due_now(args=[BeatLazyFunc(int, "x")]), "invalid literal"),
        "encode": (due_now(args=[BeatLazyFunc(object)]), "not JSON serializable"),
        "declare": (due_now(options={"declare": [5]}), "AttributeError"),
        "key": (due_now(options={"queue": "taken"}), "WRONGTYPE"),
    }
    app.conf.beat_schedule = {"a": due_now(), "z": due_now()} | {n: e for n, (e, _) in bad.items()}
    beat, control = Scheduler(app), fleet.control
    tick_until(beat, lambda: sum(run["outcome"] == "failed" for run in control.history()) == 6)
    for name, (_, cause) in bad.items():
        (run,) = control.history(name)
        assert (run["reason"], cause in run["error"]) == ("not_sent", True), run
    assert {message["headers"]["crond_job"] for message in fleet.queued()} == {"a", "z"}


def test_an_error_that_can_heal_is_tried_again(fleet):
    answers = iter([ConnectionError("the database is restarting"), "sleep"])

    def ask_database():
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    app = fleet.configure()
    app.conf.beat_schedule = {"a": due_now(args=[BeatLazyFunc(ask_database)])}
    (message,) = tick_until(Scheduler(app), fleet.queued)
    assert message["headers"]["argsrepr"] == "['sleep']"


def test_a_route_is_declared_again_after_the_broker_is_emptied(fleet):
    app = fleet.configure(crond_redis_url=fleet.another_redis().url, crond_namespace="shop")
    app.conf.task_queues = [Queue("celery", Exchange("topics", "topic"), routing_key="jobs")]
    app.conf.beat_schedule = {"a": {"task": "work", "schedule": 0.1, "catch_up": "all"}}
    beat = Scheduler(app)
    for _ in range(2):
        tick_until(beat, fleet.queued)
        fleet.redis.client.flushall()
    assert {run["outcome"] for run in fleet.control.history("a")} == {"sent"}


def test_a_redis_result_backend_leaves_no_subscription_and_no_result_behind(fleet):
    app = fleet.configure(result_backend=fleet.redis.url)
    signals.before_task_publish.connect(receiver := lambda **_: None)
    try:
        send_all(fleet, {f"job-{n}": due_now() for n in range(1000)})
    finally:
        signals.before_task_publish.disconnect(receiver)
    gc.collect()
    assert len(fleet.queued()) == 1000
    assert "cmdstat_subscribe" not in fleet.redis.client.info("commandstats")
    assert not [o for o in gc.get_objects() if type(o) is AsyncResult and o.app is app]


def test_a_subclass_sees_each_entry_in_apply_entry(fleet):
    class Stamping(Scheduler):
        def apply_entry(self, entry, producer=None):
            entry.options["headers"]["stamp"] = entry.name.upper()
            super().apply_entry(entry, producer)

    fleet.configure()
    send_all(
        fleet,
        {"a": due_now(), "b": due_now(), "bad": due_now(args=[BeatLazyFunc(int, "x")])},
        Stamping,
    )
    assert [message["headers"]["stamp"] for message in fleet.queued()] == ["A", "B"]
    assert fleet.control.history("bad")[0]["outcome"] == "failed"


def test_in_eager_mode_the_task_runs_in_the_beat(fleet):
    fleet.configure(task_always_eager=True)
    send_all(fleet, {"a": due_now()})
    assert fleet.wait_for_note("start")["job"] == "a"
    assert fleet.control.history("a")[0]["outcome"] == "succeeded"
