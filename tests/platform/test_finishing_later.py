"""Pending actions, schedules and sagas, with their code in the sandbox."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.platforms import Project, invoke
from tests.support.programs import ROOT
from tests.support.serving import eventually

pytestmark = pytest.mark.heavy

SCENARIO = """
steps:
  - invoke: take_back
    arguments: {order: A7}
  - confirm: true
    expect: {effects: {take_back: pending, refund: pending}}
  - complete: {tool: refund, outcome: succeeded, data: {fee: 1}}
    expect: {effects: {take_back: succeeded, restock: succeeded}}
  - wait: {days: 1}
"""


def test_the_platform_finishes_each_kind(platform):
    project = Project("later", platform)
    project.write("src/app.py", (ROOT / "tests/support/later_app.py").read_text())
    project.write("scenarios/later.yaml", SCENARIO)
    deployed = project.deploy()
    api = platform.environment(deployed["appId"], key=deployed["appKey"])

    def results():
        page = api.ok("GET", "/v1/effects?state=succeeded")
        return {each["tool"]: each["data"] for each in page["items"]}

    soon = (datetime.now(UTC) + timedelta(seconds=3)).isoformat()
    started = invoke(api, "remind", at=soon), invoke(api, "payout", to="Gym")
    assert started[1]["effects"][0]["state"] == "pending"
    report = project.ok("test scenarios/later.yaml --allow-effects")
    assert "Step 4 (wait: 1 day, 0:00:00) is too long to sit out" in report
    eventually(lambda: {"remind", "payout"} <= results().keys())
    assert results() == {
        "remind": "reminded s",
        "payout": {"found": "po_Gym", "for": "s"},
        "refund": {"fee": 1},
        "restock": {"fee": 1},
        "take_back": {"refund": {"fee": 1}, "restock": {"fee": 1}},
    }
