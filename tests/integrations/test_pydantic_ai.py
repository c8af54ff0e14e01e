"""What is particular to Pydantic AI."""

import asyncio
import json
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    FunctionToolset,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    Tool,
    ToolApproved,
    ToolCallPart,
    ToolReturn,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, ProcessHistory
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel

from onceward import ErrorCode, Ledger, OncewardError, Review
from onceward.integrations import Action
from onceward.integrations.pydantic_ai import LedgerCapability
from tests.integrations.drivers import PydanticAI
from tests.integrations.shop import A7, B2, approved, states

OUTPUT = [str, DeferredToolRequests]


def with_capability(driver, capability):
    driver.agent = Agent(
        driver.model, output_type=OUTPUT, capabilities=[driver.actions, capability]
    )
    return driver


def deciding(is_approved):
    def handler(ctx, requests):
        decisions = {call.tool_call_id: is_approved for call in requests.approvals}
        return requests.build_results(approvals=decisions)

    return HandleDeferredToolCalls(handler)


def test_a_sync_run_with_a_sync_ledger_and_the_runs_context():
    seen = []

    @Tool
    def refund(ctx: RunContext[str], order: str) -> str:
        seen.append((ctx.deps, ctx.tool_call_approved))
        return "Done."

    with Ledger.open_sync("sqlite://") as ledger, asyncio.Runner() as runner:
        runner.get_loop()  # `run_sync` would otherwise open a loop and leave it open
        actions = LedgerCapability(ledger, [refund], user_id=lambda ctx: ctx.deps)
        agent = Agent(TestModel(), deps_type=str, output_type=OUTPUT, capabilities=[actions])
        asked = agent.run_sync("Refund it.", deps="u7")
        results = asked.output.build_results(approve_all=True)
        for _ in range(2):
            history = asked.all_messages()
            agent.run_sync(message_history=history, deferred_tool_results=results, deps="u7")
        assert [(each.user_id, each.state) for each in ledger.list()] == [("u7", "succeeded")]
    assert seen == [("u7", True)]


async def test_a_streamed_run(ledger, shop):
    actions = LedgerCapability(ledger, [Tool(shop.refund, requires_approval=True)], user_id="u1")
    agent = Agent(TestModel(), output_type=OUTPUT, capabilities=[actions])
    async with agent.run_stream("Refund it.") as stream:
        requests = await stream.get_output()
    (shown,) = requests.metadata.values()
    assert shown["onceward"]["shown_arguments"] == {"order": "a"}
    for _ in range(2):
        history = ModelMessagesTypeAdapter.validate_json(stream.all_messages_json())
        results = requests.build_results(approve_all=True)
        async with agent.run_stream(message_history=history, deferred_tool_results=results) as done:
            await done.get_output()
    assert shop.sent == ["a"]


async def test_an_edited_approval_runs_nothing_and_closes_the_proposal(ledger, shop):
    agent = PydanticAI(ledger, [shop.refund])
    asked = await agent.ask(A7)
    done = await agent.resume(asked.stored, ToolApproved(override_args={"order": "B2"}))
    assert 'changed its arguments to {"order": "B2"}' in done.told[0]
    assert states(await agent.resume(asked.stored, True)) == ["declined"]
    assert shop.sent == []
    asked = await agent.ask(B2, after=done)
    await agent.resume(asked.stored, ToolApproved(override_args={"order": "B2"}))
    assert shop.sent == ["B2"]


async def test_trimmed_history_neither_repeats_nor_swallows_an_action(ledger, shop):
    def latest(messages):
        prompts = [n for n, m in enumerate(messages) if m.parts[0].part_kind == "user-prompt"]
        return messages[prompts[-1] :]

    agent = with_capability(PydanticAI(ledger, [shop.refund]), ProcessHistory(latest))
    asked = await agent.ask(A7, after=await approved(agent, A7))
    for _ in range(2):
        await agent.resume(asked.stored, True)
    assert shop.sent == ["A7", "A7"]


async def test_a_model_that_returns_one_response_object_makes_new_actions(ledger, shop):
    calling = ModelResponse([ToolCallPart("refund", {"order": "A7"}, "call_1")])

    def respond(messages, info):
        return calling if len(messages) < 4 else ModelResponse([TextPart("Done.")])

    actions = LedgerCapability(ledger, [Action(shop.refund, confirm=False)], user_id="u1")
    for _ in range(2):
        await Agent(FunctionModel(respond), capabilities=[actions]).run("Twice, please.")
    assert shop.sent == ["A7"] * 4


async def test_a_history_that_lost_its_metadata_is_refused(ledger, shop):
    agent = PydanticAI(ledger, [shop.refund])
    stored = json.loads((await agent.ask(A7)).stored)
    bare = [replace(each, metadata=None) for each in agent.messages(json.dumps(stored))]
    stored["messages"] = ModelMessagesTypeAdapter.dump_json(bare).decode()
    with pytest.raises(OncewardError, match="cannot tell whether it has run before"):
        await agent.resume(json.dumps(stored), True)
    assert shop.sent == []


@pytest.mark.parametrize(("is_approved", "state"), [(True, "succeeded"), (False, "declined")])
async def test_a_handler_decides_during_the_run(ledger, shop, is_approved, state):
    agent = with_capability(PydanticAI(ledger, [shop.refund]), deciding(is_approved))
    assert states(await agent.ask(A7)) == [state]
    assert len(shop.sent) == is_approved


