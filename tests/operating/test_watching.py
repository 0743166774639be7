"""What an operator reads: whole names, times with a zone, and the job behind a lock or a task."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from celery_crond import Scheduler
from tests.support.locked_task import add_locked_task

TOKYO = {"task": "work", "schedule": "0 0 1 1 *", "timezone": "Asia/Tokyo"}


def on_terminal(fleet, columns, *words):
    ours, theirs = pty.openpty()
    env = fleet.env | {"COLUMNS": str(columns), "TERM": "xterm", "NO_COLOR": "1"}
    command, output = fleet.celery("crond", *words), b""
    with subprocess.Popen(command, env=env, cwd=fleet.folder, stdout=theirs):
        os.close(theirs)
        with suppress(OSError):  # That is how Linux ends a terminal's output.
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    return re.sub(r"\x1b\[[\d;]*m", "", output.decode())


def test_a_wide_terminal_keeps_a_long_name_whole(fleet):
    name = "billing.monthly-invoices.for-the-customers-in-the-european-union"
    fleet.configure({name: TOKYO | {"description": "Bills them " * 20}, "short": TOKYO})
    fleet.control.trigger(name)
    for command in ("list", "history"):
        lines = on_terminal(fleet, 160, command).splitlines()
        assert any(name in line for line in lines) and max(map(len, lines)) <= 160
    assert max(map(len, on_terminal(fleet, 80, "list").splitlines())) <= 80


def test_a_jobs_name_finds_its_lock_and_each_time_shows_its_zone(fleet):
    entry = TOKYO | {"task": "locked", "args": ["nap", 300]}
    fleet.configure({"hang": entry}, add_locked_task)
    worker = fleet.worker("-l", "info", pool="solo")
    fleet.control.trigger("hang")
    fleet.wait_for_note("start")

    commands = (["locks"], ["history", "hang"], ["history"], ["show", "hang"], ["hosts"])
    for words in commands:
        times = re.findall(r"-\d\d \d\d:\d\d:\d\d ?([\w:+]*)", fleet.crond(*words).stdout)
        assert times and set(times) <= {"UTC", "+09:00"}, words
    assert re.search(r"Started hang for \S+\+00:00", worker.log.read_text())

    (lock,) = fleet.control.locks()
    assert lock["name"] != "hang" and "held by" in fleet.crond("show", "hang").stdout
    assert "only --force releases it" in fleet.crond("unlock", "hang").stderr
    assert "Released locked" in fleet.crond("unlock", "hang", "--force").stdout
    fleet.wait_for_outcome("hang", "stopped", reason="unlocked")
    assert "no one holds the lock 'hang'" in fleet.crond("unlock", "hang").stderr


def test_an_undeclared_job_has_no_next_slot(fleet):
    Scheduler(fleet.configure({"old": TOKYO})).close()
    fleet.configure({"new": TOKYO})
    found = {job["name"]: (job["state"], job["next"] is None) for job in fleet.control.list()}
    assert found == {"new": ("new", False), "old": ("undeclared", True)}


@pytest.mark.parametrize("keys", [{"shell": "true"}, {"call": "os:getpid"}])
def test_flower_gets_the_jobs_name_also_from_a_burst(fleet, keys):
    entry = keys | {"schedule": "0 0 1 1 *", "last_run_at": "2020-01-01"}
    schedule = dict.fromkeys(["a", "b", "c\n"], entry) | {
        "d": entry | {"options": {"shadow": "own"}}
    }
    fleet.configure(schedule)
    assert fleet.control.tick() == 4
    shadows = sorted(message["headers"]["shadow"] for message in fleet.queued())
    assert shadows == ["a", "b", "c\\n", "own"]
    worker = fleet.worker("-l", "info", pool="solo")
    fleet.wait_for_outcome("a", "succeeded")
    assert "Task a[" in worker.log.read_text()
