import pytest

from tests.chaos.faults import KINDS
from tests.chaos.run import run_faults


@pytest.mark.parametrize(
    "broker",
    [
        pytest.param("redis", marks=pytest.mark.alone),
        pytest.param("rabbitmq", marks=pytest.mark.slow),
    ],
)
def test_a_short_run_with_each_kind_of_fault_breaks_no_promise(tmp_path, broker):
    result = run_faults(tmp_path, seed=0, count=len(KINDS), broker=broker, plain_copies=1, pace=0.4)
    assert not result.violations
    assert result.outcomes["succeeded"] > 200


@pytest.mark.parametrize("mode", [pytest.param("stock", marks=pytest.mark.heavy), "no-gate"])
def test_the_checker_catches_what_doubles_runs(tmp_path, mode):
    result = run_faults(tmp_path, seed=0, count=3, mode=mode, plain_copies=1, pace=0.3)
    assert result.violations["started twice"]
