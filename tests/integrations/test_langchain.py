"""What is particular to LangChain and LangGraph."""

import json
import threading
from typing import Annotated

import langgraph.types
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import InjectedState, InjectedToolCallId, ToolException, ToolRuntime, tool
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, Send
from pydantic import ValidationError

from onceward import Confirm, Ledger, OncewardError
from onceward.integrations import Action
from onceward.integrations.langchain import LedgerTools
from tests.integrations.drivers import LangChain, LangGraph
from tests.integrations.shop import A7, B2, approved, states

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.fixture(params=[LangChain, LangGraph])
def driver(request):
    return request.param


def config_of(turn):
    return {"configurable": {"thread_id": json.loads(turn.stored)["thread"]}}


def test_a_sync_graph_with_a_sync_ledger_and_injected_arguments(driver):
    seen = []

    @tool
    def refund(
        order: str,
        runtime: ToolRuntime,
        config: RunnableConfig,
        messages: Annotated[list, InjectedState("messages")],
        call_id: Annotated[str, InjectedToolCallId],
    ) -> ToolMessage:
        """Refund an order."""
        seen.append((order, runtime.tool_call_id, config["configurable"]["user"], len(messages)))
        return ToolMessage("Done.", tool_call_id=call_id)

    with Ledger.open_sync("sqlite://") as ledger:
        agent = driver(ledger, [refund], user_id=lambda r: r.config["configurable"]["user"]).agent
        config = {"configurable": {"thread_id": "t1", "user": "u7"}}
        agent.invoke({"messages": [("user", json.dumps([A7]))]}, config)
        assert agent.invoke(APPROVE, config)["messages"][-2].content == "Done."
        assert [(each.user_id, each.state) for each in ledger.list()] == [("u7", "succeeded")]
    assert seen == [("A7", "call_1", "u7", 2)]


async def test_the_interrupt_has_langchains_form_with_our_preview(driver, ledger, shop):
    confirm = Confirm(prepare=lambda order: {"amount": 12})
    agent = driver(ledger, [Action(shop.refund, confirm=confirm)])
    asked = await agent.ask(A7, after=await approved(agent, A7))
    (interrupt,) = (await agent.agent.aget_state(config_of(asked))).interrupts
    (request,) = interrupt.value["action_requests"]
    assert (request["name"], request["args"]) == A7
    assert "amount: 12" in request["description"]
    assert "already succeeded" in request["description"]


async def test_an_edit_runs_nothing_and_a_rejection_keeps_its_reason(driver, ledger, shop):
    def edit(order):
        return {"type": "edit", "edited_action": {"name": "refund", "args": {"order": order}}}

    agent = driver(ledger, [shop.refund])
    asked = await agent.ask(A7, B2, ("refund", {"order": "C3"}))
    reject = {"type": "reject", "message": "Too dear."}
    done = await agent.resume(asked.stored, edit("Z9"), edit("B2"), reject)
    assert (shop.sent, states(done)) == (["B2"], ["declined", "succeeded", "declined"])
    assert 'changed its arguments to {"order": "Z9"}' in done.told[0]
    assert "Too dear." in done.told[2]


@pytest.mark.parametrize("answer", ["no", {"decisions": [{"type": "approve"}]}])
async def test_a_malformed_answer_approves_nothing_and_can_be_corrected(ledger, shop, answer):
    agent = LangGraph(ledger, [shop.refund])
    asked = await agent.ask(A7, B2)
    with pytest.raises(ValidationError):
        await agent.agent.ainvoke(Command(resume=answer), config_of(asked))
    assert shop.sent == []
    await agent.resume(asked.stored, False, True)
    assert shop.sent == ["B2"]


async def test_resuming_from_the_paused_checkpoint_sends_nothing_more(driver, ledger, shop):
    agent = driver(ledger, [shop.refund])
    asked = await agent.ask(A7)
    paused = (await agent.agent.aget_state(config_of(asked))).config
    states = [await agent.agent.ainvoke(APPROVE, paused) for _ in range(2)]
    assert shop.sent == ["A7"]
    assert [each["messages"][-2].content for each in states] == ["Refunded A7, as number 1."] * 2


async def test_an_approval_does_not_pass_to_a_call_that_was_rewritten(ledger, shop):
    agent = LangGraph(ledger, [shop.refund])
    asked = await agent.ask(A7)
    message = (await agent.agent.aget_state(config_of(asked))).values["messages"][-1]
    message.tool_calls[0]["args"] = {"order": "B2"}
    await agent.agent.aupdate_state(config_of(asked), {"messages": [message]}, as_node="model")
    state = await agent.agent.ainvoke(APPROVE, config_of(asked))
    assert shop.sent == []
    assert "was not run" in state["messages"][-2].content


