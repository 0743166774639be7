"""Taking over from stock beat and RedBeat, with the files and keys that they really write."""

from collections import Counter
from datetime import UTC, datetime, timedelta, timezone

import pytest
from celery.beat import PersistentScheduler
from celery.schedules import crontab
from dateutil.rrule import FR, MO
from redbeat import RedBeatSchedulerEntry
from redbeat.schedulers import get_redis
from redbeat.schedules import rrule

from celery_crond import ConfigError, Scheduler
from celery_crond.settings import Settings
from celery_crond.sources.redbeat import find_redbeat
from tests.schedule.loading import new_app
from tests.support.store import in_seconds, state_of, tick_until

WEEK = 7 * 86_400
WEEKLY = {"task": "work", "schedule": WEEK}


def results(report):
    return {job["job"]: job["result"] for job in report}


def sent(fleet):
    return Counter(message["headers"]["crond_job"] for message in fleet.queued())


def write_stock_file(fleet, schedule, last_runs):
    path = str(fleet.folder / "celerybeat-schedule")
    stock = PersistentScheduler(
        fleet.configure(schedule, result_expires=None), schedule_filename=path
    )
    for name, at in last_runs.items():
        stock.schedule[name].last_run_at = at
    stock.close()
    return path


@pytest.mark.parametrize("has_beat_run", [False, True])
def test_import_stock_keeps_each_place_and_can_be_repeated(fleet, has_beat_run):
    last_runs = {
        "owed": in_seconds(-WEEK - 60),
        "early": in_seconds(-86_400),
        "odd": in_seconds(9000),
    }
    schedule = dict.fromkeys(last_runs, WEEKLY)
    path = write_stock_file(fleet, schedule | {"deleted": WEEKLY}, last_runs)
    fleet.configure(schedule)
    control = fleet.control
    if has_beat_run:
        control.tick()
    expected = {"deleted": "obsolete", "early": "placed", "odd": "refused", "owed": "placed"}
    assert results(control.import_stock(path, dry_run=True)) == expected

    done = fleet.crond("import", "stock", next(fleet.folder.glob("celerybeat-schedule*")).name)
    assert done.returncode == 1 and "2 placed" in done.stdout and "is still to come" in done.stdout
    assert (
        state_of(fleet, "early").next == round(last_runs["early"].timestamp() * 1000) + WEEK * 1000
    )
    control.tick()
    assert "placed" not in results(control.import_stock(path)).values()
    control.tick()
    assert sent(fleet) == {"owed": 1}


def test_an_old_place_does_not_move_a_job_back_after_the_store_has_lost_its_runs(fleet):
    path = write_stock_file(fleet, {"owed": WEEKLY}, {"owed": in_seconds(-WEEK - 60)})
    fleet.control.import_stock(path)
    beat = Scheduler(fleet.app)
    tick_until(beat, fleet.queued)
    fleet.redis.client.flushall()
    tick_until(beat, lambda: fleet.control.health()["ok"])
    assert results(fleet.control.import_stock(path)) == {"owed": "unchanged"}


def test_a_file_that_is_not_stock_beats_is_refused_and_left_alone(fleet):
    fleet.configure()
    with pytest.raises(ConfigError, match="there is no file"):
        fleet.control.import_stock(fleet.folder / "nothing")
    (path := fleet.folder / "notes").write_text("hello")
    with pytest.raises(ConfigError, match="can't be read as stock beat's file"):
        fleet.control.import_stock(path)
    assert [file.read_text() for file in fleet.folder.glob("no*")] == ["hello"]


def test_import_redbeat_carries_entries_rules_and_places_and_names_the_rest(fleet):
    theirs = fleet.another_redis()
    redbeat = {"redbeat_redis_url": theirs.url, "redbeat_key_prefix": "rb:"}
    app = fleet.configure({"configured": WEEKLY}, timezone="Asia/Tokyo", **redbeat)
    start = datetime(2020, 1, 6, 9, 30, tzinfo=timezone(timedelta(hours=-5)))
    rule = rrule("WEEKLY", start, interval=2, byweekday=[MO, FR], until=start.replace(year=2100))
    when = datetime(2030, 1, 1, tzinfo=UTC)

    def save(name, schedule=WEEK, ago=0, **keys):
        entry = RedBeatSchedulerEntry(name, "work", schedule, app=app, **keys).save()
        entry.reschedule(in_seconds(-ago))

    save("configured", ago=WEEK + 60)
    save("deleted from the code")
    theirs.client.sadd("rb::statics", "configured", "deleted from the code")
    save("owed", ago=WEEK + 60, kwargs={"when": when}, options={"queue": "celery"})
    save("disabled", ago=WEEK + 60, enabled=False)
    save("cron", crontab(0, 5, day_of_month="1-7", day_of_week="mon"))
    save("rule", rule)
    save("unfit", args=[1, 2, 3])
    save("damaged")
    theirs.client.hset("rb:damaged", "definition", "{")
    get_redis(app).close()

    control = fleet.control
    expected = dict.fromkeys(["owed", "disabled", "cron", "rule"], "added") | {
        "configured": "placed",
        "deleted from the code": "obsolete",
        "unfit": "refused",
        "damaged": "refused",
    }
    assert results(control.import_redbeat(dry_run=True)) == expected
    assert not fleet.redis.client.keys("crond*")
    assert results(control.import_redbeat()) == expected
    assert control.get("owed")["kwargs"] == {"when": when}
    assert control.show("disabled")["state"] == "disabled"
    assert control.next("cron", 1, after="2027-01-05")[0]["slot"] == "2027-02-01T05:00:00+09:00"
    coming = [datetime.fromisoformat(slot["slot"]) for slot in control.next("rule", 5, after=when)]
    assert coming == list(rule.rrule.xafter(when, 5))

    # RedBeat goes on for a while, and sends one of the runs that were owed.
    save("owed", ago=1, kwargs={"when": when}, options={"queue": "celery"})
    save("cron", crontab(0, 6, day_of_month="1-7", day_of_week="mon"))
    again = {"owed": "placed", "cron": "changed", "rule": "unchanged", "configured": "unchanged"}
    assert again.items() <= results(control.import_redbeat()).items()
    control.tick()
    assert sent(fleet) == {"configured": 1}


def test_redbeats_sentinels_are_found_from_its_own_settings():
    options = {"sentinels": [("a", 1), ("b", 2)], "password": "p@", "db": 3, "service_name": "main"}
    app = new_app(redbeat_redis_url="redis-sentinel://a:1/0", redbeat_redis_options=options)
    connection, prefix = find_redbeat(Settings(app))
    assert connection.address.url == "sentinel://:p%40@a:1/3;sentinel://:p%40@b:2/3"
    assert (connection.address.options["master_name"], prefix) == ("main", "redbeat:")
