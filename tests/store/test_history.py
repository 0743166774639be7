"""What history keeps, and what it counts."""

from celery_crond.store import runs
from celery_crond.store.records import read_hourly_counts
from celery_crond.util.times import DAY, HOUR
from tests.store.driver import DEATH, FAILURE, SUCCESS


def run_once(store, ending=SUCCESS):
    ticket = store.send()
    store.finish(store.start(ticket), ending)
    return ticket


def test_successes_never_push_a_failure_out_and_failures_are_bounded_too(store):
    store.start_beat("roster", [], history_limit=3)
    failed = [run_once(store, FAILURE).key for _ in range(4)]
    for _ in range(20):
        run_once(store)
    job = store.job()
    assert [run["outcome"] for run in job.history] == ["succeeded"] * 3
    assert [run["key"] for run in job.older_failures] == failed[:0:-1]
    assert job.older_failures[0]["traceback"] == FAILURE.traceback


def test_an_old_failure_remembers_that_its_slot_has_succeeded_since(store):
    store.start_beat("roster", [], history_limit=2)
    rerun = run_once(store, FAILURE)._replace(suffix="rerun-1")
    runs.open_runs(store, "job", [rerun.key])
    store.finish(store.start(rerun))
    for _ in range(2):
        run_once(store)
    assert [run.get("has_succeeded_since") for run in store.job().older_failures] == [True]


def test_an_old_loss_is_still_taken_back_when_its_run_turns_up(store):
    store.start_beat("roster", [], history_limit=1)
    delivery = store.start(store.send())
    store.finish(delivery, DEATH)
    run_once(store)
    store.finish(delivery)
    assert store.job().older_failures == []


def test_counts_cover_each_hour_of_the_last_seven_days(store):
    expected = {"succeeded": {}, "failed": {}}
    for step, pause in enumerate([0, 0, HOUR, 0, 5 * HOUR, 3 * DAY, HOUR, 0, 3 * DAY, 20 * HOUR]):
        store.now += pause
        ending = FAILURE if step % 3 == 2 else SUCCESS
        run_once(store, ending)
        by_hour, hour = expected[ending.outcome], store.now - store.now % HOUR
        by_hour[hour] = by_hour.get(hour, 0) + 1
    found = {name: read_hourly_counts(text) for name, text in store.job().stats["hours"].items()}
    too_old = min(expected["succeeded"]) + HOUR
    assert store.now - too_old > 7 * DAY
    assert found["succeeded"] == {at: n for at, n in expected["succeeded"].items() if at > too_old}
    assert found["failed"] == expected["failed"]


def test_the_hourly_counts_add_less_than_a_quarter_to_a_job_that_always_succeeds(store):
    for hours in range(1, 9 * 24):
        store.now += HOUR
        run_once(store)
        job = store.job()
        counts, records = job.stats["hours"]["succeeded"], "".join(map(str, job.history))
        assert len(counts) < len(records) / 4, hours
    assert job.older_failures == []
