"""A lease on each pool: kept while its holder lives, and free once it does not."""

import signal
import time

import celery
import psutil
import pytest

from celery_crond import LockBusy, LockLost, RedisLocker, TimedOut, hold_lock
from celery_crond.store import locks
from tests.locks import apps
from tests.support.fleet import every, is_gone, keeper_home, send_to_all
from tests.support.ledger import assert_no_overlap
from tests.support.store import key
from tests.support.waiting import wait_for, wait_until

POOLS = ["prefork", "threads", "solo", "gevent"]
LEASE = 2


def every_pool(usually):
    """`make test` tries only the usual ones."""
    return [
        pool if pool in usually else pytest.param(pool, marks=pytest.mark.heavy) for pool in POOLS
    ]


def start(fleet, pool, task, *args, **conf):
    """Returns the worker, the task's result, and its first note."""
    app = fleet.configure({}, apps.add_lease_tasks, result_backend=fleet.redis.url, **conf)
    worker = fleet.worker(pool=pool)
    return worker, app.send_task(task, args), fleet.wait_for_note("start")


def behind_proxy(fleet):
    proxy = fleet.proxy()
    return proxy, {"crond_redis_url": proxy.url, "crond_namespace": "shop"}


def rival(fleet):
    return RedisLocker(fleet.redis.url, "shop")


def take_when_free(fleet):
    """Returns when a rival, which tries all the time, got the lock."""
    locker = rival(fleet)
    wait_for(lambda: locker.take("one", "rival"))
    return time.time()


def assert_held_to_the_end(fleet, result):
    assert take_when_free(fleet) >= fleet.wait_for_note("end")["at"]
    assert result.get(20) == "done"


@pytest.mark.parametrize("pool", every_pool(usually=["prefork", "gevent"]))
def test_a_task_that_holds_the_gil_for_three_leases_keeps_its_lock(fleet, pool):
    _, result, _ = start(fleet, pool, "lease-2", "hold_gil", 3 * LEASE)
    assert_held_to_the_end(fleet, result)


@pytest.mark.parametrize("pool", every_pool(usually=["prefork", "threads"]))
def test_a_killed_process_frees_its_lock_without_waiting_for_the_lease(fleet, pool):
    _, _, started = start(fleet, pool, "lease-120", "sleep", 120)
    psutil.Process(started["pid"]).kill()
    killed_at = time.time()
    assert take_when_free(fleet) < killed_at + 2


@pytest.mark.parametrize("pool", every_pool(usually=["prefork"]))
def test_a_lost_host_frees_its_lock_within_the_lease(fleet, pool):
    worker, _, started = start(fleet, pool, "lease-2", "sleep", 120)
    wait_until(started["at"] + LEASE)
    fleet.lose_host(worker)
    expires = int(fleet.redis.client.hget(key("locks"), "one").split()[0]) / 1000
    assert expires <= fleet.redis.now() + LEASE
    assert take_when_free(fleet) >= expires


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("how", ["nap", pytest.param("spin", marks=pytest.mark.heavy)])
def test_a_holder_that_is_cut_off_stops_before_a_rival_gets_in(fleet, pool, how):
    proxy, conf = behind_proxy(fleet)
    _, result, _ = start(fleet, pool, "lease-3", how, 120, **conf)
    proxy.set("hang")
    assert take_when_free(fleet) > fleet.wait_for_note("end")["at"]
    assert fleet.wait_for_note("stopped")["by"] == "LockLost"
    with pytest.raises(LockLost):
        result.get(20)
    proxy.set("pass")
    assert rival(fleet).holder("one") == "rival"


def test_a_lost_lock_reaches_a_holder_that_is_in_a_finalizer(fleet):
    _, result, _ = start(fleet, "prefork", "lease-3", "finalize", 120)
    fleet.redis.client.hset(key("locks"), "one", f"99999999999999 {2 * 10**15} rival")
    with pytest.raises(LockLost):
        result.get(20)
    assert fleet.wait_for_note("stopped")["by"] == "LockLost"


