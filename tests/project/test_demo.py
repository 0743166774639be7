import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.support.installs import copy_project
from tests.support.servers import TOOLS
from tests.support.waiting import wait_for


def with_redis_on_path(fleet):
    return f"{fleet.env['PATH']}{os.pathsep}{TOOLS / 'bin'}"


def start_demo(fleet):
    command = (sys.executable, "-m", "tests.project.interruptible_demo")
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


def test_when_a_process_dies_the_demo_says_which_and_why(fleet):
    shutil.copy(Path(__file__).with_name("broken_library.py"), fleet.folder / "billiard.py")
    demo = start_demo(fleet)
    assert demo.wait(30) == 1
    assert "The worker ended with exit code 1" in demo.log.read_text()
    assert "ImportError: no module for you" in demo.log.read_text()
    wait_for(lambda: not fleet.family())
