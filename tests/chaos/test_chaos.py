import pytest

from tests.chaos.faults import KINDS
from tests.chaos.run import run_faults


@pytest.mark.alone
def test_a_short_run_with_each_kind_of_fault_breaks_no_promise(tmp_path):
    result = run_faults(tmp_path, seed=0, count=len(KINDS), plain_copies=1, pace=0.5)
    assert not result.violations
    assert result.outcomes["succeeded"] > 200


@pytest.mark.parametrize("mode", [pytest.param("stock", marks=pytest.mark.heavy), "no-gate"])
def test_the_checker_catches_what_doubles_runs(tmp_path, mode):
    result = run_faults(tmp_path, seed=0, count=3, mode=mode, plain_copies=1, pace=0.3)
    assert result.violations["started twice"]
