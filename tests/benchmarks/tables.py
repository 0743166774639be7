"""Jobs that come from a table: django-celery-beat's rows, and a group that is synced."""

import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from tests.sources.project import Project, SQLite
from tests.support.store import in_seconds
from tests.support.waiting import wait_for

from .rig import PATIENCE, open_rig

ROWS, ENTRIES = 10_000, 100_000
OURS, THEIRS = "celery_crond.Scheduler", "django_celery_beat.schedulers:DatabaseScheduler"
# `DatabaseScheduler` may take far longer than this, and its time is then a lower bound.
LONGEST_BURST = 120


@contextmanager
def open_project(room):
    """Gives rows that are all due once, in a minute that is at least `room` seconds away."""
    with open_rig(0) as rig, closing(Project(rig, SQLite, CELERY_RESULT_EXPIRES=None)) as project:
        slot = datetime.fromtimestamp((time.time() + room) // 60 * 60 + 60, UTC)
        project.create_many(
            ROWS, crontab={"minute": slot.minute, "hour": slot.hour, "timezone": "UTC"}
        )
        yield rig, project, slot.timestamp()


def start(rig, project, is_ours):
    """The seconds until the beat has sent the table's last row, which is overdue."""
    project.create(
        "overdue", interval={"every": 1, "period": "days"}, last_run_at=in_seconds(-90_000)
    )
    started = time.time()
    project.beat(scheduler=OURS if is_ours else THEIRS, wait=False)
    assert rig.redis.client.brpop("celery", 15), rig.logs()
    return time.time() - started


def burst(is_ours):
    with open_project(room=20) as (rig, project, slot):
        start(rig, project, is_ours)
        assert time.time() < slot, "the slot passed before the beat was ready"

        def is_over():
            return rig.redis.client.llen("celery") == ROWS or time.time() > slot + LONGEST_BURST

        wait_for(is_over, patience=PATIENCE)
        return time.time() - slot, rig.redis.client.llen("celery")


def rows(report, repeats):
    start_ups = {True: [], False: []}
    for _ in range(repeats):
        for is_ours, times in start_ups.items():
            with open_project(room=600) as (rig, project, _):
                times.append(start(rig, project, is_ours))
    report.within("start-up s, ours and DatabaseScheduler's", *start_ups.values(), 1)
    ours, (theirs, count) = [burst(True) for _ in range(repeats)], burst(False)
    assert all(sent == ROWS for _, sent in ours)
    report.line(f"DatabaseScheduler had sent {count} of {ROWS} after {theirs:.0f} s")
    report.sooner(
        "last message", [seconds for seconds, _ in ours], [theirs], 10, "DatabaseScheduler"
    )


def sync(report, repeats):
    entries = {
        f"tenant-{n}": {
            "task": "work",
            "kwargs": {"n": n},
            "schedule": "H 3 * * *",
            "tags": [f"t{n % 1000}"],
        }
        for n in range(ENTRIES)
    }
    with open_rig(0) as rig:
        client, control = rig.redis.client, rig.control
        client.config_set("slowlog-log-slower-than", 500)
        client.config_set("slowlog-max-len", 10_000)
        for what in ("new", "unchanged"):
            client.slowlog_reset()
            writes, started = _count_writes(client), time.time()
            control.sync("tenants", entries)
            slowest = max((entry["duration"] for entry in client.slowlog_get(-1)), default=0) / 1000
            report.line(
                f"{ENTRIES} {what} entries: {time.time() - started:.1f} s, "
                f"{_count_writes(client) - writes} writes"
            )
            report.within("its slowest call in ms, and the limit", [slowest], [20], 1)
        for filters in ({}, {"limit": 50}, {"match": "-777"}, {"tag": "t7"}, {"state": "paused"}):
            started = time.time()
            found = control.list(**filters)
            report.line(f"list {filters}: {len(found)} jobs in {time.time() - started:.2f} s")


def _count_writes(client):
    return client.info("persistence")["rdb_changes_since_last_save"]
