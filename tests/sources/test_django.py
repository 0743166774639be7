"""django-celery-beat's rows as jobs, in a real Django project."""

from collections import Counter
from datetime import datetime

import pytest

from tests.sources.project import PostgreSQL, Project, SQLite
from tests.support.store import in_seconds
from tests.support.waiting import wait_for

SECONDLY = {"every": 1, "period": "seconds"}
HOURLY = {"every": 1, "period": "hours"}
DATABASES = [SQLite, pytest.param(PostgreSQL, marks=pytest.mark.slow)]


@pytest.fixture
def make_project(fleet):
    projects = []

    def make(database=SQLite, **settings):
        projects.append(Project(fleet, database, **settings))
        return projects[-1]

    yield make
    for project in projects:
        project.close()


def states(fleet):
    return {job["name"]: job["state"] for job in fleet.control.list()}


@pytest.mark.parametrize("database", DATABASES)
def test_two_beats_follow_the_admin_through_a_restart_and_an_emptied_redis(
    fleet, make_project, database
):
    results = {"CELERY_RESULT_BACKEND": "django-db", "CELERY_RESULT_EXTENDED": True}
    project = make_project(database, CELERY_CROND_SOURCE_INTERVAL=0.5, **results)
    for name in ("steady", "edited", "disabled", "deleted"):
        project.admin_save(name, interval=SECONDLY)
    project.worker()
    beats = [project.beat(), project.beat()]
    fleet.wait_for_slots("deleted", 2)

    project.admin_save("edited", interval=SECONDLY, kwargs='{"version": 2}')
    project.admin_action("disable_tasks", "disabled")
    project.admin_action("delete_selected", "deleted")
    project.admin_save("once", clocked={"clocked_time": in_seconds(1)}, one_off=True)
    fleet.wait_for_note("start", job="edited", version=2)
    wait_for(lambda: states(fleet).get("once") == "disabled")
    assert states(fleet)["disabled"] == "disabled" and "deleted" not in states(fleet)
    stopped_at = fleet.redis.now()
    assert {"steady", "once"} <= set(project.result_names())

    project.database.stop()
    for beat in beats:
        fleet.wait_for_event("source_unavailable", process=beat.pid)
    wait_for(lambda: 'crond_source_up{source="django_celery_beat"} 0' in fleet.control.metrics())
    fleet.wait_for_slots("steady", 2)
    project.database.start()
    fleet.wait_for_event("source_recovered", 2)

    fleet.redis.client.flushall()
    fleet.wait_for_event("store_reset", 2)
    fleet.wait_for_slots("steady", 2)
    assert {"steady", "edited", "disabled", "once"} <= states(fleet).keys()
    assert "added_jobs_lost" not in str(fleet.control.health(jobs=True))
    enabled_at = fleet.redis.now()
    project.admin_action("enable_tasks", "disabled")
    fleet.wait_for_slots("disabled", 2)
    fleet.drain(*beats)

    starts = Counter((note["job"], note["slot"]) for note in fleet.ledger.read("start"))
    assert max(starts.values()) == 1 and len(fleet.ledger.slots("once")) == 1
    assert not [slot for slot in fleet.ledger.slots("disabled") if stopped_at < slot < enabled_at]
    assert max(fleet.ledger.slots("deleted")) < stopped_at
    steady = sorted(fleet.ledger.slots("steady"))
    assert len({round(slot % 1, 3) for slot in steady}) == 1, "it has kept its grid"
    rows = project.rows()
    assert datetime.fromisoformat(rows["steady"]["last_run_at"]).timestamp() == steady[-1]
    assert (rows["once"]["enabled"], rows["once"]["total_run_count"]) == (False, 0)


