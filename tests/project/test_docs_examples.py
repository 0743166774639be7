"""The manual's examples run as they are written, on real processes."""

import json
import os
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest

from tests.project.manual import PAGES, code_blocks, section, shell_lines, short_commands
from tests.support.servers import ROOT
from tests.support.waiting import wait_for

TUTORIAL = "docs/tutorial.md"
BILLING = "docs/how-to/billing.md"
DEPLOYMENTS = [f"docs/how-to/{name}.md" for name in ("systemd", "docker-compose", "kubernetes")]
PAGES_WITH_A_TEST_OF_THEIR_OWN = {"README.md", TUTORIAL, BILLING, *DEPLOYMENTS}
PAGES_WITH_EXAMPLES = [
    page
    for page, text in PAGES.items()
    if page not in PAGES_WITH_A_TEST_OF_THEIR_OWN
    and (code_blocks(text, "python") or short_commands(text))
]
(README_APP,) = code_blocks(PAGES["README.md"], "python")


def localise(fleet, text):
    """Points an example at the test's own Redis and folder."""
    text = re.sub(r"redis://(localhost:6379|127.0.0.1:6390)/0", fleet.redis.url, text)
    return text.replace("/var/", f"{fleet.folder}/")


def write_module(fleet, name, *parts):
    (fleet.folder / f"{name}.py").write_text(localise(fleet, "\n".join(parts)))


def run_pages(fleet, commands_by_page, **env):
    """Runs each page's examples on the module `shop`, then its commands. Returns the outputs."""
    folders = {page: fleet.folder / page.replace("/", "-") for page in commands_by_page}
    for page, folder in folders.items():
        folder.mkdir()
        examples = code_blocks(PAGES[page], "python")
        write_module(fleet, f"{folder.name}/page", "from shop import *", *examples)
        for crontab in code_blocks(PAGES[page], "crontab"):
            (folder / "jobs.crontab").write_text(crontab)
    plan = json.dumps({str(folders[page]): commands_by_page[page] for page in folders})
    plan = plan.replace("redis://localhost:6379/0", fleet.redis.url)
    done = fleet.run(sys.executable, "-m", "tests.project.page_runner", plan, **env)
    assert done.returncode == 0, done.stderr
    return {page: (folder / "output").read_text() for page, folder in folders.items()}


def test_each_pages_examples_run(fleet):
    write_module(fleet, "shop", README_APP)
    # The example of `enqueue_shell` needs these settings and a worker.
    settings = {"crond_signing_key": "key", "result_backend": fleet.redis.url}
    write_module(fleet, "celeryconfig", *(f"{key} = {value!r}" for key, value in settings.items()))
    env = {"CELERY_CONFIG_MODULE": "celeryconfig"}
    fleet.worker(module="shop", pool="solo", wait=False, **env)

    commands = {page: short_commands(PAGES[page]) for page in PAGES_WITH_EXAMPLES}
    for page, output in run_pages(fleet, commands, **env).items():
        printed = [line.rstrip() for line in output.splitlines()]
        for block in code_blocks(PAGES[page], "console"):
            shown = [line for line in block.splitlines() if not line.startswith("$ ")]
            assert [line for line in shown if line not in printed] == [], page


@pytest.mark.untimed
def test_the_readmes_example_passes_the_manuals_unit_tests_with_no_redis(tmp_path):
    (tmp_path / "shop.py").write_text(
        re.sub(r"redis://[^\"]+", f"redis+socket://{tmp_path}/no", README_APP)
    )
    examples = code_blocks(PAGES["docs/how-to/test-your-jobs.md"], "python")
    (tmp_path / "test_shop.py").write_text("\n".join(examples))
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "3 passed" in done.stdout and done.returncode == 0, done.stdout


