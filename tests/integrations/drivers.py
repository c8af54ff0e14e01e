"""One way to drive an agent in each framework, so that one suite can run over them all.

The model is a function. The user's message lists the calls to make, as JSON, and the model numbers
them from `call_1` in every response, as some providers do. A paused run is stored as text. Without
a ledger, a driver uses the framework's own approvals, as the framework's documentation shows them.
"""

import json
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from onceward.integrations import Action

QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@dataclass
class Turn:
    stored: str
    asked: int = 0
    """How many approvals the framework is waiting for."""
    proposals: list = field(default_factory=list)
    effects: list = field(default_factory=list)
    told: list = field(default_factory=list)
    """The tool results that the model was last given, as text."""


def numbered(prompt):
    return [(f"call_{n}", name, args) for n, (name, args) in enumerate(json.loads(prompt), 1)]


class Driver:
    def __init__(self, ledger, tools, *, user_id="u1", on_outcome=None, before_answer=None):
        self.before_answer = before_answer or (lambda: None)
        self.user_id = "u1" if callable(user_id) else user_id
        self.actions = None
        tools = [each if isinstance(each, Action) else Action(each) for each in tools]
        tools = [Action(self.native(each.tool, ledger), **each.options) for each in tools]
        if ledger:
            self.actions = self.guard()(ledger, tools, user_id=user_id, on_outcome=on_outcome)
        self.build([each.tool for each in tools])

    def answer(self, results):
        self.before_answer()
        return json.dumps([each if isinstance(each, str) else json.dumps(each) for each in results])

    def redeployed(self, *arguments, **options):
        """Another agent that can resume this one's runs."""
        return type(self)(*arguments, **options)

    @classmethod
    @asynccontextmanager
    async def on_disk(cls, folder, *arguments, **options):
        """A driver whose paused runs another process can resume."""
        yield cls(*arguments, **options)


class PydanticAI(Driver):
    def guard(self):
        from onceward.integrations.pydantic_ai import LedgerCapability

        return LedgerCapability

    def native(self, function, ledger):
        from pydantic_ai import Tool

        is_tool = isinstance(function, Tool)
        return function if is_tool else Tool(function, requires_approval=not ledger)

    def build(self, tools):
        from pydantic_ai import Agent, DeferredToolRequests
        from pydantic_ai.models.function import FunctionModel

        own = {"capabilities": [self.actions]} if self.actions else {"tools": tools}
        self.model = FunctionModel(self.respond)
        self.agent = Agent(self.model, output_type=[str, DeferredToolRequests], **own)

    def respond(self, messages, info):
        from pydantic_ai import ModelResponse, TextPart, ToolCallPart

        last = messages[-1].parts[-1]
        if last.part_kind == "user-prompt":
            calls = [ToolCallPart(name, args, id) for id, name, args in numbered(last.content)]
            return ModelResponse(calls)
        parts = sorted(messages[-1].parts, key=lambda part: part.tool_call_id)
        return ModelResponse([TextPart(self.answer(part.content for part in parts))])

    async def ask(self, *calls, after=None):
        history = after and self.messages(after.stored)
        return await self.turn(await self.agent.run(json.dumps(calls), message_history=history))

    async def resume(self, stored, *decisions):
        from pydantic_ai import DeferredToolResults

        approvals = dict(zip(json.loads(stored)["waiting"], decisions, strict=True))
        results = DeferredToolResults(approvals=approvals)
        history = self.messages(stored)
        return await self.turn(
            await self.agent.run(message_history=history, deferred_tool_results=results)
        )

    def messages(self, stored):
        from pydantic_ai import ModelMessagesTypeAdapter

        return ModelMessagesTypeAdapter.validate_json(json.loads(stored)["messages"])

    async def turn(self, result):
        output, is_done = result.output, isinstance(result.output, str)
        waiting = [] if is_done else sorted(call.tool_call_id for call in output.approvals)
        stored = json.dumps({"messages": result.all_messages_json().decode(), "waiting": waiting})
        turn = Turn(stored, len(waiting), told=json.loads(output) if is_done else [])
        if self.actions:
            turn.proposals = [await self.actions.proposal(output, each) for each in waiting]
            turn.effects = await self.actions.effects(result.all_messages(), user_id=self.user_id)
        return turn