def test_two_beats_count_each_run_once_and_leave_the_row_unedited(fleet, make_project):
    project = make_project(CELERY_CROND_SOURCE_INTERVAL=0.1)
    project.create("fast", interval={"every": 200_000, "period": "microseconds"})
    before = project.rows()["fast"]
    beats = [project.beat(), project.beat()]
    wait_for(lambda: project.rows()["fast"]["total_run_count"] > 10)
    for beat in beats:
        beat.terminate()
        assert beat.wait(20) == 0
    after = project.rows()["fast"]
    assert after["total_run_count"] == len({m["headers"]["id"] for m in fleet.queued()})
    assert after["date_changed"] == before["date_changed"]


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({}, id="aware"),
        pytest.param(
            {"USE_TZ": False, "DJANGO_CELERY_BEAT_TZ_AWARE": False, "TIME_ZONE": "UTC"},
            id="naive",
            marks=pytest.mark.heavy,
        ),
    ],
)
def test_each_kind_of_row_fires_as_under_database_scheduler_and_a_switch_repeats_no_run(
    make_project, settings
):
    project, minutes = make_project(CELERY_RESULT_EXPIRES=None, **settings), list(range(640))
    theirs, their_rows = project.call("simulation:simulate", ["theirs", minutes])
    silent = {name for name, _, _ in their_rows} - {name for _, name, _ in theirs}
    assert silent == {"disabled", "spent", "one day of two"}

    # A minute before each run too, so that one which came early would show.
    due = {minute for minute, _, _ in theirs}
    looks = sorted(due | {minute - 1 for minute in due if minute} | {minutes[-1]})
    ours, our_rows = project.call("simulation:simulate", ["ours", looks])
    assert [sent[:2] for sent in ours] == [sent[:2] for sent in theirs]
    assert ours == theirs
    assert our_rows == their_rows

    # Each takes over in the very minute in which the other has just sent something.
    (sunrise,) = [minute for minute, name, _ in theirs if name == "solar"]
    turns = [
        ["theirs", minutes[:78]],
        ["ours", [minute for minute in looks if 77 <= minute <= 170]],
        ["theirs", minutes[170:341]],
        ["ours", [minute for minute in looks if 340 <= minute <= sunrise]],
        ["theirs", minutes[sunrise:]],
    ]
    assert project.call("simulation:simulate", *turns) == [theirs, their_rows]


@pytest.mark.parametrize("database", DATABASES)
def test_a_broken_row_is_shown_with_its_cause_and_catches_up_once_mended(
    fleet, make_project, database
):
    project = make_project(database)
    for name in ("good", "json", "Twin", "twin", "unfit", "no schedule", "bad time"):
        project.create(name, interval=SECONDLY)
    project.create("zone", crontab={"minute": "1"})
    project.create("date", crontab={"day_of_month": "30", "month_of_year": "2"})
    project.create("field", crontab={"minute": "61"})
    project.create("old junk", interval=SECONDLY, args="[", enabled=False)
    no_time = "2027-02-30 00:00:00" if database is SQLite else "infinity"
    for change in (
        "periodictask SET kwargs = '{oops' WHERE name = 'json'",
        "periodictask SET args = '[1, 2, 3]' WHERE name = 'unfit'",
        "periodictask SET interval_id = NULL WHERE name = 'no schedule'",
        f"periodictask SET start_time = '{no_time}' WHERE name = 'bad time'",
        "crontabschedule SET timezone = 'Mars/Olympus' WHERE minute = '1'",
    ):
        project.execute(f"UPDATE @{change}")
    causes = {
        "json": "its kwargs are not valid JSON",
        "unfit": "the arguments don't fit the task",
        "no schedule": "it has no interval",
        "bad time": "a value of its row can't be read",
        "zone": "unknown time zone 'Mars/Olympus'",
        "date": "never",
        "field": "61",
    }
    checked = [
        p["message"] for p in project.control("check")["problems"] if p["code"] == "job_broken"
    ]
    assert len(checked) == len(causes) + 1 and not fleet.redis.client.keys("crond*")

    wait_for(lambda: project.control("tick"))
    assert {message["headers"]["crond_job"] for message in fleet.queued()} <= {"good", "Twin"}
    broken = {job["name"]: job["problem"] for job in fleet.control.list(state="broken")}
    assert broken.keys() == causes.keys()
    assert [broken[name] for name, cause in causes.items() if cause not in broken[name]] == []
    assert "'twin': the name is that of 'Twin'" in project.crond("list").stderr

    project.execute("UPDATE @periodictask SET kwargs = '{}' WHERE name = 'json'")
    project.control("tick")
    assert "json" in {message["headers"]["crond_job"] for message in fleet.queued()}
    assert project.run_job("json") == "done"


def test_rows_that_would_stop_in_silence_keep_beat_from_starting(fleet, make_project):
    declared = {"declared": {"task": "work", "schedule": 3600}}
    project = make_project(CELERY_CROND_SOURCES=None, CELERY_BEAT_SCHEDULE=declared)
    project.create("declared", interval=HOURLY)
    project.create("celery.backend_cleanup", interval=HOURLY)
    project.create("off", interval=HOURLY, enabled=False)
    assert project.control("check")["ok"]

    project.create("billing", interval=HOURLY)
    beat = project.beat(wait=False)
    (problem,) = [p for p in project.control("check")["problems"] if p["level"] == "error"]
    assert beat.wait(40) == 1
    for text in (problem["message"], beat.log.read_text()):
        assert "1 enabled row(s) that would not run, such as 'billing'" in text
        assert "['django_celery_beat'] to use its rows, or to [] to ignore them" in text
    project.beat(SITE=project.variant(CELERY_CROND_SOURCES=[]))


