"""Metrics on which an alert can rest: they are there from the start, and counters only rise."""

import re
from unittest.mock import patch

from prometheus_client.parser import text_string_to_metric_families

from celery_crond.control import inventory
from celery_crond.control.inventory import Inventory
from celery_crond.control.live_inventory import LiveInventory
from celery_crond.control.metrics import groups, read_alert_rules, registry
from celery_crond.runs.outcomes import FINAL_OUTCOMES
from celery_crond.settings import Settings
from celery_crond.util.times import DAY, HOUR, MINUTE, SECOND
from tests.crontabs.files import save
from tests.project.manual import PAGES, unmentioned
from tests.store.driver import DEATH, FAILURE, SUCCESS

MINUTELY = {"task": "work", "schedule": "* * * * *"}
YEARLY = {"task": "work", "schedule": "0 0 1 1 *"}


def scrape(control):
    families = text_string_to_metric_families(control.metrics())
    samples = (sample for family in families for sample in family.samples)
    return {(s.name.removeprefix("crond_"), *s.labels.values()): s.value for s in samples}


def test_a_new_job_has_every_series_before_its_first_failure(beats, store):
    control = beats.control(beats.start(beat_schedule={"job": MINUTELY}))
    before = scrape(control)
    assert {before["runs_total", "job", outcome] for outcome in FINAL_OUTCOMES} == {0}
    assert before["job_last_success_timestamp_seconds", "job"] == before["job_failing", "job"] == 0
    store.finish(store.start(*beats.run_for(60)), FAILURE)
    after = scrape(control)
    assert after.keys() == before.keys()
    assert after["runs_total", "job", "failed"] == after["job_failing", "job"] == 1
    assert after["job_last_failure_timestamp_seconds", "job"] == store.now / SECOND
    store.finish(store.start(*beats.run_for(60)))
    assert scrape(control)["job_failing", "job"] == 0


def test_the_count_of_lost_runs_stays_when_one_turns_up(beats, store):
    control = beats.control(beats.start(beat_schedule={"job": MINUTELY}))
    (ticket,) = beats.run_for(60)
    store.finish(store.start(ticket, acks_late=False), DEATH)
    assert scrape(control)["runs_total", "job", "lost"] == 1
    store.finish(store.start(ticket, acks_late=True))
    assert store.outcomes() == [("succeeded", None)]
    counts = scrape(control)
    assert counts["runs_total", "job", "lost"] == counts["runs_total", "job", "succeeded"] == 1


def test_how_late_a_run_started_and_how_long_it_has_been_going(beats, store):
    control = beats.control(beats.start(beat_schedule={"job": MINUTELY}))
    (ticket,) = beats.run_for(60)
    store.now += 7 * SECOND
    delivery = store.start(ticket, due_at=ticket.due_at)
    store.now += HOUR
    going = scrape(control)
    assert going["job_running_seconds", "job"] == 3600
    assert going["job_start_delay_seconds", "job"] == going["start_delay_seconds_sum",] == 7
    buckets = {key[1]: count for key, count in going.items() if key[0].endswith("bucket")}
    assert list(buckets.values()) == [0, 0, 0, 1, 1, 1, 1, 1, 1] and buckets["15.0"] == 1
    store.finish(delivery)
    assert scrape(control)["job_running_seconds", "job"] == 0


def test_each_bucket_of_the_script_is_one_of_the_histogram(beats, store):
    control = beats.control(beats.start(beat_schedule={"job": MINUTELY}))
    bounds = [float(key[1]) for key in scrape(control) if key[0].endswith("bucket")]
    for bound in bounds:
        delay = min(bound * SECOND, 2 * HOUR)
        store.finish(store.start(*beats.run_for(60), due_at=store.now - delay))
    counts = [count for key, count in scrape(control).items() if key[0].endswith("bucket")]
    assert counts == list(range(1, len(bounds) + 1))