class OpenAIAgents(Driver):
    def guard(self):
        from onceward.integrations.openai_agents import LedgerTools

        return LedgerTools

    def native(self, function, ledger):
        from agents import FunctionTool, function_tool

        is_tool = isinstance(function, FunctionTool)
        return function if is_tool else function_tool(function, needs_approval=not ledger)

    def build(self, tools):
        from agents import Agent, set_tracing_disabled
        from agents.testing import ModelStep, ScriptedModel

        set_tracing_disabled(True)
        model = ScriptedModel([ModelStep.respond(self.respond)] * 20)
        self.agent = Agent("shop", model=model, tools=self.actions.tools if self.actions else tools)

    def respond(self, request):
        from agents.testing import assistant_message, function_call

        if (last := request.input[-1]).get("role") == "user":
            calls = numbered(last["content"])
            return [function_call(name, args, call_id=id) for id, name, args in calls]
        outputs = {each["call_id"]: each["output"] for each in request.input if "output" in each}
        return [assistant_message(self.answer(outputs[id] for id in sorted(outputs)))]

    async def ask(self, *calls, after=None):
        from agents import Runner

        history = json.loads(after.stored) if after else []
        message = {"role": "user", "content": json.dumps(calls)}
        return await self.turn(await Runner.run(self.agent, [*history, message]))

    async def resume(self, stored, *decisions):
        from agents import Runner, RunState

        state = await RunState.from_string(self.agent, stored)
        for item, is_approved in zip(state.get_interruptions(), decisions, strict=True):
            (state.approve if is_approved else state.reject)(item)
        return await self.turn(await Runner.run(self.agent, state))

    async def turn(self, result):
        if waiting := result.interruptions:
            turn = Turn(result.to_state().to_string(), len(waiting))
        else:
            turn = Turn(json.dumps(result.to_input_list()), told=json.loads(result.final_output))
        if self.actions:
            turn.proposals = [await self.actions.proposal(result, each) for each in waiting]
            turn.effects = await self.actions.effects(result)
        return turn


class LangChain(Driver):
    """`create_agent`, which gives each call a task of its own."""

    def __init__(self, *arguments, checkpointer=None, **options):
        from langgraph.checkpoint.memory import InMemorySaver

        self.checkpointer = checkpointer or InMemorySaver()
        super().__init__(*arguments, **options)

    def redeployed(self, *arguments, **options):
        return type(self)(*arguments, checkpointer=self.checkpointer, **options)

    @classmethod
    @asynccontextmanager
    async def on_disk(cls, folder, *arguments, **options):
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        async with AsyncSqliteSaver.from_conn_string(str(folder / "threads.db")) as saver:
            yield cls(*arguments, checkpointer=saver, **options)

    def guard(self):
        from onceward.integrations.langchain import LedgerTools

        return LedgerTools

    def native(self, function, ledger):
        return function

    def build(self, tools):
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware

        if self.actions:
            own = {"tools": self.actions.tools}
        else:
            approvals = HumanInTheLoopMiddleware({each.__name__: True for each in tools})
            own = {"tools": tools, "middleware": [approvals]}
        self.agent = create_agent(self.model(), checkpointer=self.checkpointer, **own)

    def model(self):
        from langchain_core.language_models import BaseChatModel
        from langchain_core.outputs import ChatGeneration, ChatResult

        respond = self.respond

        class FunctionModel(BaseChatModel):
            _llm_type = "function"

            def bind_tools(self, tools, **options):
                return self

            def _generate(self, messages, stop=None, run_manager=None, **options):
                return ChatResult(generations=[ChatGeneration(message=respond(messages))])

        return FunctionModel()

    def respond(self, messages):
        from langchain_core.messages import AIMessage

        if messages[-1].type == "human":
            calls = numbered(messages[-1].content)
            return AIMessage("", tool_calls=[{"id": i, "name": n, "args": a} for i, n, a in calls])
        results = {each.tool_call_id: each.content for each in messages if each.type == "tool"}
        return AIMessage(self.answer(results[id] for id in sorted(results)))

    async def ask(self, *calls, after=None):
        thread = json.loads(after.stored)["thread"] if after else uuid.uuid4().hex
        return await self.run({"messages": [("user", json.dumps(calls))]}, thread)

    async def resume(self, stored, *decisions):
        from langgraph.types import Command

        paused, words = json.loads(stored), {True: {"type": "approve"}, False: {"type": "reject"}}
        left = (words[each] if isinstance(each, bool) else each for each in decisions)
        answers = {
            id: {"decisions": [next(left) for _ in range(count)]} for id, count in paused["waiting"]
        }
        return await self.run(Command(resume=answers), paused["thread"])

    async def run(self, given, thread):
        config = {"configurable": {"thread_id": thread}}
        state = await self.agent.ainvoke(given, config, durability="sync")
        interrupts = (await self.agent.aget_state(config)).interrupts
        waiting = [(each.id, len(each.value["action_requests"])) for each in interrupts]
        turn = Turn(json.dumps({"thread": thread, "waiting": waiting}), sum(dict(waiting).values()))
        turn.told = [] if waiting else json.loads(state["messages"][-1].content)
        if self.actions:
            turn.proposals = [p for each in interrupts for p in await self.actions.proposals(each)]
            turn.effects = await self.actions.effects(state["messages"])
        return turn


class LangGraph(LangChain):
    """A graph whose `ToolNode` runs all the calls in one task, and turns exceptions into text."""

    def build(self, tools):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [self.respond(state["messages"])]})
        graph.add_node("tools", ToolNode(self.actions.tools, handle_tool_errors=True))
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        self.agent = graph.compile(self.checkpointer)


DRIVERS = {each.__name__: each for each in (PydanticAI, OpenAIAgents, LangChain, LangGraph)}
