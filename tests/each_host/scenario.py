"""Three hosts run a task, a command and a function, while one is killed and another joins."""

from collections import Counter
from datetime import datetime

from tests.each_host import apps
from tests.support.hosts import take_host_name
from tests.support.ledger import assert_each_once
from tests.support.waiting import wait_for

EACH_SECOND = {"schedule": 1, "start": "2020-01-01", "catch_up": "all", "each_host": True}
SCHEDULE = {
    "task": {"task": "local", **EACH_SECOND},
    "retried": {"task": "again", **EACH_SECOND},
    "call": {"call": "tests.each_host.apps:note_host", **EACH_SECOND},
    "shell": {"shell": "echo on $HOST", **EACH_SECOND},
}


def lose_one_host_and_gain_another(fleet, has_queue, **conf):
    """`has_queue` tells whether the broker has anything of the queue with that name."""
    conf |= {"crond_host_ttl": 4, "task_create_missing_queues": False}
    fleet.configure(SCHEDULE, apps.add_tasks, in_processes=[take_host_name], **conf)
    control = fleet.control

    def wait_for_runs_on(*hosts):
        now = fleet.redis.now()

        def has_run(job, host):
            runs = control.history(job, host=host, limit=10)
            return any(run["outcome"] == "succeeded" and slot_of(run) > now for run in runs)

        wait_for(lambda: all(has_run(job, host) for job in SCHEDULE for host in hosts), hosts)

    fleet.worker(HOST="a")
    fleet.worker(HOST="a", pool="threads")
    fleet.worker(HOST="b", pool="solo")
    doomed = fleet.worker(HOST="c", pool="threads")
    beat = fleet.beat()
    wait_for_runs_on("a", "b", "c")
    fleet.lose_host(doomed)
    killed_at = fleet.redis.now()
    fleet.wait_for_outcome("shell", "missed", host="c", reason="host_gone")
    joined_at = fleet.redis.now()
    fleet.worker(HOST="d", pool="threads")
    wait_for_runs_on("a", "b", "d")
    fleet.wait_for_event("host_left", host="c")
    assert not has_queue("celery@c")
    wait_for(lambda: all(run["ended_at"] for run in control.history(host="c")), "c's records")
    fleet.drain(beat)

    for job in SCHEDULE:
        runs = {host: control.history(job, host=host, limit=1000) for host in "abcd"}
        for host, own in runs.items():
            assert_each_once([slot_of(run) for run in own])
            assert host == "c" or {run["outcome"] for run in own} == {"succeeded"}
        assert min(map(slot_of, runs["d"])) > joined_at
        assert killed_at < max(map(slot_of, runs["c"])) < killed_at + 5
        if job == "shell":
            assert {run["output"] for run in runs["d"]} == {"on d\n"}
        else:
            notes = fleet.ledger.read("start", job=job)
            starts = Counter((note["host"], note["slot"]) for note in notes if note["host"] != "c")
            assert starts == Counter((h, slot_of(run)) for h in "abd" for run in runs[h])


def slot_of(run):
    return datetime.fromisoformat(run["slot"]).timestamp()
