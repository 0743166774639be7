import signal
import sys

import pytest

from tests.support.servers import TOOLS
from tests.support.waiting import wait_for


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_demo_counts_right_and_leaves_nothing_running(fleet, is_interrupted):
    path = f"{fleet.env['PATH']}:{TOOLS / 'bin'}"
    # A shell that runs the tests in the background leaves them deaf to Ctrl-C.
    code = "import runpy, signal as s; s.signal(s.SIGINT, s.default_int_handler)\n"
    code += "runpy.run_module('example_project.demo', run_name='__main__')"
    demo = fleet.start(sys.executable, "-c", code, PATH=path)
    if is_interrupted:
        wait_for(lambda: "ran for" in demo.log.read_text())
        demo.send_signal(signal.SIGINT)
    assert demo.wait(180) == is_interrupted
    assert ("Stopped." if is_interrupted else "0 missing, 0 doubled") in demo.log.read_text()
    wait_for(lambda: not fleet.family())
