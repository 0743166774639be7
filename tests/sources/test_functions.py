"""Sources that are functions."""

import json
import subprocess
import sys
import time
from collections import Counter

import pytest

from celery_crond import ConfigError, Scheduler
from celery_crond.settings import Settings
from celery_crond.sources.source import FunctionSource, Reading
from celery_crond.sources.source_sync import Contact, SourceSync
from celery_crond.store.added import Superseded
from celery_crond.store.reading import read_overview
from celery_crond.store.store import Store
from tests.sources.tables import from_file
from tests.support.fleet import every
from tests.support.ledger import assert_each_once
from tests.support.store import in_seconds, key, rewind, slot_of, state_of
from tests.support.waiting import wait_for

NAME = "tests.sources.tables.from_file"


def write(fleet, table):
    (fleet.folder / "new.json").write_text(json.dumps(table, default=str))
    (fleet.folder / "new.json").replace(fleet.folder / "table.json")


def configure(fleet, table, schedule=None, source="tests.sources.tables:from_file"):
    write(fleet, table)
    return fleet.configure(schedule, crond_sources=[source], crond_source_interval=0.2)


def sent(fleet, job):
    return [slot_of(m) for m in fleet.queued() if m["headers"]["crond_job"] == job]


def codes(fleet):
    return {problem["code"] for problem in fleet.control.health(jobs=True)["problems"]}


def test_a_source_that_fails_or_hangs_keeps_its_jobs_and_says_so(fleet):
    configure(fleet, {"a": every(0.2), "b": every(0.2)})
    fleet.worker()
    beats = [fleet.beat(), fleet.beat()]
    fleet.wait_for_slots("b", 2)
    causes = {"fail": "shop:***@db is down", "exit": "SystemExit", None: "NoneType", "hang": "5 s"}
    for number, (trouble, cause) in enumerate(causes.items(), 1):
        write(fleet, trouble)
        assert cause in fleet.wait_for_event("source_unavailable", 2 * number)["error"]
        wait_for(lambda: "source_failing" in codes(fleet))
        fleet.wait_for_slots("a", 2)
        write(fleet, {"a": every(0.2)})
        fleet.wait_for_event("source_recovered", 2 * number)
        wait_for(lambda: not codes(fleet))
    fleet.drain(*beats)
    assert_each_once(fleet.ledger.slots("a"), 0.2)
    assert [(job["name"], job["source"]) for job in fleet.control.list()] == [("a", NAME)]
    assert "hunter2" not in fleet.logs()


def test_after_redis_is_emptied_the_jobs_come_back_and_repeat_nothing(fleet):
    reminder = {"task": "work", "schedule": in_seconds(0)}
    configure(fleet, {"fast": every(0.2), "slow": every(86_400), "reminder": reminder})
    fleet.configure(broker=(broker := fleet.another_redis()).url, **settings_beside(fleet))
    fleet.worker()
    beats = [fleet.beat(), fleet.beat()]
    fleet.wait_for_note("start", job="reminder")
    fleet.control.pause("slow")
    fleet.wait_for_slots("fast", 10)
    before = state_of(fleet, "slow")
    fleet.redis.client.flushall()
    fleet.wait_for_event("store_reset", 2)
    fleet.wait_for_slots("fast", 3)
    fleet.drain(*beats)
    assert_each_once(fleet.ledger.slots("fast"), 0.2)
    assert len(fleet.ledger.slots("reminder")) == 1 and not broker.client.llen("celery")
    (recalled,) = fleet.control.history("reminder")
    assert recalled["delay"] is None
    assert state_of(fleet, "slow").next == before.next
    assert fleet.control.show("slow")["state"] == "paused"


def settings_beside(fleet):
    """For a fleet whose broker is another Redis than its store."""
    source = {"crond_sources": [from_file], "crond_source_interval": 0.2}
    return {"crond_redis_url": fleet.redis.url, "crond_namespace": "shop", **source}


def test_a_bad_entry_is_broken_stops_no_other_and_keeps_its_checkpoint(fleet):
    table = {"good": every(0.1), "mended": every(0.1)}
    configure(fleet, table, {"Declared": every(3600)})
    control = fleet.control
    control.add("mine", every(3600))
    wait_for(control.tick)
    bad = {"mended": every(0.1, timezone="Mars"), "odd": 7, "declared": every(1), "mine": every(1)}
    write(fleet, table | bad)
    wait_for(control.tick)
    stopped = sent(fleet, "mended")
    wait_for(control.tick)
    assert sent(fleet, "mended") == stopped
    broken = {job["name"]: (job["problem"], job["next"]) for job in control.list(state="broken")}
    assert broken == {
        "mended": ("unknown time zone 'Mars'", None),
        "odd": ("an entry is a mapping, not a int", None),
    }
    problems = str(control.health(jobs=True)["problems"])
    for cause in ("'odd' is broken", "declares 'Declared'", "added at run time has its name"):
        assert cause in problems
    assert 'crond_job_broken{job_name="odd"} 1' in control.metrics()

    assert "2 broken job(s) have no tags" in fleet.crond("list", "--tag", "any").stderr

    write(fleet, table)
    control.tick()
    assert len(sent(fleet, "mended")) > len(stopped)
    assert_each_once(sent(fleet, "mended"), 0.1)
    assert not codes(fleet) and not fleet.redis.client.exists(key("broken"))


