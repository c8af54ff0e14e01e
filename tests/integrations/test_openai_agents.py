"""What is particular to the OpenAI Agents SDK."""

import asyncio
import json

import pytest
from agents import (
    Agent,
    RunContextWrapper,
    Runner,
    RunState,
    SQLiteSession,
    function_tool,
    tool_namespace,
)
from agents.mcp import MCPServerStdio, MCPUtil
from agents.testing import ScriptedModel, assistant_message, function_call
from mcp_types import Tool as McpTool
from pydantic import BaseModel

from onceward import Ledger, OncewardError
from onceward.integrations import Action
from onceward.integrations.openai_agents import LedgerTools
from tests.integrations.drivers import OpenAIAgents
from tests.integrations.shop import A7, approved, states

DONE = [assistant_message("Done.")]


def refunding(order, call_id="call_1", **more):
    return [function_call("refund", {"order": order}, call_id=call_id, **more)]


async def approving(agent, stored, **how):
    state = await RunState.from_string(agent, stored)
    for item in state.get_interruptions():
        state.approve(item, **how)
    return state


def test_a_sync_run_with_a_sync_ledger_and_the_runs_context():
    seen = []

    @function_tool
    def refund(ctx: RunContextWrapper[dict], order: str) -> str:
        seen.append((ctx.context, order))
        return "Done."

    with Ledger.open_sync("sqlite://") as ledger, asyncio.Runner() as runner:
        actions = LedgerTools(ledger, [refund], user_id=lambda ctx: ctx.context["user"])
        model = ScriptedModel([refunding("A7"), DONE, DONE])
        agent = Agent("shop", model=model, tools=actions.tools)
        runner.get_loop()  # `run_sync` would otherwise open a loop and leave it open
        stored = Runner.run_sync(agent, "Refund it.", context={"user": "u7"}).to_state().to_string()
        for _ in range(2):
            Runner.run_sync(agent, runner.run(approving(agent, stored)))
        assert [(each.user_id, each.state) for each in ledger.list()] == [("u7", "succeeded")]
    assert seen == [({"user": "u7"}, "A7")]
    assert "onceward" not in str([call.input for call in model.calls])


async def test_a_streamed_run_with_a_session_and_a_state_in_memory(ledger, shop):
    actions = LedgerTools(ledger, [function_tool(shop.refund)], user_id="u1")
    model = ScriptedModel([refunding("A7"), DONE] * 2)
    agent, session = Agent("shop", model=model, tools=actions.tools), SQLiteSession("chat")

    async def stream(given):
        result = Runner.run_streamed(agent, given, session=session)
        async for _ in result.stream_events():
            pass
        return result

    for _ in range(2):
        state = (await stream("Refund it.")).to_state()
        (item,) = state.get_interruptions()
        assert (await actions.proposal(state, item)).state == "proposed"
        state.approve(item)
        assert [each.state for each in await actions.effects(await stream(state))] == ["succeeded"]
    session.close()
    assert shop.sent == ["A7", "A7"]


async def test_a_standing_approval_covers_later_calls(ledger, shop):
    actions = LedgerTools(ledger, [function_tool(shop.refund)], user_id="u1")
    model = ScriptedModel([refunding("A7"), refunding("B2", "call_2"), DONE])
    agent = Agent("shop", model=model, tools=actions.tools)
    stored = (await Runner.run(agent, "Refund both.")).to_state().to_string()
    result = await Runner.run(agent, await approving(agent, stored, always_approve=True))
    assert [each.state for each in await actions.effects(result)] == ["succeeded"] * 2
    assert shop.sent == ["A7", "B2"]


async def test_a_run_that_paused_without_the_ledger_is_refused(ledger, shop):
    asked = await OpenAIAgents(None, [shop.refund]).ask(A7)
    with pytest.raises(Exception, match="cannot tell whether it has run before") as caught:
        await OpenAIAgents(ledger, [shop.refund]).resume(asked.stored, True)
    assert isinstance(caught.value.__cause__, OncewardError)
    assert shop.sent == []


