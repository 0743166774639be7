"""Leases, fencing tokens and the host registry."""

from celery_crond.store import locks
from celery_crond.store.locks import Lease, Presence, Renewal
from celery_crond.util.times import DAY, SECOND
from tests.store.driver import HOST_TTL, OTHER_WORKER, WORKER

LEASE = 10 * SECOND


def take(store, value, lease=LEASE, worker=WORKER):
    """None if the lock is another's."""
    grant = locks.take(store, "lock", value, lease, worker)
    return grant and Lease("lock", value, grant.fence, lease)


def test_a_lock_is_free_at_the_end_of_its_lease_and_a_renewal_moves_that(store):
    first = take(store, "first")
    store.now += LEASE - 1
    assert locks.renew(store, WORKER, [first]) == [Renewal.HELD]
    store.now += LEASE - 1
    assert take(store, "second") is None
    store.now += 1
    assert take(store, "second").fence > first.fence
    assert locks.renew(store, WORKER, [first]) == [Renewal.LOST]


def test_a_lock_with_no_lease_never_expires(store):
    take(store, "first", lease=None)
    store.now += 1000 * DAY
    assert take(store, "second") is None


def test_a_take_that_is_repeated_gives_the_same_fencing_token(store):
    assert take(store, "first") == take(store, "first")


def test_fencing_tokens_grow_in_one_instant_and_across_an_emptied_store(store):
    first = take(store, "first")
    locks.release(store, "lock", "first")
    second = take(store, "second")
    store.lose_all_data()
    store.now += 1
    assert first.fence < second.fence < take(store, "third").fence


def test_a_forgotten_lock_is_taken_again_only_when_that_is_asked_for(store):
    lease = take(store, "first")
    store.lose_all_data()
    assert locks.renew(store, WORKER, [lease]) == [Renewal.FORGOTTEN]
    assert locks.read_value(store, "lock") is None
    assert locks.renew(store, WORKER, [lease], retake=True) == [Renewal.RETAKEN]
    assert take(store, "first") == lease


def test_an_evicted_holder_can_neither_renew_nor_take_the_lock(store):
    lease = take(store, "first")
    assert not locks.release(store, "lock", "another", evict=True)
    assert locks.release(store, "lock", "first", evict=True)
    assert locks.renew(store, WORKER, [lease], retake=True) == [Renewal.LOST]
    assert take(store, "first") is None


def test_a_worker_is_absent_only_after_the_store_was_reachable_for_a_whole_host_ttl(store):
    def presence():
        return locks.find_worker(store, WORKER.id, HOST_TTL).presence

    locks.renew(store, WORKER)
    assert presence() is Presence.PRESENT
    store.lose_all_data()
    assert presence() is Presence.UNSETTLED
    store.wait(HOST_TTL - 1, alive=OTHER_WORKER)
    assert presence() is Presence.UNSETTLED
    store.wait(1, alive=OTHER_WORKER)
    assert presence() is Presence.ABSENT


def test_a_holder_takes_its_lock_back_from_an_earlier_one_that_a_snapshot_has_revived(store):
    take(store, "first", lease=None)
    snapshot = store.snapshot()
    locks.release(store, "lock", "first")
    second = take(store, "second")
    store.restart_from(snapshot)
    assert locks.renew(store, WORKER, [second], retake=True) == [Renewal.RETAKEN]


def test_waiters_keep_the_order_in_which_they_came_and_one_that_stays_away_is_passed_over(store):
    def come(waiter, since=None):
        store.now += 1
        return locks.wait_in_line(store, "lock", waiter, since)

    first, second, third = come("task 1"), come("task 2"), come("task 3")
    assert [place.ahead for place in (first, second, third)] == [0, 1, 2]
    assert first.wait < second.wait < third.wait
    store.now += 6 * SECOND
    assert come("task 3", third.since).ahead == 0
    assert come("task 1", first.since).ahead == 0, "it has its old place again"
    assert come("task 3", third.since).ahead == 1
    for waiter in ("task 1", "task 3"):
        locks.leave_line(store, "lock", waiter)
    assert [key for key in store.all_keys() if key.endswith(b":lock")] == []
