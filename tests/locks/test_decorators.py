"""The decorators, where no worker is needed."""

import gc
import inspect
import socket
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date

import pytest
from celery import Celery, Task, chain, chord
from celery.exceptions import TaskRevokedError

from celery_crond import (
    ConfigError,
    Control,
    CrondError,
    FileLocker,
    LockBusy,
    RedisLocker,
    StoreError,
    TimedOut,
    current_lock,
    hold_lock,
    locked,
    timeout,
)
from celery_crond.worker.keeper.journal import journal
from celery_crond.worker.stopping.watchdog import watchdog
from tests.locks import scripts
from tests.support.servers import free_port
from tests.support.waiting import wait_for


def lock_name(account, day=None, *, dry=False, **extra):
    return current_lock().name


async def later():
    pass


@pytest.mark.parametrize(
    ("decorate", "cause"),
    [
        (lambda: locked(lease=-1), "lease must be from 1s"),
        (lambda: locked(auto_release=True), "auto_release needs lease=None"),
        (lambda: locked(on_busy="queue"), "on_busy must be"),
        (lambda: locked(locker=object()), "take.. and release"),
        (lambda: locked(by="acount")(lambda account: None), "did you mean 'account'"),
        (lambda: locked(lock_name), "with parentheses"),
        (lambda: locked()(later), "plain function"),
        (lambda: timeout(-1), "timeout must be"),
        (lambda: timeout(lock_name), "with a duration"),
    ],
)
def test_bad_options_fail_at_import(decorate, cause):
    with pytest.raises(ConfigError, match=cause):
        decorate()


@pytest.mark.parametrize("decorator", [locked(), timeout(5)])
def test_above_the_task_decorator_is_refused(app, decorator):
    with pytest.raises(ConfigError, match=r"under @app\.task"):
        decorator(app.task(lock_name))


def test_the_task_keeps_its_name_its_signature_and_its_argument_check(app):
    task = app.task(locked()(timeout(5)(lock_name)))
    assert task.name == f"{lock_name.__module__}.lock_name"
    assert inspect.signature(task.run) == inspect.signature(lock_name)
    with pytest.raises(TypeError, match="account"):
        task.delay()


def test_a_lock_is_named_by_the_arguments_bound_to_parameters(app):
    task = app.task(name="bill")(locked()(lock_name))
    same = [task(1), task(account=1), task(1, None, dry=False), task.run(1), task.apply([1]).get()]
    other = [task(2), task("1"), task(1, date(2026, 1, 1)), task(1, dry=True), task(1, more=1)]
    assert len(set(same)) == 1
    assert len({*same, *other}) == 6
    assert same[0].startswith("bill:")
    assert task({"a": 1, "b": {2, 3}}) == task({"b": {3, 2}, "a": 1})
    assert current_lock() is None
    with pytest.raises(ConfigError, match=r"bill.*no stable encoding"):
        task(object())


@pytest.mark.parametrize(
    "by", ["account", ["account"], lambda account: account, lambda a, *_, **__: a]
)
def test_by_picks_what_counts(app, by):
    task = app.task(name="bill")(locked(by=by)(lock_name))
    assert task(1, object()) == task(account=1, dry=True) != task(2)


def test_a_name_is_whole_unless_by_is_given(app):
    assert app.task(name="bill")(locked(by=())(lock_name))(1) == "bill"
    assert locked("ledger")(lock_name)(1) == "ledger"
    assert locked("ledger", by="account")(lock_name)(1).startswith("ledger:")


def test_bound_tasks_task_classes_and_injected_arguments(app):
    class Injecting(Task):
        def __call__(self, *args, **kwargs):
            return self.run(*args, session=object(), **kwargs)

    class Report(Task):
        name = "report"

        @locked()
        def run(self, account):
            return current_lock().name

    @app.task(name="bound", bind=True, base=Injecting)
    @locked()
    def bound(self, account, session=None):
        return current_lock().name

    assert bound.apply([1]).get() == bound.apply([1]).get() != bound.apply([2]).get()
    assert app.register_task(Report())(1).startswith("report:")


def test_a_direct_call_skips_raises_or_waits(app):
    calls = {
        on_busy: locked("a", on_busy=on_busy)(lock_name) for on_busy in ("skip", "raise", "wait")
    }
    waited = []
    waiter = threading.Thread(target=lambda: (app.set_current(), waited.append(calls["wait"](1))))
    with hold_lock("a"):
        waiter.start()
        assert calls["skip"](1)["skipped"] == "lock_busy"
        with pytest.raises(LockBusy, match=r"held by pid .*ALIVE: process_running"):
            calls["raise"](1)
        assert not waited
    waiter.join(20)
    assert waited == ["a"]


def test_an_eager_chain_does_not_go_on_after_a_skip(app):
    steps = []
    head = app.task(name="head")(locked("a")(lock_name))

    @app.task
    def tail(result):
        steps.append(result)

    with hold_lock("a"):
        assert head.apply([1]).get()["skipped"] == "lock_busy"
        for flow in (chain(head.s(1), tail.s()), chord([head.s(1)], tail.s())):
            with suppress(TaskRevokedError):
                flow.apply()
    chain(head.s(1), tail.s()).apply()
    assert steps == ["a"]


def test_a_refusal_from_inside_the_body_is_not_taken_for_a_skip(app):
    @locked("outer")
    def body():
        with hold_lock("inner"):
            pass

    with hold_lock("inner"), pytest.raises(LockBusy, match="inner"):
        body()


