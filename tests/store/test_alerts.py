"""Which alerts a channel gets, and when. Beats go by the test's clock, and the webhook is real."""

import pytest

from celery_crond.alerts.alerter import Alerter
from celery_crond.alerts.deliveries import Deliveries
from celery_crond.runs.ending import Ending, NextAttempt
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.rules import RunRules
from celery_crond.runs.states import RunState
from celery_crond.runs.ticket import Ticket
from celery_crond.settings import Settings
from celery_crond.sources.known_jobs import KnownJobReader
from celery_crond.store import maintenance
from celery_crond.store.incidents import IncidentKind, Observation, report_observations
from celery_crond.store.outboxes import LEASE, Lease, LeaseLost, Outbox, list_outboxes
from celery_crond.store.sources import note_source_failed, note_source_read
from celery_crond.util.times import DAY, HOUR, MINUTE, SECOND
from tests.store.driver import DEATH, FAILURE, SUCCESS, WORKER

YEARLY = {"task": "work", "schedule": "0 0 1 1 *"}
MINUTELY = {"task": "work", "schedule": "* * * * *"}
BUSY = Ending(Outcome.SKIPPED, Reason.LOCK_BUSY)
OPS = Outbox("channel", "ops")


@pytest.fixture
def start(beats, webhook, monkeypatch):
    """Starts a beat that delivers only when it is told to. A channel's path is its name."""
    monkeypatch.setattr(Alerter, "start_if_needed", lambda self, jobs: None)

    def start(schedule=None, channels=("ops",), **conf):
        urls = {name: f"json://{webhook.address}/{name}" for name in channels}
        return beats.start(beat_schedule=schedule or {"job": YEARLY}, crond_notify=urls, **conf)

    return start


@pytest.fixture
def told(beats, webhook):
    """Has each beat deliver, and returns the titles that are new."""

    def told():
        before = len(webhook.titles("/ops"))
        for beat in beats.running:
            beat.alerter.run_once()
        return webhook.titles("/ops")[before:]

    return told


def test_each_kind_of_failure_begins_a_streak_and_nothing_else_does(start, told, store):
    start(dict.fromkeys("abcde", YEARLY))
    store.record("a", Ending(Outcome.TIMED_OUT, Reason.TIMEOUT))
    store.record("b", Ending(Outcome.LOST, Reason.WORKER_DIED))
    store.record("c", Ending(Outcome.STOPPED, Reason.OPERATOR))
    store.record("d", BUSY)
    store.record("e", SUCCESS)
    assert told() == ["a timed out", "b was lost"]
    store.record("a", FAILURE)
    store.record("a", SUCCESS, slot=0)  # A rerun of an old slot.
    assert told() == []


def test_only_the_last_attempt_gives_an_alert(start, told, beats, store, webhook):
    start({"job": MINUTELY | {"retries": 1, "retry_delay": 1}})
    (ticket,) = beats.run_for(60)
    store.finish(store.start(ticket), FAILURE)
    assert told() == []
    (ticket,) = beats.run_for(2)
    store.finish(store.start(ticket, attempt=1), DEATH)
    assert told() == ["job was lost"]
    assert "Attempts: 2" in webhook.messages()[0]["message"]


def test_a_job_that_flaps_does_not_flood(start, told, store):
    start()
    titles = []
    for _ in range(50):
        for ending in (FAILURE, SUCCESS):
            store.now += 5 * MINUTE
            store.record("job", ending)
            titles += told()
    assert titles == ["job failed", "job has recovered"] * 2 + ["job failed again"]
    store.now += HOUR
    store.record("job", SUCCESS)
    assert told() == ["job has recovered"]
    store.record("job", FAILURE)
    assert told() == ["job failed"]


def test_a_job_that_fails_now_and_then_is_reported_each_time(start, told, store):
    start()
    for _ in range(5):
        store.now += 2 * HOUR
        store.record("job", FAILURE)
        store.record("job", SUCCESS)
        assert told() == ["job failed", "job has recovered"]