async def test_a_handlers_denial_that_comes_too_late_does_not_hide_the_outcome(ledger, shop):
    async def handler(ctx, requests):
        await ledger.approve(requests.metadata["call_1"]["onceward"]["id"], user_id="u1")
        return requests.build_results(approvals={"call_1": False})

    registered = Action(shop.refund, review=Review(when=lambda: False))
    agent = with_capability(PydanticAI(ledger, [registered]), HandleDeferredToolCalls(handler))
    assert (await agent.ask(A7)).told == ["Refunded A7, as number 1."]


async def test_a_database_that_fails_after_the_send_is_not_a_failure(ledger, shop, monkeypatch):
    approve = Ledger.approve

    async def approve_and_lose_the_answer(*arguments, **options):
        await approve(*arguments, **options)
        raise OncewardError(ErrorCode.SESSION_STORE_UNAVAILABLE, "The connection was lost.")

    agent = PydanticAI(ledger, [shop.refund])
    asked = await agent.ask(A7)
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "approve", approve_and_lose_the_answer)
        with pytest.raises(OncewardError, match="refund may or may not have run"):
            await agent.resume(asked.stored, True)
    assert (await agent.resume(asked.stored, True)).told == ["Refunded A7, as number 1."]


async def test_a_nested_run_replays_when_the_outer_one_is_resumed_twice(ledger, shop):
    outcomes = []
    inner = PydanticAI(ledger, [shop.refund], on_outcome=outcomes.append)
    with_capability(inner, deciding(True))

    async def delegate() -> list[str]:
        return [*(await inner.ask(A7)).told, *(await inner.ask(A7)).told]

    outer = PydanticAI(ledger, [])
    tools = [Tool(delegate, requires_approval=True)]
    outer.agent = Agent(outer.model, output_type=OUTPUT, tools=tools, capabilities=[outer.actions])
    asked = await outer.ask(("delegate", {}))
    assert asked.proposals == [None]
    first, second = [await outer.resume(asked.stored, True) for _ in range(2)]
    assert (len(shop.sent), first.told) == (2, second.told)
    assert len({each.id for each in outcomes}) == 2
    await approved(outer, ("delegate", {}))
    assert len(shop.sent) == 4


async def test_model_retry_proves_nothing(ledger, shop):
    shop.error = ModelRetry("Try again, secret.")
    done = await approved(PydanticAI(ledger, [Tool(shop.refund, max_retries=3)]), A7)
    assert (states(done), shop.sent) == (["unknown"], ["A7"])
    assert "secret" not in done.told[0]


async def test_the_tools_own_timeout_is_unknown(ledger):
    async def refund(order: str) -> None:
        await asyncio.Event().wait()

    done = await approved(PydanticAI(ledger, [Tool(refund, timeout=0.05)]), A7)
    assert states(done) == ["unknown"]


@pytest.mark.parametrize(("own", "state"), [(None, "unknown"), (timedelta(seconds=9), "succeeded")])
@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: each.prefixed("shop")])
async def test_a_toolsets_timeout_counts_unless_the_action_has_its_own(ledger, wrap, own, state):
    async def refund(order: str) -> None:
        await asyncio.sleep(0.5)

    toolset = wrap(FunctionToolset([refund], timeout=0.05))
    actions = LedgerCapability(
        ledger, [Action(toolset, timeout=own) if own else toolset], user_id="u1"
    )
    await Agent(TestModel(), capabilities=[actions, deciding(True)]).run("Refund it.")
    (effect,) = await ledger.list()
    assert effect.state == state
    assert own or "no answer within 0.05 s" in effect.error.message


def test_a_toolset_that_asks_for_approval_cannot_go_unconfirmed(ledger, shop):
    toolset = FunctionToolset([shop.refund]).approval_required().prefixed("shop")
    with pytest.raises(ValueError, match="both approval_required and confirm=False"):
        LedgerCapability(ledger, [Action(toolset, confirm=False)], user_id="u1")


async def test_a_tool_return_and_a_lone_model_survive_a_replay(ledger):
    class Payment(BaseModel):
        amount: Decimal
        currency: str = "EUR"

    def pay(payment: Payment) -> ToolReturn:
        return ToolReturn(f"Paid {payment.amount!r}.", metadata={"receipt": 7})

    agent = PydanticAI(ledger, [pay])
    asked = await agent.ask(("pay", {"amount": "9.50"}))
    assert asked.proposals[0].shown_arguments == {"amount": "9.50", "currency": "EUR"}
    for _ in range(2):
        (part,) = agent.messages((await agent.resume(asked.stored, True)).stored)[-2].parts
        assert (part.content, part.metadata) == ("Paid Decimal('9.50').", {"receipt": 7})


async def test_a_whole_toolset_of_any_kind(ledger, shop):
    toolset = FunctionToolset([shop.refund]).prefixed("shop")
    actions = LedgerCapability(ledger, [toolset], user_id="u1")
    await Agent(TestModel(), capabilities=[actions, deciding(True)]).run("Refund it.")
    assert [(each.tool, each.state) for each in await ledger.list()] == [
        ("shop_refund", "succeeded")
    ]
    with pytest.raises(ValueError, match="exist only during a run"):
        LedgerCapability(ledger, [Action(toolset, review=True)], user_id="u1")


async def test_options_that_contradict_the_tool_are_refused(ledger, shop):
    def pay(ctx: RunContext, amount: int) -> None: ...

    with pytest.raises(ValueError, match="cannot take the framework's context"):
        PydanticAI(ledger, [Action(pay, review=True)])
    agent = PydanticAI(ledger, [Action(Tool(shop.refund, requires_approval=True), confirm=False)])
    with pytest.raises(ValueError, match="both requires_approval and confirm=False"):
        await agent.ask(A7)
