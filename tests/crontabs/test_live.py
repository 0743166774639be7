"""Crontabs that are edited under real beats, workers and `serve`."""

import json
import socket
import sys
import time
from datetime import datetime
from itertools import groupby
from pathlib import Path

import psutil
import pytest

from tests.crontabs.files import replace_by_rename, save, swap_config_map
from tests.support.ledger import assert_each_once
from tests.support.waiting import wait_for

COMMAND = Path(sys.executable).with_name("celery-crond")
EACH_SECOND = "# crond: schedule='every 1s' start=2020-01-01 catch_up=all"


def read_lines(path):
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


class ServeHost:
    def __init__(self, fleet, name, text):
        self._fleet, self.path = fleet, save(fleet.folder / name, text)
        self.process = fleet.start(*self._command("serve"))

    def _command(self, *words):
        return COMMAND, "--redis", self._fleet.redis.url, "--crontab", self.path, *words

    def run(self, *words):
        return self._fleet.run(*self._command(*words))

    def edit(self, text, logged="has reloaded"):
        """Waits until its beat and its worker have both said that."""
        before = self.process.log.read_text().count(logged)
        replace_by_rename(self.path, text)
        wait_for(lambda: self.process.log.read_text().count(logged) >= before + 2, logged)


def test_two_hosts_get_edits_at_different_moments_and_each_slot_runs_one_version(fleet):
    def crontab(version):
        return (
            f"HOME={fleet.folder}\n{EACH_SECOND}\n"
            f"* * * * * echo $CROND_SCHEDULED_AT {version} $PPID >> slots\n"
            "# crond: schedule='every 1s' start=2020-01-01\n"
            f"0 0 * * * echo in {version} >> long; until [ -e go ]; do sleep 0.05; done; "
            f"echo out {version} >> long\n"
        )

    def wait_for_runs_of(version):
        count = len(read_lines(slots))
        wait_for(lambda: [run[1] for run in read_lines(slots)[count:]].count(version) >= 2, version)

    slots, long = fleet.folder / "slots", fleet.folder / "long"
    a, b = (ServeHost(fleet, name, crontab("gzip")) for name in "ab")
    wait_for(
        lambda: read_lines(long) and all("Scheduling" in h.process.log.read_text() for h in (a, b))
    )

    b.edit(crontab("zstd"))
    wait_for_runs_of("gzip")
    listed, checked = b.run("list"), a.run("check")
    assert (
        "standby" in listed.stdout
        and "not in force: $ echo $CROND_SCHEDULED_AT zstd" in listed.stdout
    )
    for said in (listed.stderr, checked.stdout):
        assert f"is in force, on '{socket.gethostname()} pid {a.process.pid}';" in " ".join(
            said.split()
        )
    a.edit(crontab("zstd") + "0 42 * * * broken\n", logged="keeps the last good version")
    b.edit("", logged="it is empty")
    wait_for_runs_of("gzip")
    health = json.loads(a.run("health", "--jobs", "--skips", "1000", "--json").stdout)
    assert [problem["code"] for problem in health["problems"]] == ["crontab_refused"] * 2

    a.edit(crontab("zstd"))
    wait_for_runs_of("zstd")
    a.edit(crontab("lz4")[:-20], logged="in the middle of a line")
    a.edit(crontab("lz4"))
    wait_for_runs_of("zstd")
    b.edit(crontab("lz4"))
    wait_for_runs_of("lz4")

    assert read_lines(long) == [["in", "gzip"]]
    fleet.touch("go")
    wait_for(lambda: len(read_lines(long)) >= 4)
    assert read_lines(long)[1:4] == [["out", "gzip"], ["in", "lz4"], ["out", "lz4"]]
    runs = sorted(read_lines(slots))
    assert_each_once([datetime.fromisoformat(slot).timestamp() for slot, _, _ in runs])
    assert [version for version, _ in groupby(run[1] for run in runs)] == ["gzip", "zstd", "lz4"]


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_a_new_setting_reaches_each_process_of_a_worker_within_five_seconds(fleet, pool):
    def crontab(path):
        command = f"echo $PATH $PPID >> {fleet.folder}/paths; sleep 0.3"
        return (
            f"PATH={path}:/bin:/usr/bin\n# crond: schedule='every 0.2s' lock=no\n@daily {command}\n"
        )

    def runs_with(path):
        return [run for run in read_lines(fleet.folder / "paths") if run[0].startswith(path)]

    swap_config_map(folder := fleet.folder / "map", 1, jobs=crontab("/old"))
    fleet.configure(crond_crontabs=[str(folder)])
    worker = fleet.worker(pool=pool, size=2)
    fleet.beat()
    wait_for(lambda: runs_with("/old"))
    swap_config_map(folder, 2, jobs=crontab("/new"))
    swapped_at = time.time()
    reloads = [fleet.wait_for_event("crontab_reloaded", role=role) for role in ("beat", "worker")]
    assert max(event["at"] for event in reloads) - swapped_at < 5
    wait_for(lambda: len({pid for _, pid in runs_with("/new")}) == (2 if pool == "prefork" else 1))

    swap_config_map(folder, 3, jobs="broken\n")
    fleet.wait_for_event("crontab_refused", role="worker")
    if pool == "prefork":
        known = {pid for _, pid in runs_with("/new")}
        psutil.Process(int(min(known))).kill()
        wait_for(lambda: {pid for _, pid in runs_with("/new")} - known, "a new process to run it")
    assert worker.poll() is None


def test_a_worker_that_alone_has_a_line_in_another_version_runs_that(fleet):
    def crontab(version):
        return f"{EACH_SECOND}\n* * * * * echo {version}\n"

    fleet.configure(crond_crontabs=[str(save(fleet.folder / "beat", crontab("new")))])
    own = save(fleet.folder / "worker", crontab("old"))
    fleet.configure(module="behind", crond_crontabs=[str(own)])
    fleet.worker(module="behind")
    beat = fleet.beat()
    name = fleet.wait_for_event("other_version")["job"]
    assert fleet.wait_for_outcome(name, "succeeded")["output"] == "old\n"
    replace_by_rename(own, crontab("new"))
    fleet.wait_for_outcome(name, "succeeded", output="new\n")
    fleet.drain(beat)
    assert set(fleet.control.show(name)["counts"]) == {"succeeded"}


def test_a_worker_does_not_take_a_line_like_one_that_it_lacks_for_that_one(fleet):
    kept, added = "* * * * * echo kept\n", "* * * * * echo added\n"
    fleet.configure(crond_crontabs=[str(save(fleet.folder / "beat", kept + added))])
    own = save(fleet.folder / "worker", kept)
    fleet.configure(module="behind", crond_crontabs=[str(own)])
    fleet.worker(module="behind")
    fleet.beat()
    (name,) = [job["name"] for job in fleet.control.list() if job["command"] == "echo added"]
    fleet.control.trigger(name)
    fleet.wait_for_event("job_unknown", job=name)
    replace_by_rename(own, kept + added)
    assert fleet.wait_for_outcome(name, "succeeded", cause="trigger")["output"] == "added\n"


def test_list_shows_a_lines_command_with_its_secrets_masked(fleet):
    line = "@daily nice -n 19 python3 manage.py send_digest --token=hunter2\n"
    line += "@daily sshpass -p hunter2 ssh backup\n"
    fleet.configure(crond_crontabs=[str(save(fleet.folder, line))])
    listed = fleet.crond("list").stdout
    assert "nice -n 19 python3 manage.py send_digest --token=***" in listed
    assert "hunter2" not in listed + json.dumps(fleet.crond_json("list"))