def test_on_prefork_a_holder_that_cannot_be_stopped_is_killed_in_time(fleet):
    proxy, conf = behind_proxy(fleet)
    _, _, started = start(fleet, "prefork", "lease-3", "hold_gil", 120, **conf)
    proxy.set("refuse")
    take_when_free(fleet)
    assert is_gone(started["pid"])


def test_a_failed_renewal_is_ridden_out(fleet):
    proxy, conf = behind_proxy(fleet)
    _, result, started = start(fleet, "prefork", "lease-3", "sleep", 7, **conf)
    refused = []

    def refuse_renewals_for_a_second(request):
        if b'"retake"' in request and time.time() > started["at"] + 2:
            refused.append(time.time())
        proxy.mode = "refuse" if refused and time.time() < refused[0] + 1 else "pass"

    proxy.on_request = refuse_renewals_for_a_second
    wait_until(wait_for(lambda: refused)[0] + 1)
    proxy.set("pass")
    assert_held_to_the_end(fleet, result)


def test_a_lease_is_renewed_in_a_full_redis(fleet):
    _, result, started = start(fleet, "solo", "lease-2", "until", "go")
    fleet.redis.client.config_set("maxmemory", 1)
    wait_until(started["at"] + 2 * LEASE)
    fleet.redis.client.config_set("maxmemory", 0)
    fleet.touch("go")
    assert_held_to_the_end(fleet, result)


def test_a_holder_takes_its_lock_again_if_the_store_forgot_it_and_stops_if_another_has_it(fleet):
    start(fleet, "prefork", "lease-3", "sleep", 120)
    value = rival(fleet).holder("one")
    fleet.redis.client.delete(key("locks"))
    wait_for(lambda: rival(fleet).holder("one") == value)
    assert not fleet.ledger.read("stopped")
    fleet.redis.client.hset(key("locks"), "one", f"99999999999999 {2 * 10**15} rival")
    assert fleet.wait_for_note("stopped")["by"] == "LockLost"


def test_a_lock_that_a_restart_has_lost_is_its_holders_again_before_a_rival_gets_it(fleet):
    store = fleet.another_redis()
    app = fleet.configure(crond_redis_url=store.url, crond_namespace="shop")
    with hold_lock("earlier", app=app):
        store.client.save()
    with hold_lock("one", app=app):
        store.kill()
        store.start()
        with pytest.raises(LockBusy), hold_lock("one", app=app):
            pass
    with hold_lock("one", app=app) as lock:
        assert lock.fence


def test_a_lock_without_a_lease_outlasts_an_outage_and_is_released_after_one(fleet):
    proxy, conf = behind_proxy(fleet)
    _, result, started = start(
        fleet, "prefork", "lease-None", "until", "go", crond_host_ttl=1, **conf
    )
    proxy.set("refuse")
    wait_until(started["at"] + 3)
    fleet.touch("go")
    assert result.get(20) == "done"
    assert rival(fleet).is_locked("one")
    proxy.set("pass")
    take_when_free(fleet)


@pytest.mark.parametrize(("pool", "how"), [("prefork", "hold_gil"), ("solo", "nap")])
def test_killing_the_keeper_breaks_no_promise(fleet, pool, how):
    # The lease must outlast a new keeper's start, which takes seconds on a busy machine.
    _, result, _ = start(fleet, pool, "lease-6", how, 7)
    (keeper,) = fleet.keepers()
    keeper.kill()
    assert_held_to_the_end(fleet, result)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_keeper_lasts_through_a_shutdown_and_ends_with_its_worker(fleet, number):
    worker, result, _ = start(fleet, "prefork", "lease-2", "sleep", 2 * LEASE)
    (home,) = map(keeper_home, fleet.keepers())
    assert home.is_dir()
    if number == signal.SIGTERM:
        send_to_all([worker, *fleet.keepers()], number)
        assert_held_to_the_end(fleet, result)
    else:
        worker.kill()
    wait_for(lambda: not fleet.family())
    assert rival(fleet).holder("one") in (None, "rival")
    assert not home.exists()
    assert not fleet.redis.client.exists(key("hosts"))


