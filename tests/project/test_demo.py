import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from celery_crond.runs.outcomes import Outcome
from tests.support.installs import copy_project
from tests.support.servers import TOOLS
from tests.support.waiting import wait_for
from tests.web.serving import sign_in


def with_redis_on_path(fleet):
    return f"{fleet.env['PATH']}{os.pathsep}{TOOLS / 'bin'}"


def start_demo(fleet, module="demo"):
    command = (sys.executable, "-m", "tests.project.interruptible_demo", module)
    return fleet.start(*command, PATH=with_redis_on_path(fleet))


@pytest.mark.heavy
def test_make_demo_works_in_a_fresh_clone_and_leaves_nothing_running(fleet, tmp_path):
    del fleet.env["PYTHONPATH"]
    command = ("make", "-C", copy_project(tmp_path), f"PYTHON={sys.executable}", "demo")
    demo = fleet.start(*command, PATH=with_redis_on_path(fleet))
    assert demo.wait(220) == 0
    assert "0 missing, 0 doubled" in demo.log.read_text()
    wait_for(lambda: not fleet.family())


def test_an_interrupted_demo_leaves_nothing_running(fleet):
    demo = start_demo(fleet)
    wait_for(lambda: "ran for" in demo.log.read_text())
    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 1
    assert "Stopped." in demo.log.read_text()
    wait_for(lambda: not fleet.family())


@pytest.mark.heavy
def test_the_web_demo_has_real_runs_of_each_outcome_and_cleans_up(fleet):
    demo = start_demo(fleet, "web_demo")
    found = wait_for(lambda: re.search(r"Open (\S+)\n", demo.log.read_text()), patience=180)
    load = sign_in(found[1])
    links = re.findall(r'href="\./(job\?[^"]+)"', load())
    shown = set(re.findall(r'class="(?:badge )?(\w+)"', "".join(map(load, links))))
    assert set(Outcome) - shown <= {"sent"}
    assert "1 job needs attention." in load()
    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 0
    wait_for(lambda: not fleet.family())
    assert list((fleet.folder / "tmp").iterdir()) == []


def test_when_a_process_dies_the_demo_says_which_and_why(fleet):
    shutil.copy(Path(__file__).with_name("broken_library.py"), fleet.folder / "billiard.py")
    demo = start_demo(fleet)
    assert demo.wait(30) == 1
    assert "The worker ended with exit code 1" in demo.log.read_text()
    assert "ImportError: no module for you" in demo.log.read_text()
    wait_for(lambda: not fleet.family())