def test_with_the_store_unreachable_the_body_does_not_run(fleet):
    fleet.configure()
    url = f"redis://:hunter2@127.0.0.1:{free_port()}"
    script = fleet.script(scripts.call_a_locked_function, url=url)
    assert script.wait(30) == 1
    assert StoreError.__name__ in script.log.read_text().splitlines()[-1]
    assert "hunter2" not in script.log.read_text().splitlines()[-1]
    assert not fleet.ledger.read()


def test_a_locker_of_the_users_own_needs_only_take_and_release(app):
    class Mine(dict):
        def take(self, name, value):
            return self.setdefault(name, value) == value

        def release(self, name, value):
            self.pop(name)

    app.conf.crond_locker = mine = Mine()
    with hold_lock("a") as lock:
        assert (lock.fence, list(mine)) == (None, ["a"])
        assert locked("a")(lock_name)(1)["verdict"] == "UNKNOWN"
    assert not mine


def test_except_exception_does_not_swallow_a_timeout_and_the_lock_is_freed(app):
    @timeout(0.05)
    @locked("a")
    def stubborn():
        while True:
            try:
                time.sleep(10)
            except Exception:
                continue

    with pytest.raises(TimedOut) as raised:
        stubborn()
    assert isinstance(raised.value, CrondError)
    assert not RedisLocker(app.conf.broker_url, app.main).is_locked("a")


def test_an_outer_timeout_is_not_mistaken_for_an_inner_one():
    @timeout(0.05)
    def outer():
        try:
            timeout(30)(lambda: time.sleep(30))()
        except Exception:
            return "swallowed"

    with pytest.raises(TimedOut, match=r"0\.05s"):
        outer()


def test_a_timeout_never_tears_a_take_or_a_release(app):
    @timeout(0.002)
    def churn():
        while True:
            with hold_lock("a"):
                pass

    for _ in range(60):
        with pytest.raises(TimedOut):
            churn()
        assert current_lock() is None


@pytest.mark.untraceable
@pytest.mark.parametrize("form", ["decorator", "block"])
def test_a_stop_for_a_thread_whose_c_call_ends_by_raising_leaves_no_lock(app, form):
    here, there = socket.socketpair()
    here.settimeout(0.5)

    def block():
        with hold_lock("a"):
            here.recv(1)

    def decorated():
        here.recv(1)

    def attempt():
        app.set_current()
        with pytest.raises(TimedOut):
            timeout(0.1)(block if form == "block" else locked("a")(decorated))()
        gc.collect()
        return current_lock()

    with hold_lock("starts the keeper"), here, there, ThreadPoolExecutor(1) as thread:
        assert thread.submit(attempt).result(20) is None
    wait_for(lambda: not RedisLocker(app.conf.broker_url, app.main).is_locked("a"))


@pytest.mark.untraceable
def test_the_grace_counts_from_when_a_stop_lands_and_then_the_stop_comes_again():
    steps = []

    @timeout(0.05, grace=2)
    def blocked():
        with suppress(TimedOut):
            time.sleep(2.2)
        time.sleep(1.1)
        steps.append("cleaned up")
        while True:
            time.sleep(0.01)

    with ThreadPoolExecutor(1) as thread, pytest.raises(TimedOut):
        thread.submit(blocked).result(20)
    assert steps == ["cleaned up"]


@pytest.mark.untraceable
@pytest.mark.parametrize("where", ["main thread", "other thread"])
@pytest.mark.parametrize("then", ["goes on", "returns", "fails"])
def test_a_stop_that_python_drops_in_a_finalizer_still_stops_the_body(where, then):
    class Garbage:
        pass

    def wait_for_the_stop():
        while True:
            time.sleep(0.01)

    @timeout(0.05, grace=600)
    def collect():
        weakref.finalize(Garbage(), wait_for_the_stop)
        if then == "goes on":
            wait_for_the_stop()
        if then == "fails":
            raise ValueError

    with ThreadPoolExecutor(1) as thread, pytest.raises(TimedOut):
        if where == "main thread":
            collect()
        else:
            thread.submit(collect).result(20)


def test_other_exceptions_that_python_drops_are_still_reported(fleet):
    fleet.configure()
    script = fleet.script(scripts.raise_in_a_finalizer)
    assert script.wait(30) == 0
    assert "ZeroDivisionError" in script.log.read_text()


def test_the_watchdog_goes_on_after_an_error(monkeypatch, caplog):
    monkeypatch.setattr(type(journal), "is_empty", False)
    monkeypatch.setattr(journal, "poll", lambda: 1 / 0)
    watchdog.pending_cleanups.append(lambda: [][0])
    for _ in range(2):
        with pytest.raises(TimedOut):
            timeout(0.1)(lambda: time.sleep(30))()
    errors = [record.error.partition(":")[0] for record in caplog.records]
    assert sorted(set(errors)) == ["IndexError", "ZeroDivisionError"]
    assert len(errors) <= 3


def test_a_locker_that_is_set_after_a_first_lock_is_used(app, tmp_path):
    with hold_lock("a"):
        assert RedisLocker(app.conf.broker_url, app.main).is_locked("a")
    app.conf.crond_locker = files = FileLocker(tmp_path)
    with hold_lock("a"):
        assert files.is_locked("a")


def test_an_app_that_has_had_a_lock_is_freed(shared_redis):
    app = Celery("passing", broker=shared_redis.url, set_as_current=False)
    with hold_lock("a", app=app):
        Control(app).list()
    reference = weakref.ref(app)
    del app
    gc.collect()
    assert reference() is None
