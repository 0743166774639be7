"""A beat whose store or broker fails."""

import pytest

from celery_crond import Scheduler, StoreFormatError
from tests.support.fleet import every
from tests.support.ledger import assert_each_once
from tests.support.store import in_seconds, key, slot_of, state_of, tick_until
from tests.support.waiting import wait_for, wait_until


def apart(url):
    return {"crond_redis_url": url, "crond_namespace": "shop"}


@pytest.mark.parametrize("failure", ["refuse", "hang", "lose_replies"])
def test_a_slot_in_a_broker_outage_is_delivered_when_it_is_back(fleet, failure):
    proxy = fleet.proxy()
    fleet.configure({"pulse": every(0.2)}, module="direct", **apart(fleet.redis.url))
    fleet.configure({"pulse": every(0.2)}, broker=proxy.url, **apart(fleet.redis.url))
    fleet.worker(module="direct")
    beat = fleet.beat()
    fleet.wait_for_slots("pulse")
    proxy.set(failure)
    noon = in_seconds(0.5)
    fleet.control.add("noon", {"task": "work", "schedule": noon})
    fleet.wait_for_event("broker_unavailable")
    wait_until(noon.timestamp() + 1)
    assert not fleet.ledger.slots("noon")
    proxy.set("pass")
    assert fleet.wait_for_note("start", job="noon")["slot"] == noon.timestamp()
    fleet.wait_for_slots("pulse")
    fleet.drain(beat)
    assert_each_once(fleet.ledger.slots("pulse"), 0.2)
    assert len(fleet.events.read("broker_unavailable")) == 1
    assert len(fleet.events.read("broker_recovered")) == 1


@pytest.mark.parametrize("failure", ["refuse", "hang", "lose_replies"])
def test_a_store_outage_is_logged_once_and_loses_nothing(fleet, failure):
    proxy = fleet.proxy()
    fleet.configure({"a": every(0.2)}, module="proxied", **apart(proxy.url))
    fleet.configure({"a": every(0.2)})
    fleet.worker()
    beat = fleet.beat(module="proxied")
    fleet.wait_for_slots("a")
    proxy.set(failure)
    wait_until(fleet.wait_for_event("store_unavailable")["at"] + 1.5)
    proxy.set("pass")
    fleet.wait_for_slots("a", 2)
    fleet.drain(beat)
    assert_each_once(fleet.ledger.slots("a"), 0.2)
    assert [len(fleet.events.read(f"store_{e}")) for e in ("unavailable", "recovered")] == [1, 1]


def test_a_beat_that_starts_before_its_store_owes_the_slots_since_its_start(fleet):
    store = fleet.another_redis()
    store.kill()
    fleet.configure({"a": every(0.2)}, **apart(store.url))
    fleet.beat()
    wait_until(fleet.wait_for_event("store_unavailable")["at"] + 1)
    store.start()
    back = store.now()
    assert slot_of(wait_for(fleet.queued)[0]) < back - 0.5


def test_an_emptied_store_gives_a_warning_no_resend_and_no_gap(fleet):
    store = fleet.another_redis()
    fleet.configure({"a": every(2), "held": every(2)}, **apart(store.url))
    fleet.control.pause("held", "not today")
    fleet.worker()
    beats = [fleet.beat(), fleet.beat()]
    for _ in range(2):
        fleet.wait_for_slots("a")
        wait_until(max(fleet.ledger.slots("a")) + 0.6)
        store.client.flushall()
    fleet.wait_for_slots("a", 2)
    fleet.drain(*beats)
    assert_each_once(fleet.ledger.slots("a"), 2)
    assert len(fleet.events.read("store_reset")) == 4
    assert not fleet.ledger.slots("held")
    assert fleet.control.show("held")["pause"]["note"] == "not today"


def test_a_store_that_goes_back_to_a_snapshot_doubles_and_drops_nothing(fleet):
    store = fleet.another_redis()
    fleet.configure({"a": every(0.5)}, **apart(store.url))
    beat = fleet.beat()
    fleet.wait_for_event("run_sent")
    store.client.save()
    fleet.wait_for_event("run_sent", 5)
    store.kill()
    store.start()
    fleet.wait_for_event("store_reset")
    fleet.worker()
    fleet.wait_for_slots("a", 2)
    fleet.drain(beat)
    # The store does not know of those that it forgot, so `drain` has not waited for them.
    wait_for(
        lambda: (
            len(fleet.ledger.slots("a")) >= len({e["slot"] for e in fleet.events.read("run_sent")})
        )
    )
    assert_each_once(fleet.ledger.slots("a"), 0.5)


def test_a_full_redis_is_an_outage_like_any_other(fleet):
    fleet.configure({"a": every(0.2)})
    beat = fleet.beat()
    fleet.wait_for_event("run_sent")
    fleet.redis.client.config_set("maxmemory", 1)
    fleet.wait_for_event("store_unavailable")
    fleet.redis.client.config_set("maxmemory", 0)
    fleet.worker()
    fleet.wait_for_slots("a", 2)
    fleet.drain(beat)
    assert_each_once(fleet.ledger.slots("a"), 0.2)


@pytest.mark.parametrize("garbage", [b"\xff\x00junk", b"1 2 3 cron|||Mars/Base|* * * * *", b""])
def test_a_job_with_garbage_for_a_state_starts_from_now_and_the_rest_go_on(fleet, caplog, garbage):
    beat = Scheduler(fleet.configure({"a": every(0.1), "b": every(0.1)}))
    tick_until(beat, fleet.queued)
    fleet.redis.client.hset(key("jobs"), "a", garbage)
    fleet.redis.client.set(key("open:b"), "the wrong type")
    tick_until(beat, lambda: len(fleet.queued()) > 12)
    for name in "ab":
        slots = [slot_of(m) for m in fleet.queued() if m["headers"]["crond_job"] == name]
        assert_each_once(slots, 0.1)
        assert state_of(fleet, name).checkpoint == round(slots[-1] * 1000)
    assert [(r.event, r.job) for r in caplog.records if r.levelname == "WARNING"] == [
        ("state_damaged", "a")
    ]


def test_a_newer_format_is_refused_and_left_alone(fleet):
    fleet.redis.client.set("crond:{shop}:format", 2)
    with pytest.raises(StoreFormatError, match=r"has format 2.*reads format 1; upgrade"):
        Scheduler(fleet.configure({"a": every(1)}))
    assert fleet.redis.client.keys() == [b"crond:{shop}:format"]


def test_the_banners_scheduler_touches_nothing(fleet):
    lazy = Scheduler(fleet.configure({"broken": {}}), lazy=True, schedule_filename="unused")
    assert "Redis" in lazy.info
    lazy.close()
    assert fleet.redis.client.info("clients")["connected_clients"] == 1
