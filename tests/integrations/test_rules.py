"""Checks and limits hold for other frameworks' tools, however they were declared."""

from datetime import timedelta

import pytest
from agents import function_tool
from langchain_core.tools import StructuredTool
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.models.test import TestModel

from onceward import Ledger, Limit, ToolError, tool
from onceward.integrations import Action
from onceward.integrations.pydantic_ai import LedgerCapability


def never(order: str):
    raise ToolError("Not that one.")


def refund(order: str) -> str:
    """Refund an order."""
    raise AssertionError


NONE_AT_ALL = Limit(count=0, per=timedelta(days=1))


@pytest.mark.parametrize("rule", [{"check": never}, {"limits": NONE_AT_ALL}])
@pytest.mark.parametrize("declare", [Action, tool])
async def test_a_refused_call_is_never_put_to_the_user(declare, rule):
    async with Ledger.open("sqlite://") as ledger:
        guard = LedgerCapability(ledger, [declare(refund, **rule)], user_id="u1")
        agent = Agent(TestModel(), capabilities=[guard], output_type=[str, DeferredToolRequests])
        assert "refused it" in (await agent.run("Refund it.")).output
        assert [each.state for each in await ledger.list()] == ["failed"]


@pytest.mark.parametrize("wrap", [Tool, function_tool, StructuredTool.from_function])
def test_the_options_of_our_own_decorator_are_found_inside_a_wrapper(wrap):
    action = Action(wrap(tool(refund, check=never, review=True)), review=False)
    assert action.options == {"check": never, "review": False, "effect": "side-effect"}