def test_ten_thousand_failures_give_one_digest_that_hides_no_other_news(
    start, told, store, webhook
):
    start()
    for number in range(9_999):
        store.record(f"tenant-{number}", FAILURE, after=0)
    store.record("backup", Ending(Outcome.TIMED_OUT, Reason.TIMEOUT))
    assert told() == ["10,000 alerts: 9,999 failed, 1 timed out"]
    lines = webhook.messages()[0]["message"].splitlines()
    assert lines[0] == "03:34:00 UTC  tenant-0 failed: ValueError"
    assert lines[19:21] == ["03:34:01 UTC  backup timed out", "and 9,980 more"]
    assert told() == [] and list_outboxes(store) == []


def test_alerts_gather_until_a_lull_or_for_a_minute(start, store):
    start()

    def route_one():
        store.record(f"job-{store.now}", FAILURE)
        lease = Lease(store, Outbox("events"))
        assert lease.take(skips_gathering=False)
        lease.confirm(lease.first_page[-1], {OPS: ["alert"]})

    for _ in range(60):
        route_one()
        assert list_outboxes(store, only_due=True) == []
    route_one()
    lease = Lease(store, OPS)
    assert lease.take(skips_gathering=False) and len(lease.first_page) == 61
    lease.confirm(lease.first_page[-1])
    route_one()
    assert not Lease(store, OPS).take(skips_gathering=False)
    store.now += 2 * SECOND
    assert Lease(store, OPS).take(skips_gathering=False)


def test_a_trickle_of_failures_gives_a_burst_and_then_a_message_a_minute(start, told, store):
    start()
    titles = []
    for number in range(60):
        store.record(f"job-{number}", FAILURE, after=5 * SECOND)
        titles += told()
    store.now += MINUTE
    titles += told()
    counts = [int(title.split()[0]) if "alerts" in title else 1 for title in titles]
    assert counts[:10] == [1] * 10 and len(counts) == 15 and sum(counts) == 60


def test_a_channel_that_is_down_gets_its_alerts_later_and_is_reported(
    start, told, beats, store, webhook
):
    control = beats.control(start())
    webhook.status = 503
    store.record("job", FAILURE)
    store.record("job", SUCCESS)
    for _ in range(120):
        beats.run_for(1)
        assert told() == []
    assert 20 < len(webhook.arrived) < 60
    (channel,) = control.notify()
    assert channel["waiting"] == 2 and "503" in channel["error"]
    assert [each["code"] for each in control.health(jobs=True)["problems"]] == ["channel_failing"]
    assert 'crond_channel_up{channel="ops"} 0.0' in control.metrics()
    webhook.status = 200
    beats.run_for(15)
    assert told() == ["job failed", "job has recovered"]
    assert control.notify() == [{"name": "ops", "service": "JSON", "waiting": 0, "error": None}]
    assert control.health(jobs=True)["ok"]


def test_a_failing_channel_that_is_removed_stops_failing_the_probe(
    start, told, beats, store, webhook
):
    old, webhook.status = start(), 503
    store.record("job", FAILURE)
    told()
    beats.running.remove(old)
    control = beats.control(start(channels=["new"]))
    for wait, is_ok in ((2 * MINUTE, False), (15 * MINUTE, True)):
        store.now += wait
        beats.run_for(1)
        assert control.health(jobs=True)["ok"] is is_ok


def test_what_waits_is_bounded_and_the_digest_says_what_was_dropped(start, told, store, webhook):
    start()
    seen = (Observation(IncidentKind.FAILING, f"job-{n}", {}) for n in range(50_005))
    report_observations(store, seen, store.now)
    assert store.stream_length("outbox:events") == 50_000
    webhook.status = 503
    told()
    assert store.stream_length("outbox:channel:ops") == 10_000
    webhook.status, store.now = 200, store.now + MINUTE
    assert told() == ["10,000 alerts: 10,000 failed"]
    assert "40,001 older alert(s) were dropped" in webhook.messages()[0]["message"]


