import pytest

from benchmarks import action


@pytest.mark.slow
@pytest.mark.parametrize("side", ["Onceward", "Onceward's SQL alone"])
def test_one_guarded_action_can_be_measured(side):
    """The benchmark checks its own results, and its process fails if one is wrong."""
    assert action.measure(side, "sync") > 0
