"""A quick run of `make simulate`."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.simulation.mutations import MUTATIONS, first_violation_without, remove
from tests.simulation.world import simulate
from tests.support.programs import ROOT


@pytest.mark.heavy
def test_a_few_seeded_worlds_have_no_violation():
    reports = [simulate(seed) for seed in range(6)]
    assert {each.seed: each.violations for each in reports if each.violations} == {}
    assert sum(each.faults.total() for each in reports) > 1000
    assert {state for each in reports for state in each.endings} >= {
        *("succeeded", "failed", "unknown", "partial", "cancelled", "expired")
    }


@pytest.mark.heavy
def test_a_seed_replays_exactly_in_another_process():
    command = [sys.executable, "-m", "tests.simulation", "--replay", "1"]
    env = os.environ | {"PYTHONHASHSEED": "7"}
    replayed = subprocess.check_output(command, cwd=ROOT, env=env, text=True)
    assert replayed.splitlines() == simulate(1).log


def test_each_mutation_still_finds_its_rule(tmp_path):
    for number, rule in enumerate(MUTATIONS):
        source, package = ROOT / "src/onceward/ledger", tmp_path / str(number)
        copy = shutil.copytree(source, package / "ledger")
        remove(rule, package)
        assert any(p.read_text() != (source / p.name).read_text() for p in copy.glob("*.py"))


@pytest.mark.slow
def test_a_removed_rule_is_noticed():
    assert "was sent" in first_violation_without("only an idempotent tool is sent again")