# What the table of pools in docs/reference/locks.md says of a body that runs past its timeout.
STOPS = {
    "prefork": {"sleep": "stopped", "spin": "stopped", "block_in_c": "killed"},
    "solo": {"sleep": "stopped", "spin": "stopped", "block_in_c": "after the call"},
    "gevent": {"sleep": "stopped", "spin": "stopped", "block_in_c": "after the call"},
    "threads": {"sleep": "after the call", "spin": "stopped", "block_in_c": "after the call"},
}


@pytest.mark.parametrize("pool", POOLS)
def test_a_timeout_stops_what_the_docs_say_and_the_lock_is_held_until_then(fleet, pool):
    app = fleet.configure({}, apps.add_lease_tasks, result_backend=fleet.redis.url)
    fleet.worker(pool=pool)
    for task, (how, fate) in zip(["inner", "outer", "inner"], STOPS[pool].items(), strict=True):
        length = 2 if fate == "after the call" else 120
        result = app.send_task(task, [how, length], {"case": how})
        started = fleet.wait_for_note("start", case=how)
        freed_at = take_when_free(fleet)
        assert rival(fleet).release("one", "rival")
        if fate == "killed":
            assert is_gone(started["pid"])
            assert freed_at > started["at"] + 1.9
            continue
        with pytest.raises(TimedOut):
            result.get(20)
        ended_at = fleet.wait_for_note("end", case=how)["at"]
        assert started["at"] + (1.9 if length == 2 else 0.9) < ended_at < freed_at
    assert not fleet.ledger.read("swallowed")


def test_timeouts_and_lost_locks_are_outcomes(fleet):
    entries = {
        "stopped": every(3600, "sleep", 120, task="outer"),
        "killed": every(3600, "hold_gil", 120, task="inner"),
        "lost": every(3600, "sleep", 120, task="lease-3"),
        "unlocked": every(3600, "sleep", 120, task="lease-3"),
    }
    app = fleet.configure(entries, apps.add_lease_tasks, result_backend=fleet.redis.url)
    fleet.worker()
    # The first lock waits for the keeper to start, which a timeout around it would count.
    app.send_task("lease-3").get(20)
    found = {}
    for number, name in enumerate(entries, 2):
        fleet.control.trigger(name)
        fleet.wait_for_note("start", number)
        if name == "lost":
            locks.release(rival(fleet).store, "one", rival(fleet).holder("one"), evict=True)
        elif name == "unlocked":
            fleet.control.unlock("one", force=True)
        run = fleet.wait_for_outcome(name)
        found[name] = run["outcome"], run["reason"]
        wait_for(lambda: not fleet.control.locks())
    assert found == {
        "stopped": ("timed_out", "timeout"),
        "killed": ("timed_out", "killed"),
        "lost": ("lost", "lock_lost"),
        "unlocked": ("stopped", "unlocked"),
    }
    if celery.VERSION >= (5, 7):  # Before that, Celery does not say whose process died.
        assert fleet.wait_for_event("run_timed_out", job="killed")["reason"] == "killed"


def test_many_greenlets_each_keep_their_own_lock_and_timeout(fleet):
    app = fleet.configure({}, apps.add_task_with_its_own_lock_and_timeout)
    fleet.worker(pool="gevent", size=40)
    for number in range(30):
        app.send_task("own", ["sleep", 120 + number if number % 2 else number / 100], {"n": number})
    fleet.wait_for_note("end", 30)
    assert sorted(note["n"] for note in fleet.ledger.read("stopped")) == list(range(1, 30, 2))
    assert_no_overlap(fleet.ledger.read(n=7))
    wait_for(lambda: not fleet.control.locks())