async def test_a_cleared_thread_with_the_same_message_ids_makes_a_new_action(ledger, shop):
    agent = LangGraph(ledger, [shop.refund])
    respond = agent.respond
    agent.respond = lambda messages: respond(messages).model_copy(update={"id": messages[-1].type})
    done = await approved(agent, A7)
    clearing = {"messages": [RemoveMessage("__remove_all__"), AIMessage("A summary.")]}
    await agent.agent.aupdate_state(config_of(done), clearing, as_node="model")
    await approved(agent, A7, after=done)
    assert shop.sent == ["A7", "A7"]


async def test_an_agent_inside_a_tool(ledger, shop):
    outcomes = []
    inner = LangChain(ledger, [shop.refund], on_outcome=outcomes.append)
    clerk = create_agent(inner.model(), inner.actions.tools)

    async def delegate() -> str:
        """Ask the clerk."""
        return (await clerk.ainvoke({"messages": [("user", json.dumps([A7]))]}))["messages"][
            -1
        ].text

    outer = LangChain(ledger, [])
    outer.agent = create_agent(outer.model(), [delegate], checkpointer=outer.checkpointer)
    asked = await outer.ask(("delegate", {}))
    assert asked.proposals[0].arguments == {"order": "A7"}
    done = await outer.resume(asked.stored, True)
    await approved(outer, ("delegate", {}), after=done)
    assert (shop.sent, [each.state for each in outcomes]) == (["A7"] * 2, ["succeeded"] * 2)


async def test_langchains_retries_and_error_texts_prove_nothing(ledger, shop):
    shop.error = ToolException("Try again, secret.")
    handled = tool(shop.refund)
    handled.handle_tool_error = True
    agent = LangChain(ledger, [handled])
    retrying = {"middleware": [ToolRetryMiddleware()], "checkpointer": agent.checkpointer}
    agent.agent = create_agent(agent.model(), agent.actions.tools, **retrying)
    done = await approved(agent, A7)
    assert (states(done), shop.sent) == (["unknown"], ["A7"])
    assert "secret" not in done.told[0]


async def test_an_interrupt_inside_a_guarded_tool_is_unknown(ledger):
    def refund(order: str) -> str:
        """Refund an order."""
        return langgraph.types.interrupt("Are you sure?")

    done = await approved(LangChain(ledger, [refund]), A7)
    assert (done.asked, states(done)) == (0, ["unknown"])


async def test_each_kind_of_result(ledger):
    @tool(response_format="content_and_artifact")
    def receipt() -> tuple[str, dict]:
        """Print a receipt."""
        return "Printed.", {"page": 1}

    class Count(BaseTool):
        name: str = "count"
        description: str = "Count."

        def _run(self, up_to: int) -> dict:
            return {"last": up_to}

    def jump() -> Command:
        """Go elsewhere."""
        return Command(goto="elsewhere")

    def complain(call_id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
        """Fail in words."""
        return ToolMessage("It broke.", tool_call_id=call_id, status="error")

    agent = LangGraph(ledger, [receipt, Count(), jump, complain])
    done = await approved(
        agent, ("receipt", {}), ("count", {"up_to": 3}), ("jump", {}), ("complain", {})
    )
    assert states(done) == ["succeeded", "succeeded", "succeeded", "unknown"]
    assert done.told[:2] == ["Printed.", '{"last": 3}']
    assert done.effects[1].data == {"last": 3}
    assert "cannot store or replay" in done.told[2]
    messages = (await agent.agent.aget_state(config_of(done))).values["messages"]
    assert [each.status for each in messages[2:6]] == ["success"] * 3 + ["error"]
    assert messages[2].artifact == {"page": 1}


async def test_calls_that_have_no_safe_key_are_refused(ledger, shop):
    (refund,) = LedgerTools(ledger, [Action(shop.refund, confirm=False)], user_id="u1").tools
    with pytest.raises(OncewardError, match="Call it from a ToolNode"):
        await refund.ainvoke({"order": "A7"})
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([refund])).add_edge(START, "tools")
    twice = AIMessage("", tool_calls=[{"id": "1", "name": "refund", "args": {"order": "A7"}}] * 2)
    with pytest.raises(OncewardError, match="identical calls in one step"):
        await graph.compile().ainvoke({"messages": [twice]})
    assert shop.sent == []