def test_many_added_jobs_have_series_by_group_whose_counters_outlast_a_job(beats, store):
    control = beats.control(beats.start(beat_schedule={"job": YEARLY}))
    tenants = {f"tenant-{n}": YEARLY for n in range(registry.MOST_ADDED_WITH_SERIES - 1)}
    control.sync("tenants", tenants)
    control.add("alone", YEARLY)
    assert ("job_failing", "tenant-0") in scrape(control)
    control.add_many({"late": MINUTELY, "running": MINUTELY})
    store.start(next(ticket for ticket in beats.run_for(60) if ticket.job == "running"))
    for name, ending in (("tenant-0", FAILURE), ("tenant-1", FAILURE), ("alone", SUCCESS)):
        store.record(name, ending, after=0)
    control.pause("tenant-1")
    store.now += 2 * MINUTE - SECOND

    found = scrape(control)
    assert len(found) < 100 and found["job_failing", "job"] == 0
    gauges = ("jobs", "failing_jobs", "paused_jobs", "overdue_jobs", "running_seconds")
    assert [found[f"group_{name}", "tenants", "sync"] for name in gauges] == [999, 1, 1, 0, 0]
    assert [found[f"group_{name}", "", "added"] for name in gauges] == [3, 0, 0, 1, 119]
    assert found["group_runs_total", "", "added", "succeeded"] == 1
    del tenants["tenant-0"]
    control.sync("tenants", tenants)
    found = scrape(control)
    assert found["group_runs_total", "tenants", "sync", "failed"] == 2
    assert found["group_failing_jobs", "tenants", "sync"] == 0


def test_a_disabled_job_does_not_count_as_failing_in_its_group(beats, store, monkeypatch):
    monkeypatch.setattr(registry, "MOST_ADDED_WITH_SERIES", 0)
    control = beats.control(beats.start())
    control.add("a", YEARLY)
    store.record("a", FAILURE)
    for is_enabled in (False, True):
        control.add("a", {**YEARLY, "enabled": is_enabled})
        beats.run_for(2)
        assert scrape(control)["group_failing_jobs", "", "added"] == is_enabled


def test_only_the_first_scrape_loads_the_configuration(beats):
    control = beats.control(beats.start(beat_schedule={"job": YEARLY}))
    with patch.object(inventory, "load_catalog", wraps=inventory.load_catalog) as load:
        assert scrape(control) == scrape(control)
    assert load.call_count == 1


def test_many_groups_share_one_label_and_each_metric_is_documented(beats, store, monkeypatch):
    monkeypatch.setattr(registry, "MOST_ADDED_WITH_SERIES", 0)
    monkeypatch.setattr(groups, "MOST_GROUPS", 2)
    control = beats.control(beats.start(beat_schedule={"job": YEARLY}))
    for name in "abc":
        control.sync(name, {name: YEARLY})
        store.record(name, FAILURE)
    found = scrape(control)
    assert found["group_failing_jobs", "a", "sync"] == 1
    assert found["group_failing_jobs", "", "others"] == found["group_jobs", "", "others"] == 2

    metrics = re.findall(r"^# TYPE (\w+)", control.metrics(), re.MULTILINE)
    assert unmentioned(metrics, PAGES["docs/how-to/probes-and-metrics.md"]) == []
    assert set(re.findall(r"crond_\w+", read_alert_rules())) <= set(metrics)


def test_a_running_exporter_follows_an_edit_of_a_crontab(beats, tmp_path):
    crontab = save(tmp_path, "# crond: name=old\n@daily true\n")
    beat = beats.start(crond_crontabs=[crontab], timezone="UTC")
    exporter = registry.make_registry(
        LiveInventory(Settings(beat.app), Inventory), survives_outage=True
    )
    assert exporter.get_sample_value("crond_job_overdue", {"job_name": "old"}) == 0
    save(tmp_path, "# crond: name=new\n@hourly false\n")
    beats.reload(beat)
    beats.store.now += 2 * DAY
    assert exporter.get_sample_value("crond_job_overdue", {"job_name": "old"}) == 0
    assert exporter.get_sample_value("crond_job_overdue", {"job_name": "new"}) == 1
