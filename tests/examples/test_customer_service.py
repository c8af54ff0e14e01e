import pytest

from tests.support.programs import ROOT, onceward

pytestmark = pytest.mark.heavy

EXAMPLE = ROOT / "examples/customer_service"


def test_three_workers_share_a_memory_that_outlives_the_conversation():
    typed = ["hello", "I have moved", "BA1 1AA", "upgrade my plan", "gigabit"]
    first = onceward("chat", EXAMPLE, typed="\n".join(typed))
    assert "- Outages and slow connections" in first.stdout, first.stderr
    assert "Do you approve this change of plan?" in first.stdout

    typed = ["y", "/new", "my internet is down", "show my bill"]
    second = onceward("chat", EXAMPLE, typed="\n".join(typed)).stdout
    assert "[change_plan INFO: Plan changed to gigabit]" in second
    assert "A cable is being repaired" in second
    assert "dollars: 60" in second

    other = onceward("chat", EXAMPLE, "--user", "other", "--session", "o", typed="show my bill")
    assert "dollars: 25" in other.stdout


def test_it_passes_the_check():
    assert "is valid. Tools: 5, of which 1 ask" in onceward("check", EXAMPLE).stdout