def test_a_sources_job_is_edited_only_there(fleet):
    configure(fleet, {"a": every(3600)})
    control = fleet.control
    assert "no beat has read crond_sources yet" in fleet.crond("list").stderr
    control.tick()
    for edit in (control.remove, lambda name: control.add(name, every(5))):
        with pytest.raises(ConfigError, match=f"comes from the source {NAME}"):
            edit("a")
    assert control.get("a")["schedule"] == 3600


def test_an_older_reading_never_overwrites_a_newer_one(fleet):
    settings = Settings(fleet.configure())
    fleet.control.tick()
    store, source = Store.of(settings), FunctionSource(fleet.app, "table", 1000, dict)
    slow, quick = (SourceSync(settings, store, source) for _ in range(2))
    now, contact = read_overview(store).now, Contact(read_overview(store).epoch, 0)

    class Overtaken(dict):
        """While the older sync is under way, the newer runs whole."""

        def get(self, *arguments):
            quick.apply(Reading({"new": every(5)}), now - 1, {}, contact)
            return super().get(*arguments)

    for entry in (Overtaken(every(5)), every(5)):
        with pytest.raises(Superseded):
            slow.apply(Reading({"old": entry}), now - 2, {}, contact)
        assert [job["name"] for job in fleet.control.list()] == ["new"]


def test_jobs_stop_with_the_last_beat_that_reads_their_source_and_keep_their_places(fleet):
    configure(fleet, {"a": every(0.1)})
    wait_for(fleet.control.tick)
    before = sent(fleet, "a")
    wait_for(lambda: time.time() > before[-1] + 0.3)
    fleet.configure()
    assert fleet.control.tick() == 0
    assert fleet.control.show("a")["state"] == "undeclared"
    configure(fleet, {"a": every(0.1)}, source="tests.sources.tables:renamed")
    assert fleet.control.tick() >= 3
    assert_each_once(sent(fleet, "a"), 0.1)


def test_a_beat_that_starts_does_not_catch_up_a_job_that_left_its_source_meanwhile(fleet):
    configure(
        fleet, {"gone": every(3600), "kept": every(3600)}, source="tests.sources.tables:slowly"
    )
    fleet.control.tick()
    for name in ("gone", "kept"):
        rewind(fleet, name, 3600)
        fleet.redis.client.zadd(key("due:added"), {name: 0})
    write(fleet, {"kept": every(3600)})
    fleet.beat()
    wait_for(lambda: sent(fleet, "kept"))
    assert sent(fleet, "gone") == []


def test_a_one_off_that_came_due_between_two_readings_runs_and_an_older_one_does_not(fleet):
    configure(fleet, {"old": {"task": "work", "schedule": in_seconds(-900)}})
    fleet.control.tick()
    _, token = fleet.redis.client.hget(key("groups"), f"source:{NAME}").split()
    read_at = int(in_seconds(-600).timestamp() * 1000)
    fleet.redis.client.hset(key("groups"), f"source:{NAME}", b"%d %s" % (read_at, token))
    times = {"old": -900, "backdated": -700, "missed": -300}
    table = json.loads((fleet.folder / "table.json").read_text())
    write(fleet, {n: {"task": "work", "schedule": in_seconds(t)} for n, t in times.items()} | table)
    fleet.control.tick()
    assert Counter(m["headers"]["crond_job"] for m in fleet.queued()) == {"missed": 1}


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        (["django-celery-beat"], "did you mean 'django_celery_beat'"),
        ("django_celery_beat", "INSTALLED_APPS"),
        (["nowhere:jobs"], "nowhere:jobs can't be loaded"),
        ([{"a": 1}], "takes functions, not a dict"),
        ([from_file, "tests.sources.tables:from_file"], "two sources named"),
    ],
)
def test_a_source_that_cannot_be_loaded_keeps_beat_from_starting(fleet, sources, cause):
    with pytest.raises(ConfigError, match=cause):
        Scheduler(fleet.configure(crond_sources=sources))


def test_no_one_pays_for_the_import_of_an_optional_library():
    code = "import celery_crond.cli.report_commands, celery_crond.testing, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "celery_crond.beat.loop" in loaded.split()
    # kombu itself imports a small part of Django, if that is installed.
    assert {"django.conf", "django.db", "django_celery_beat", "holidays", "ephem"}.isdisjoint(
        loaded.split()
    )
