"""The alert rules, as Prometheus's own tool reads them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.fetch import from_debian
from tests.support.fleet import every

CASES = Path(__file__).with_name("rule_cases.yml")


def test_each_rule_has_a_case(fleet):
    fleet.configure()
    alerts = re.findall(r"- alert: (\w+)", fleet.crond("metrics", "--rules").stdout)
    assert alerts and set(alerts) == set(re.findall(r'alertname="(\w+)"', CASES.read_text()))


@pytest.mark.slow
def test_promtool_takes_the_metrics_and_the_rules_fire_when_they_should(fleet):
    promtool = from_debian("prometheus") / "usr" / "bin" / "promtool"
    fleet.configure({"job": every()}, crond_notify=["json://127.0.0.1:1"])
    (fleet.folder / "rules.yml").write_text(fleet.crond("metrics", "--rules").stdout)
    done = fleet.run(promtool, "test", "rules", shutil.copy(CASES, fleet.folder))
    assert done.returncode == 0, done.stdout + done.stderr
    metrics = fleet.crond("metrics").stdout
    subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
