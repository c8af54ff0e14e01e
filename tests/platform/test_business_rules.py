"""Checks and limits of a deployed app. The checks run in the sandbox."""

import pytest

from tests.support.platforms import Project, invoke

pytestmark = pytest.mark.heavy

APP = """
from datetime import timedelta

from onceward import Agent, App, Context, Limit, ToolError, tool


def not_to_oneself(ctx: Context, to: str):
    if to == ctx.user_id:
        raise ToolError("You cannot pay yourself.")


@tool(effect="side-effect", check=not_to_oneself, limits=[Limit(count=1, per=timedelta(days=1))])
def pay(to: str):
    return f"Paid {to}."


app = App(name="Rules", agents=[Agent(name="Clerk", tools=[pay])])
"""


def test_the_platform_refuses_by_checks_and_limits_and_counts_the_refusals(platform):
    project = Project("rules", platform)
    project.write("src/app.py", APP)
    deployed = project.deploy()
    api = platform.environment(deployed["appId"], key=deployed["appKey"])
    own, paid, over = (invoke(api, "pay", to=to) for to in ("s", "Gym", "Club"))
    assert own["error"]["message"] == "The rule not_to_oneself refused it: You cannot pay yourself."
    assert (paid["data"], over["error"]["code"]) == ("Paid Gym.", "RATE_ACTION_LIMIT")
    metrics = api.get("/metrics").text
    for rule in "not_to_oneself", "count":
        assert f'onceward_refused_actions_total{{rule="{rule}",tool="pay"}} 1.0' in metrics