async def test_a_node_with_its_own_loop_cannot_repeat_a_call_id(ledger, shop):
    tools = ToolNode(LedgerTools(ledger, [Action(shop.refund, confirm=False)], user_id="u1").tools)
    calling = AIMessage("", tool_calls=[{"id": "1", "name": "refund", "args": {"order": "A7"}}])

    async def loop(state):
        for _ in range(2):
            await tools.ainvoke([calling])

    graph = StateGraph(MessagesState).add_node(loop).add_edge(START, "loop").compile()
    with pytest.raises(OncewardError, match="identical calls in one step"):
        await graph.ainvoke({"messages": []})
    assert shop.sent == ["A7"]


async def test_a_retried_node_replays(ledger, shop):
    errors = [ConnectionError()]

    def look_up() -> str:
        """Fail once, after the refund."""
        assert refunded.wait(60)
        if errors:
            raise errors.pop()
        return "Found."

    refunded, action = threading.Event(), Action(shop.refund, confirm=False)
    actions = LedgerTools(ledger, [action], user_id="u1", on_outcome=lambda _: refunded.set())
    node, policy = ToolNode([*actions.tools, look_up]), RetryPolicy(0.01, jitter=False)
    graph = StateGraph(MessagesState).add_node(node, retry_policy=policy).add_edge(START, "tools")
    calls = [{"id": name, "name": name, "args": args} for name, args in (A7, ("look_up", {}))]
    state = await graph.compile().ainvoke({"messages": [AIMessage("", tool_calls=calls)]})
    assert [each.text for each in state["messages"][1:]] == ["Refunded A7, as number 1.", "Found."]
    assert (shop.sent, errors) == (["A7"], [])


async def test_calls_that_cannot_share_an_interrupt_do_not_share_an_approval(ledger, shop):
    agent = LangGraph(ledger, [shop.refund])
    calls = [{"type": "tool_call", "id": n, "name": "refund", "args": {"order": n}} for n in "AB"]
    graph = StateGraph(MessagesState)
    graph.add_node("tools", ToolNode(agent.actions.tools, handle_tool_errors=True))
    graph.add_conditional_edges(START, lambda state: [Send("tools", calls)])
    compiled, config = graph.compile(agent.checkpointer), {"configurable": {"thread_id": "t1"}}
    (interrupt,) = (await compiled.ainvoke({"messages": []}, config))["__interrupt__"]
    (proposal,) = await agent.actions.proposals(interrupt)
    state = await compiled.ainvoke(APPROVE, config)
    assert shop.sent == [proposal.arguments["order"]]
    assert "cannot share this step's interrupt" in state["messages"][-1].content


async def test_a_reviewed_tool_cannot_take_an_injected_argument(ledger):
    def with_runtime(order: str, runtime: ToolRuntime) -> None:
        """Refund an order."""

    def with_config(order: str, config: RunnableConfig) -> None:
        """Refund an order."""

    for function in (with_runtime, with_config):
        with pytest.raises(ValueError, match="cannot take the framework's context"):
            LedgerTools(ledger, [Action(function, review=True)], user_id="u1")


def two_steps(actions):
    """A graph that refunds A7, and then B2."""

    def calling(order):
        call = {"id": "call_1", "name": "refund", "args": {"order": order}}
        return lambda state: {"messages": [AIMessage("", tool_calls=[call])]}

    steps = [("a", calling("A7")), ("first", ToolNode(actions.tools))]
    steps += [("b", calling("B2")), ("second", ToolNode(actions.tools))]
    builder = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "a")
    return builder.compile(InMemorySaver()), {"configurable": {"thread_id": "t1"}}


async def test_a_repeated_answer_does_not_approve_the_next_action(ledger, shop):
    graph, thread = two_steps(LedgerTools(ledger, [shop.refund], user_id="u1"))
    await graph.ainvoke({"messages": [("user", "Refund both.")]}, thread)
    (second,) = (await graph.ainvoke(APPROVE, thread))["__interrupt__"]
    with pytest.raises(OncewardError, match="could be a repeat"):
        await graph.ainvoke(APPROVE, thread)
    assert shop.sent == ["A7"]
    await graph.ainvoke(Command(resume={second.id: APPROVE.resume}), thread)
    assert shop.sent == ["A7", "B2"]


async def test_replaying_a_checkpoint_does_not_repeat_an_unconfirmed_call(ledger, shop):
    actions = LedgerTools(ledger, [Action(shop.refund, confirm=False)], user_id="u1")
    graph, thread = two_steps(actions)
    await graph.ainvoke({"messages": [("user", "Refund both.")]}, thread)
    history = [each async for each in graph.aget_state_history(thread)]
    (stored,) = (each.config for each in history if each.next == ("second",))
    for _ in range(2):
        await graph.ainvoke(None, stored)
    assert shop.sent == ["A7", "B2"]
    await graph.ainvoke({"messages": [("user", "Refund both.")]}, thread)
    assert shop.sent == ["A7", "B2"] * 2
