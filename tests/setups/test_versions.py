"""The suite again, on the oldest and on the newest versions that the package claims."""

import os
import subprocess

import pytest

from tests.support.fetch import from_conda
from tests.support.installs import LOWEST
from tests.support.servers import ROOT, TOOLS

pytestmark = pytest.mark.slow

SUITES = "adapters store runs schedule beat gate life locks shell operating sources setups".split()
SUITES += ["alerts", "web/test_requests.py", "web/test_django.py"]
ENDS = {
    "oldest": (["python=3.11", "redis-server=6.2"], LOWEST),
    "newest": (["python=3.15", "redis-server=8"], []),
}


@pytest.mark.parametrize("end", ENDS)
def test_the_suite_passes(end):
    programs, pins = from_conda(end, *ENDS[end][0]), ENDS[end][1]
    python = TOOLS / f"{end}-venv" / "bin" / "python"
    subprocess.run([programs / "python", "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-e", f"{ROOT}[test]", *pins], check=True)
    env = {**os.environ, "TEST_REDIS_SERVER": str(programs / "redis-server")}
    command = [python, "-m", "pytest", "-q", "-n", "4", "--dist", "worksteal", "--tb=short"]
    done = subprocess.run([*command, *SUITES], cwd=ROOT / "tests", env=env)
    assert done.returncode == 0