def test_a_configured_job_takes_its_place_and_its_switch_from_its_row(fleet, make_project):
    rows_keys = {"description": "Bills", "options": {"expire_seconds": 60}, "enabled": True}
    schedule = {
        "overdue": {"task": "work", "schedule": 3600, **rows_keys},
        "switched": {"task": "work", "schedule": 0.2},
        "one off": {"task": "work", "schedule": 1, "one_off": True},
    }
    project = make_project(CELERY_BEAT_SCHEDULE=schedule)
    project.create("overdue", interval=HOURLY, last_run_at=in_seconds(-3700), total_run_count=5)
    project.create("switched", interval=SECONDLY, enabled=False)

    def sent_after_a_tick():
        project.control("tick")
        return Counter(message["headers"]["periodic_task_name"] for message in fleet.queued())

    wait_for(lambda: sent_after_a_tick()["one off"])
    assert sent_after_a_tick() == {"overdue": 1, "one off": 1}
    assert fleet.queued()[0]["headers"]["expires"]
    assert project.rows()["overdue"]["total_run_count"] == 6
    assert project.control("show", "switched")["pause"]["note"] == "its row is disabled"
    project.admin_action("enable_tasks", "switched")
    wait_for(lambda: sent_after_a_tick()["switched"])

    project.admin_action("enable_tasks", "one off")
    wait_for(lambda: sent_after_a_tick()["one off"] == 2)
    assert project.rows()["one off"]["enabled"] is False


@pytest.mark.heavy
def test_a_one_off_that_has_run_runs_again_however_it_is_enabled(fleet, make_project):
    project, clocked = (
        make_project(),
        {"clocked": {"clocked_time": in_seconds(-100)}, "one_off": True},
    )

    def runs_after_two_ticks():
        project.control("tick")
        project.control("tick")
        return len(fleet.queued())

    project.admin_save("reminder", **clocked)
    assert runs_after_two_ticks() == 1
    project.admin_save("reminder", **clocked, enabled=False)
    assert runs_after_two_ticks() == 1
    project.admin_action("enable_tasks", "reminder")
    assert runs_after_two_ticks() == 2
    project.admin_save("reminder", **clocked)
    assert runs_after_two_ticks() == 3


@pytest.mark.heavy
def test_a_one_off_that_is_given_a_later_time_before_the_write_back_runs_again(fleet, make_project):
    project = make_project()
    project.create("reminder", clocked={"clocked_time": in_seconds(4)}, one_off=True)
    project.create("pulse", interval=SECONDLY)
    beat = project.beat()
    fleet.wait_for_event("source_synced")
    project.database.stop()
    fleet.wait_for_event("run_sent", job="reminder")
    beat.kill()
    project.database.start()
    project.admin_save("reminder", clocked={"clocked_time": in_seconds(2)}, one_off=True)
    project.worker()
    project.beat()
    wait_for(lambda: not project.rows()["reminder"]["enabled"])
    fleet.wait_for_note("start", 2, job="reminder")
    assert len(set(fleet.ledger.slots("reminder"))) == 2


def test_a_row_is_sent_once_if_it_is_renamed_or_saved_stale_after_its_run(fleet, make_project):
    project = make_project(CELERY_CROND_SOURCE_INTERVAL=0.2)
    project.create("once", clocked={"clocked_time": in_seconds(-100)}, one_off=True)
    project.create("hourly", interval=HOURLY, start_time=in_seconds(-100))
    project.edit_between_a_run_and_its_write_back("UPDATE @periodictask SET name = name || '2'")
    project.control("tick")
    assert sorted(m["headers"]["crond_job"] for m in fleet.queued()) == ["hourly", "once"]
    assert project.rows()["hourly2"]["total_run_count"] == 1

    project.execute("UPDATE @periodictask SET enabled = 1, last_run_at = NULL WHERE one_off")
    project.control("tick")
    assert len(fleet.queued()) == 2 and not project.rows()["once2"]["enabled"]

    # A start that has passed gives a new crontab no slot from before it was there.
    yesterday = in_seconds(-86_400)
    daily = {"minute": yesterday.minute, "hour": (yesterday.hour + 12) % 24, "timezone": "UTC"}
    for one_off in (False, True):
        project.create(f"new {one_off}", crontab=daily, start_time=yesterday, one_off=one_off)
    assert project.control("tick") == 0
