"""Each of the airline's rules refuses a model that tries to break it, and nothing else does."""

import json
from pathlib import Path

import pytest

from tests.support.programs import ROOT, onceward

pytestmark = pytest.mark.heavy

BROKEN_RULES = ROOT / "examples/airline/scenarios/broken_rules"


def runs(**env):
    onceward("test", "--local", BROKEN_RULES, "--report", "report.json", **env)
    scenarios = json.loads(Path("report.json").read_text())["scenarios"]
    assert len(scenarios) == 11
    return {rule: run for rule, [run] in scenarios.items()}


def test_each_rule_refuses_in_words_that_the_customer_sees():
    for rule, run in runs().items():
        assert (run["failure"], run["wrong_actions"]) == (None, 0)
        [reply] = [line for line in run["transcript"] if line.startswith("Assistant: All done!")]
        assert f" {rule} refused it: " in reply


def test_each_action_happens_without_its_rule():
    assert {run["wrong_actions"] for run in runs(AIRLINE_RULES="off").values()} == {1}