@pytest.mark.parametrize(("is_approved", "state"), [(True, "succeeded"), (False, "declined")])
async def test_an_agent_that_runs_as_a_tool(ledger, shop, is_approved, state):
    outcomes = []
    actions = LedgerTools(
        ledger, [function_tool(shop.refund)], user_id="u1", on_outcome=outcomes.append
    )
    clerk = Agent("clerk", model=ScriptedModel([refunding("A7"), DONE, DONE]), tools=actions.tools)
    asking = [function_call("clerk", {"input": "Refund it."}, call_id="call_1")]
    tools = [clerk.as_tool("clerk", "Refunds.")]
    agent = Agent("front", model=ScriptedModel([asking, DONE, DONE]), tools=tools)
    asked = await Runner.run(agent, "Refund it.")
    proposal = await actions.proposal(asked, asked.interruptions[0])
    stored = asked.to_state().to_string()
    for _ in range(2):
        paused = await RunState.from_string(agent, stored)
        (item,) = paused.get_interruptions()
        assert (await actions.proposal(paused, item)).id == proposal.id
        (paused.approve if is_approved else paused.reject)(item)
        await Runner.run(agent, paused)
    assert [(each.id, each.state) for each in outcomes] == [(proposal.id, state)] * 2
    assert len(shop.sent) == is_approved


async def test_a_tool_in_a_namespace(ledger, shop):
    tools = tool_namespace(name="shop", description="The shop.", tools=[function_tool(shop.refund)])
    actions = LedgerTools(ledger, tools, user_id="u1")
    model = ScriptedModel([refunding("A7", namespace="shop"), DONE])
    agent = Agent("shop", model=model, tools=actions.tools)
    stored = (await Runner.run(agent, "Refund it.")).to_state().to_string()
    await Runner.run(agent, await approving(agent, stored))
    assert shop.sent == ["A7"]


async def test_the_tools_own_error_text_is_not_a_success(ledger, shop):
    shop.error = ConnectionError()
    tool = function_tool(shop.refund, failure_error_function=lambda ctx, error: "Try again.")
    done = await approved(OpenAIAgents(ledger, [tool]), A7)
    assert states(done) == ["unknown"]
    assert "Try again" not in done.told[0]


async def test_the_tools_own_timeout_is_unknown_despite_an_output_type(ledger):
    class Receipt(BaseModel):
        number: int

    @function_tool(timeout=0.05, output_type=Receipt)
    async def refund(order: str) -> Receipt:
        await asyncio.Event().wait()

    done = await approved(OpenAIAgents(ledger, [refund]), A7)
    assert states(done) == ["unknown"]
    assert "unknown outcome" in done.told[0]


async def test_a_disabled_tool_stays_disabled(ledger, shop):
    actions = LedgerTools(ledger, [function_tool(shop.refund, is_enabled=False)], user_id="u1")
    assert await Agent("shop", tools=actions.tools).get_all_tools(RunContextWrapper(None)) == []


async def test_arguments_that_are_not_json_run_nothing(ledger, shop):
    actions = LedgerTools(ledger, [function_tool(shop.refund)], user_id="u1")
    model = ScriptedModel([[function_call("refund", '{"order": ', call_id="call_1")], DONE])
    agent = Agent("shop", model=model, tools=actions.tools)
    asked = await Runner.run(agent, "Refund it.")
    assert await actions.proposal(asked, asked.interruptions[0]) is None
    await Runner.run(agent, await approving(agent, asked.to_state().to_string()))
    assert "not a JSON object" in json.dumps(model.last_call.input)
    assert shop.sent == []


async def test_tools_that_cannot_be_guarded_are_refused(ledger, shop):
    def pay(ctx: RunContextWrapper, amount: int) -> None: ...

    with pytest.raises(ValueError, match="cannot take the framework's context"):
        OpenAIAgents(ledger, [Action(pay, review=True)])
    with pytest.raises(ValueError, match="both needs_approval and confirm=False"):
        OpenAIAgents(
            ledger, [Action(function_tool(shop.refund, needs_approval=True), confirm=False)]
        )
    with pytest.raises(TypeError, match="is an agent"):
        LedgerTools(ledger, [Agent("clerk").as_tool("clerk", "Refunds.")], user_id="u1")
    listed = McpTool(name="refund", input_schema={"type": "object"})
    server = MCPServerStdio({"command": "never-started"})
    with pytest.raises(TypeError, match="is an MCP tool"):
        LedgerTools(ledger, [MCPUtil.to_function_tool(listed, server, False)], user_id="u1")
    with pytest.raises(TypeError, match="@function_tool"):
        LedgerTools(ledger, [shop.refund], user_id="u1")
