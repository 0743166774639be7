"""`sync` and `get`, the filters of `list`, and what added jobs must not repeat or hide."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from celery.schedules import crontab, solar

from celery_crond import ConfigError, ScheduleError, Scheduler
from tests.support.fleet import every
from tests.support.ledger import assert_each_once
from tests.support.store import in_seconds, key, rewind, state_of, tick_until
from tests.support.waiting import wait_for

NOTHING = {"added": [], "changed": [], "removed": []}


def names(jobs):
    return [job["name"] for job in jobs]


def writes(fleet):
    return fleet.redis.client.info("persistence")["rdb_changes_since_last_save"]


def test_sync_makes_a_group_equal_to_its_entries_and_keeps_places_and_pauses(fleet):
    fleet.configure()
    control = fleet.control
    control.add_many({"outside": every(60), "adopted": every(60)})
    first = {name: every(60) for name in ("kept", "edited", "gone", "Case", "adopted")}
    assert control.sync("tenants", first) == NOTHING | {"added": list(first)}
    control.pause("edited")
    before = {name: state_of(fleet, name) for name in ("kept", "edited", "adopted")}

    second = {name: every(60) for name in ("kept", "case", "adopted")} | {
        "edited": every(60, "nap")
    }
    changes = {"added": ["case"], "changed": ["edited"], "removed": ["Case", "gone"]}
    assert control.sync("tenants", second) == changes
    assert {name: state_of(fleet, name) for name in before} == before
    assert (control.show("edited")["state"], control.show("kept")["group"]) == ("paused", "tenants")

    control.add("kept", every(5))
    control.remove("case")
    assert control.sync("tenants", second) == NOTHING | {"added": ["case"], "changed": ["kept"]}
    assert len(control.sync("tenants", {})["removed"]) == 4
    assert names(control.list()) == ["outside"]
    assert not fleet.redis.client.exists(key("owners"), key("groups"), key("group:sync:tenants"))


def test_a_sync_that_changes_nothing_writes_nothing(fleet):
    fleet.configure(crond_signing_key="key")
    entries = {f"job-{n}": every(60, last_run_at=in_seconds(-n)) for n in range(600)}
    entries["over"] = {"task": "work", "schedule": in_seconds(-9000)}
    entries["shell"] = {
        "shell": "true",
        "schedule": "H 3 * * *",
        "exclude": {"2027-01-01", "2027-01-02"},
    }
    fleet.control.sync("tenants", entries)
    before = writes(fleet)
    entries["job-0"] = dict(reversed(every(60, last_run_at=in_seconds(0)).items()))
    assert fleet.control.sync("tenants", entries) == NOTHING
    assert writes(fleet) == before > 0
    assert fleet.control.show("over")["state"] == "done"


def test_a_sync_with_a_refused_entry_changes_nothing(fleet):
    fleet.configure()
    control = fleet.control
    control.sync("other", {"theirs": every(5)})
    control.sync("mine", {"old": every(5)})
    for entry, cause in (
        ({"bad": every("soon")}, "'bad'"),
        ({"theirs": every(5)}, "group 'other'"),
    ):
        with pytest.raises(ScheduleError, match=cause):
            control.sync("mine", {"new": every(5), **entry})
    with pytest.raises(ConfigError, match="must be a dict"):
        control.sync("mine", None)
    assert names(control.list()) == ["old", "theirs"]


@pytest.mark.parametrize(
    "keys",
    [
        {"schedule": "H 5 LW * *", "jitter": timedelta(minutes=1), "tags": ("a", "b")},
        {"schedule": crontab("*/15", "1-3", day_of_month="1-7", day_of_week="sat")},
        {"schedule": solar("dusk_civil", 52.5, 13.4), "exclude": [date(2100, 1, 1), "holidays:de"]},
        {"schedule": "DTSTART;TZID=Asia/Tokyo:20270105T0900\nRRULE:FREQ=WEEKLY;UNTIL=21000101"},
        {"schedule": "RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU", "description": "Payroll"},
        {"schedule": "2100-03-01 09:00", "args": ["return", Decimal("9.99")], "enabled": False},
    ],
)
def test_get_gives_an_entry_that_add_takes_unchanged(fleet, keys):
    entry = {"task": "work", **keys}
    fleet.configure({"configured": entry}, timezone="America/Havana")
    control = fleet.control
    assert control.get("configured") == entry
    control.sync("group", {"a": entry})
    assert control.sync("group", {"a": control.get("a")}) == NOTHING
    if not str(keys["schedule"]).startswith("H "):
        assert control.next("a", 3) == control.next("configured", 3)
        assert control.show("a")["description"] == control.show("configured")["description"]


def test_disabled_jobs_run_only_by_hand_are_never_retired_and_start_from_now(fleet, monkeypatch):
    monkeypatch.setattr("celery_crond.beat.maintenance._SWEEP_INTERVAL", 0)
    overdue = every(3600, last_run_at=in_seconds(-9000), enabled=False)
    beat, control = Scheduler(fleet.configure({"configured": overdue})), fleet.control
    control.add_many({f"job-{n}": overdue for n in range(400)} | {"later": every(3600)})
    control.add("later", overdue)
    control.sync("group", {"done": {"task": "work", "schedule": in_seconds(-9000)}})
    beat.tick()
    fleet.redis.client.hincrby(key("meta"), "uptime", 86_400_000)
    beat.tick()
    assert len(control.list(state="disabled")) == 402 and names(control.list(state="done")) == [
        "done"
    ]
    assert control.health(jobs=True)["ok"] and not fleet.queued()

    control.trigger("job-0")
    control.add("job-1", control.get("job-1") | {"enabled": True})
    tick_until(beat, lambda: state_of(fleet, "job-1").next < 10**13)
    assert 3590 < state_of(fleet, "job-1").next / 1000 - fleet.redis.now() <= 3600
    assert [message["headers"]["crond_job"] for message in fleet.queued()] == ["job-0"]


def test_added_rules_and_solar_jobs_run_once_for_each_slot_under_two_beats(fleet):
    fleet.configure()
    fleet.worker()
    beats, control = [fleet.beat(), fleet.beat()], fleet.control
    noon = every(solar("solar_noon", 50, 10), last_run_at=in_seconds(-3 * 86_400 - 600))
    control.add_many({"rule": every("RRULE:FREQ=SECONDLY", start="1999-01-01"), "noon": noon})
    fleet.wait_for_slots("rule", 3)
    fleet.drain(*beats)
    assert_each_once(fleet.ledger.slots("rule"))
    assert len(fleet.ledger.slots("noon")) >= 3
    assert_each_once(fleet.ledger.slots("noon"), 86_400)


def test_a_reminder_that_has_fired_is_left_as_it_is_and_never_sent_again(fleet, monkeypatch):
    fleet.configure()
    control, reminder = fleet.control, {"task": "work", "schedule": datetime.now(UTC)}
    control.add("reminder", reminder)
    wait_for(control.tick)
    control.remove("reminder")
    control.add("reminder", reminder)
    control.tick()
    for enabled in (False, True):
        control.add("reminder", reminder | {"enabled": enabled})
        control.tick()

    later = int(reminder["schedule"].timestamp() * 1000) + 76_000
    monkeypatch.setattr("celery_crond.control.inventory.Inventory.now", lambda _: later)
    control.add_many({"reminder": reminder, "another": every(3600)})
    control.tick()
    assert len(fleet.queued()) == 1 and names(control.list()) == ["another", "reminder"]


def test_the_loss_of_added_jobs_is_reported_until_it_is_acknowledged(fleet, caplog):
    beat, control = Scheduler(fleet.configure({"a": every(3600)})), fleet.control
    control.add_many({f"job-{n}": every(3600) for n in range(3000)})
    beat.tick()
    fleet.redis.client.flushall()
    tick_until(beat, lambda: control.health()["ok"])
    assert "3000 job(s) that were added at run time are gone" in caplog.text
    beat.close()
    Scheduler(fleet.app).tick()

    (problem,) = control.health(jobs=True)["problems"]
    assert problem["code"] == "added_jobs_lost" and "lost 3000 job(s)" in problem["message"]
    assert "crond_added_jobs_lost 3000.0" in control.metrics()
    assert "3000" in fleet.crond("acknowledge").stdout
    assert control.health(jobs=True, within=60)["ok"]
    assert "crond_added_jobs_lost 0.0" in control.metrics()


def test_list_filters_and_pages(fleet):
    labels = {"tags": ["billing", 'é"'], "description": "Sends \x1b[31mbills\nto all"}
    fleet.configure({"Bill": every(60, **labels)}, crond_signing_key="key")
    control = fleet.control
    control.add_many(
        {f"tenant[{n}]": every(60, "billing", tags=["odd"] * (n % 2)) for n in range(6)}
    )
    control.add("dump", {"shell": "true", "schedule": 60, **labels})
    control.pause("tenant[3]")
    assert names(control.list(match="T[1")) == ["tenant[1]"]
    assert names(control.list(match="b*l")) == ["Bill"]
    assert names(control.list(tag="billing")) == names(control.list(tag='é"')) == ["Bill", "dump"]
    assert names(control.list(tag="odd", state="scheduled", offset=1)) == ["tenant[5]"]
    assert names(control.list(state="paused")) == ["tenant[3]"]
    assert names(control.list(limit=2, offset=1)) == ["dump", "tenant[0]"]
    assert names(fleet.crond_json("list", "--tag", "odd", "-n", "1")) == ["tenant[1]"]
    shown = fleet.crond("list", "--state", "NEW").stdout
    assert "#billing" in shown and "Sends" in shown and "\x1b" not in shown
    with pytest.raises(ConfigError, match="did you mean 'paused'"):
        control.list(state="pause")


def test_excluded_days_are_recorded_and_left_out_of_next_backfill_and_rerun(fleet):
    today = datetime.now(UTC).date()
    days = [today + timedelta(days=ahead) for ahead in range(-3, 4)]
    entry = every("@daily", exclude=[days[1], days[2], days[4]])
    fleet.configure({"daily": entry})
    control = fleet.control
    control.tick()
    rewind(fleet, "daily", 4 * 86_400)
    assert control.tick() == 2
    (gap,) = [run for run in control.history("daily") if run["outcome"] == "skipped"]
    assert (gap["reason"], gap["slots"], gap["slot"][:10]) == ("excluded", 2, str(days[1]))
    assert (
        control.show("daily")["next"][:10] == control.next("daily")[0]["slot"][:10] == str(days[5])
    )
    sent = control.backfill("daily", str(days[0]), "now", dry_run=True)
    assert [run["slot"][:10] for run in sent] == [str(days[0]), str(days[3])]
    with pytest.raises(Exception, match="no slot of 'daily' that did not succeed"):
        control.rerun("daily")
    assert control.rerun("daily", str(days[2]))["slot"][:10] == str(days[2])


def test_each_message_has_its_jobs_name_for_django_celery_results_unless_it_gives_its_own(fleet):
    due = {"task": "work", "schedule": 3600, "last_run_at": in_seconds(-3700)}
    own = due | {"options": {"headers": {"periodic_task_name": "mine"}}}
    fleet.configure({"a": due, "b": due, "c": own, "d": own})
    fleet.control.tick()
    headers = [message["headers"] for message in fleet.queued()]
    found = {header["crond_job"]: header["periodic_task_name"] for header in headers}
    assert found == {"a": "a", "b": "b", "c": "mine", "d": "mine"}