def test_a_beat_that_has_lost_its_lease_removes_nothing(start, store):
    start()
    store.record("job", FAILURE)
    first, second = Lease(store, Outbox("events")), Lease(store, Outbox("events"))
    assert first.take(skips_gathering=True) and not second.take(skips_gathering=True)
    store.now += LEASE
    assert second.take(skips_gathering=True) and second.first_page == first.first_page
    with pytest.raises(LeaseLost):
        first.confirm(first.first_page[0], {OPS: ["alert"]})
    store.record("other", FAILURE)
    for _ in range(2):  # As when a reply is lost.
        second.confirm(second.first_page[0], {OPS: ["alert"]})
    assert store.stream_length("outbox:channel:ops") == store.stream_length("outbox:events") == 1


def test_notify_picks_the_channels_and_a_gone_one_loses_nothing(start, told, beats, store, webhook):
    schedule = {
        "all": YEARLY,
        "paged": YEARLY | {"notify": ["pager"]},
        "quiet": YEARLY | {"notify": False},
    }
    old = start(schedule, channels=("ops", "pager", "old"))
    beats.control(old).add("added", YEARLY | {"notify": "old"})
    beats.running.remove(old)
    start(schedule, channels=("ops", "pager"))
    for name in (*schedule, "added"):
        store.record(name, FAILURE)
    assert told() == ["all failed", "added failed"]
    assert webhook.titles("/pager") == ["all failed", "paged failed", "added failed"]


def test_with_no_channel_nothing_is_kept_and_a_streak_is_told_once_there_is_one(start, told, store):
    start(channels=())
    store.record("job", FAILURE)
    assert [key for key in store.all_keys() if b"outbox" in key or b"incident" in key] == []
    start()
    maintenance.sweep_beats(store)
    assert told() == []
    store.record("job", FAILURE)
    assert told() == ["job failed"]


def test_an_overdue_slot_gives_one_alert_and_its_start_another(start, told, beats, store, webhook):
    for _ in range(2):
        start({"job": {"task": "work", "schedule": "every 10m", "timezone": "Asia/Tokyo"}})
    store.now += 10 * MINUTE - SECOND
    (ticket,) = beats.run_for(30)
    assert told() == []
    beats.run_for(35)
    assert told() == ["job is overdue"] and told() == []
    assert "Slot: 2033-05-18T12:44:00+09:00" in webhook.messages()[0]["message"]
    assert "No worker has taken the run" in webhook.messages()[0]["message"]
    store.finish(store.start(ticket))
    assert told() == ["job is no longer overdue"]


def test_a_paused_job_a_jittered_one_and_another_beats_are_not_overdue(start, told, beats, store):
    beat = start({"paused": MINUTELY})
    start({"paused": MINUTELY, "jittered": MINUTELY | {"jitter": "1h"}})
    beats.control(beat).pause("paused")
    assert beats.run_for(150) == [] and told() == []


def test_a_last_slot_that_was_too_late_to_run_gives_an_alert(start, told, beats, store, webhook):
    start({"job": {"task": "work", "schedule": "every 1d", "catch_up": "none"}})
    store.now += DAY + HOUR
    assert beats.run_for(1) == []
    assert told() == ["job is overdue"]
    assert "missed (too_late)" in webhook.messages()[0]["message"]
    store.now += DAY - HOUR - SECOND
    (ticket,) = beats.run_for(1)
    assert told() == []
    store.start(ticket)
    assert told() == ["job is no longer overdue"]


def test_a_run_that_hangs_is_noticed_at_the_first_skip_after_an_hour(start, told, beats, store):
    start({"job": {"task": "work", "schedule": "every 40m"}})
    titles = []
    for number in range(3):
        store.wait(40 * MINUTE - SECOND, alive=WORKER)
        (ticket,) = beats.run_for(1)
        delivery = store.start(ticket)
        if number:
            store.finish(delivery, BUSY)
        titles.append(told())
    assert titles == [[], [], ["job is overdue"]]