@pytest.mark.untimed
def test_the_readmes_example_passes_mypy(tmp_path):
    (tmp_path / "shop.py").write_text(README_APP)
    command = [sys.executable, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache" / "readme"]
    done = subprocess.run([*command, "shop.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def commands_in_units_and_manifests(text):
    found = [shlex.split(line) for line in re.findall(r"^ExecStart=\S*/(celery .*)", text, re.M)]
    for words in re.findall(r'^ *(?:command|test): \[(?:"CMD", )?("celery".*)\]', text, re.M):
        found.append(json.loads(f"[{words}]"))
    return found


def test_the_deployment_pages_commands_run_the_readmes_app(fleet):
    """The three pages share their commands, so that one beat and one worker can check them all."""
    commands = set()
    for page in DEPLOYMENTS:
        on_page = commands_in_units_and_manifests(PAGES[page]) + short_commands(PAGES[page])
        assert {"beat", "worker", "crond"} == {words[3] for words in on_page}, page
        commands.update(map(tuple, on_page))
    (beat,) = [words for words in commands if words[3] == "beat"]
    (worker,) = [words for words in commands if words[3] == "worker"]
    # The README starts them in the same way, but for further options.
    for line in shell_lines(PAGES["README.md"]):
        words = tuple(shlex.split(line, comments=True))
        if "--listen" in words:
            continue  # The tests of the web page start that.
        if words[0] == "celery" and words[3] == "crond":
            commands.add(words)
        elif words[0] == "celery":
            assert words in (beat[: len(words)], worker[: len(words)])

    # As in the manifests, the variable overrides the broker in the code, which nothing serves.
    no_broker = f"redis+socket://{fleet.folder}/nothing"
    write_module(fleet, "shop", README_APP.replace("redis://localhost:6379/0", no_broker))
    env = {"CELERY_BROKER_URL": fleet.redis.url}
    services = [fleet.start(sys.executable, "-m", *words, **env) for words in (beat, worker)]
    fleet.configure()
    wait_for(lambda: fleet.control.health(local=True)["ok"], "the beat to poll")
    others = [
        *(commands - {beat, worker}),
        ("celery", "-A", "shop", "crond", "trigger", "invoices"),
    ]
    (output,) = run_pages(fleet, {DEPLOYMENTS[0]: others}, **env).values()
    assert "error:" not in output
    assert fleet.wait_for_outcome("invoices")["outcome"] == "succeeded"

    for service in services:
        service.terminate()
    assert [service.wait(40) for service in services] == [0, 0]
    wait_for(lambda: not fleet.family(), "the keeper to exit with its worker")


def test_the_billing_job_bills_each_day_once_through_a_kill_and_a_second_backfill(fleet):
    write_module(fleet, "shop", README_APP, *code_blocks(PAGES[BILLING], "python"))
    fleet.configure()
    fleet.worker(module="shop", size=1, wait=False)
    with closing(sqlite3.connect(fleet.folder / "shop.db", timeout=40)) as database:
        database.execute("BEGIN EXCLUSIVE")  # The first run blocks on this until it is killed.
        run_pages(fleet, {BILLING: short_commands(PAGES[BILLING]) * 2})
        (lock,) = wait_for(fleet.control.locks, "a run to hold its lock")
        os.kill(lock["holder"]["pid"], signal.SIGKILL)
        database.rollback()
        fleet.control.pause("billing")
        fleet.beat(module="shop", wait=False)  # It sends the retry.

        def outcomes():
            return [run["outcome"] for run in fleet.control.history("billing")]

        wait_for(lambda: outcomes() == ["succeeded"] * 6, "both backfills to succeed")
        billed = database.execute("SELECT day FROM invoices WHERE customer = 'acme'").fetchall()
    assert sorted(billed) == [("2026-02-28",), ("2026-03-01",), ("2026-03-02",)]


class Reader:
    """Types the tutorial's commands into a shell, a step at a time."""

    def __init__(self, fleet):
        self._fleet = fleet
        self._path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._lines = []
        self.started = []

    def go_to_step(self, number):
        assert self._lines == [], "the step before has commands that were not run"
        self._lines = shell_lines(section(PAGES[TUTORIAL], f"{number}. "))

    def type_next(self, expected_part, exit_code=0):
        line = self._lines.pop(0)
        assert expected_part in line
        if line.endswith("&"):
            command = f"exec {line.removesuffix('&')}"
            self.started.append(self._fleet.start("sh", "-c", command, PATH=self._path))
            return None
        done = self._fleet.run("sh", "-c", line, PATH=self._path)
        assert done.returncode == exit_code, (line, done.stdout, done.stderr)
        return done.stdout + done.stderr


def test_the_tutorial_kills_both_beats_and_catches_up(fleet):
    """The test's environment and its Redis stand in for step 1."""
    write_module(fleet, "clock", *code_blocks(PAGES[TUTORIAL], "python"))
    fleet.configure(name="clock")
    control, reader, chimes = fleet.control, Reader(fleet), fleet.folder / "chimes.log"
    chimes.touch()

    def wait_for_a_new_chime():
        now = fleet.redis.now()
        wait_for(lambda: any(slot > now for slot in succeeded_slots()), "a new slot to run")

    def succeeded_slots():
        runs = [run for run in control.history(limit=1000) if run["outcome"] == "succeeded"]
        return sorted(datetime.fromisoformat(run["slot"]).timestamp() for run in runs)

    reader.go_to_step(2)
    assert reader.type_next("check") in section(PAGES[TUTORIAL], "2. ")

    reader.go_to_step(3)
    for program in ("worker", "beat", "beat"):
        reader.type_next(program)
    worker, first_beat, second_beat = reader.started
    wait_for(lambda: len(control.hosts()["beats"]) == 2, "both beats to join")
    wait_for(succeeded_slots, "the first run")
    assert "due" in reader.type_next("tail")
    assert "chime" in reader.type_next("list")

    reader.go_to_step(4)
    reader.type_next("kill -9")
    assert first_beat.wait(40) == -signal.SIGKILL
    wait_for_a_new_chime()
    reader.type_next("tail")
    assert reader.type_next("health") == "ok\n"

    reader.go_to_step(5)
    reader.type_next("kill -9")
    assert second_beat.wait(40) == -signal.SIGKILL
    killed_at = fleet.redis.now()
    wait_for(lambda: not control.health()["ok"], "the outage to show")
    assert "no beat" in reader.type_next("health", exit_code=1)
    assert max(succeeded_slots()) <= killed_at

    reader.go_to_step(6)
    reader.type_next("beat")
    wait_for(lambda: max(succeeded_slots()) > killed_at, "a missed slot to be caught up")
    assert ", late" in reader.type_next("tail")
    assert "succeeded" in reader.type_next("history")
    wait_for_a_new_chime()

    reader.go_to_step(7)
    reader.type_next("kill")
    assert [process.wait(40) for process in (worker, reader.started[-1])] == [0, 0]

    slots = succeeded_slots()
    assert {round(later - earlier, 3) for earlier, later in pairwise(slots)} == {2}
    due_times = re.findall(r"^due (\S+),", chimes.read_text(), re.MULTILINE)
    assert len(due_times) == len(set(due_times)) == len(slots)