def test_a_source_and_a_crontab_that_cant_be_read_give_one_alert_each(start, told, store):
    beat, _ = start(), start()
    note_source_failed(store, "tenants", beat.session.id, "no database", 0)
    assert told() == ["tenants can't be read"] and told() == []
    note_source_read(store, "tenants", beat.session.id, [])
    assert told() == ["tenants can be read again"]
    for refusal, title in (
        ("line 3", "crontabs can't be read"),
        (None, "crontabs can be read again"),
    ):
        beat.report_refusal(refusal)
        beat.tick()
        assert told() == [title]


def test_an_older_look_does_not_open_what_a_newer_one_has_closed(start, store):
    start()
    trouble, well = (Observation(IncidentKind.OVERDUE, "job", seen) for seen in ({}, None))
    looked_at = store.now
    report_observations(store, [trouble], looked_at)
    store.now += SECOND
    report_observations(store, [well], store.now)
    report_observations(store, [trouble], looked_at)
    assert store.stream_length("outbox:events") == 2


def test_each_loss_of_data_gives_one_alert_and_a_count_that_rises(
    start, told, beats, store, webhook
):
    control = beats.control(start())
    start()
    control.add("added", YEARLY)
    for count in (1, 2):
        beats.run_for(1)
        store.lose_all_data()
        beats.run_for(1)
        assert told() == ["The store has lost data"]
        assert f"crond_store_resets_total {count}.0" in control.metrics()
    assert "1 job(s) that were added at run time are gone" in webhook.messages()[0]["message"]


def test_an_alert_gets_out_after_the_clock_was_set_back(start, told, store):
    start()
    for number in range(10):
        store.record(f"job-{number}", FAILURE)
        told()
    store.now -= DAY
    store.record("job", FAILURE)
    assert told() == ["job failed"]


def test_a_run_pings_once_at_each_end_and_not_if_it_never_started(
    start, told, beats, store, webhook
):
    entry = MINUTELY | {"ping": f"http://{webhook.address}/ping/", "retries": 1, "retry_delay": 1}
    start({"job": entry}, channels=())
    (ticket,) = beats.run_for(60)
    assert ticket.rules == RunRules(retries=1, retry_delay=SECOND, is_pinged=True)
    store.finish(store.start(ticket), FAILURE)
    store.finish(store.start(*beats.run_for(2), attempt=1))
    store.finish(store.start(*beats.run_for(58)), BUSY)
    store.finish(store.start(*beats.run_for(60)), NextAttempt(RunState.PARKED, HOUR))
    told()
    assert webhook.paths() == ["/ping/start", "/ping/"]


def test_a_ping_is_tried_again_unless_the_monitor_refuses_it(start, told, beats, store, webhook):
    start({"job": MINUTELY | {"ping": f"http://{webhook.address}/ping"}}, channels=())
    for status, paths in ((404, []), (503, ["/ping/start", "/ping"])):
        webhook.status = status
        store.finish(store.start(*beats.run_for(59 if paths else 60)))
        told()
        webhook.status = 200
        beats.run_for(1)
        told()
        assert webhook.paths() == paths


def test_waiting_mails_and_pings_are_bounded_and_a_mail_says_what_was_dropped(
    beats, store, smtp, monkeypatch
):
    monkeypatch.setattr(Alerter, "start_if_needed", lambda self, jobs: None)
    beat = beats.start(beat_schedule={"job": YEARLY}, crond_notify=[smtp.url])
    rules = RunRules(is_pinged=True)
    for number in range(1003):
        mail = {"recipients": ["ann"], "sender": "", "subject": "Cron", "body": f"run {number}"}
        ticket = Ticket(store.namespace, "job", number, suffix="rerun-1", rules=rules)
        store.finish(store.start(ticket), Ending(Outcome.SUCCEEDED, mail=mail))
    assert store.stream_length("outbox:mail:ann") == 1000
    assert store.stream_length("outbox:ping:job") == 10

    lease, settings = Lease(store, Outbox("mail", "ann")), Settings(beat.app)
    assert lease.take(skips_gathering=False)
    Deliveries(settings, store, KnownJobReader(settings, store.namespace), dict).deliver(lease)
    note = "[3 earlier mail(s) were dropped, as too many were waiting]"
    assert smtp.mails[0].text.splitlines() == [note, "run 3"]
