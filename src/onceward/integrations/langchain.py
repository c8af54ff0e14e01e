"""The ledger for LangChain and LangGraph, as tools that ask for their own approval.

A call's place is the LangGraph task that runs it. A task's id comes from its checkpoint, so it is
the same in every resumption, and new for every later step, whatever the messages hold. Replaying
a stored checkpoint makes new tasks, though. A new task asks for a new approval, but a call that
needs none would run again, so its place is given by the ids of the messages before it.

LangGraph matches a task's answers to its interrupts by their order, and the calls of a `ToolNode`
run at once in one task. So they share one interrupt, or one could take another's approval.
"""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Annotated, Any, Literal, NotRequired, cast
from weakref import WeakKeyDictionary

from pydantic import BaseModel, Discriminator, Field, create_model
from typing_extensions import TypedDict

from onceward._base.json_values import Json, as_text
from onceward._base.threads import block_on, in_thread
from onceward.errors import ErrorCode, ToolFault, input_error
from onceward.integrations._actions import Action, ActionOptions, as_actions
from onceward.integrations._bridge import (
    Bridge,
    Call,
    Reply,
    importing,
    key_of,
    no_safe_key,
    what_to_show,
)
from onceward.integrations._foreign_tool import ForeignTool
from onceward.ledger.ledger import Ledger, SyncLedger
from onceward.result_text import one_line
from onceward.results import EffectRecord

with importing("LangChain", __name__, "langchain"):
    from langchain_core.messages import AIMessage, HumanMessage, ToolCall, ToolMessage
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.tools import tool as as_tool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.prebuilt import ToolNode, ToolRuntime
    from langgraph.prebuilt.tool_node import msg_content_output
    from langgraph.types import Command, Interrupt, interrupt

__all__ = ["LedgerTools"]

AnyTool = BaseTool | Callable[..., Any]

_FIELD = "onceward"
"""Our name in an interrupt's action requests, and in a tool message's `response_metadata`."""
_NO_RUNTIME: Any = None
"""What a guarded tool gets in place of a `ToolRuntime`, if no `ToolNode` has called it."""


class LedgerTools:
    """Tools whose calls run at most once, after an interrupt that asks for approval.

    The interrupt and its answer have the form that LangChain's `HumanInTheLoopMiddleware` uses.
    Resume with `Command(resume={interrupt.id: {"decisions": [{"type": "approve"}]}})`, or `reject`.

    Args:
        ledger: An open `Ledger` or `SyncLedger`.
        tools: LangChain tools or plain functions. Wrap one in `Action` to give it options.
        user_id: Whose actions these are, or a function that reads that from the `ToolRuntime`.
        on_outcome: Called with an action's record each time that a run reaches its outcome, also
            in a replay or a nested run. It may be async. What it raises is only logged.

    Attributes:
        tools: The guarded tools. Give them to `create_agent`, or to a `ToolNode` and `bind_tools`,
            instead of the originals.

    Raises:
        ValueError: If an option is wrong, two tools have one name, or a reviewed tool takes an
            injected argument, such as a `ToolRuntime`.
    """

    def __init__(
        self,
        ledger: Ledger | SyncLedger,
        tools: Iterable[AnyTool | Action[AnyTool]],
        *,
        user_id: str | Callable[[ToolRuntime[Any, Any]], str],
        on_outcome: Callable[[EffectRecord], object] | None = None,
    ) -> None:
        self._bridge = Bridge(ledger, user_id, on_outcome)
        wrapped = [_Wrapped(self._bridge, each.tool, each.options) for each in as_actions(tools)]
        self._wrapped = {each.foreign.name: each for each in wrapped}
        self.tools: list[BaseTool] = [self._guarded(each) for each in wrapped]

    async def proposals(self, interrupt: Interrupt) -> list[EffectRecord]:
        """Return what to show the person for an interrupt, in the order of its decisions.

        Show each one's `preview`, `shown_arguments` and `warnings`. The list is empty if the
        interrupt is not the ledger's.
        """
        value = interrupt.value
        requests = value.get("action_requests", []) if isinstance(value, dict) else []
        return await self._records(requests)

    async def effects(self, messages: Iterable[object]) -> list[EffectRecord]:
        """Return the actions that the tool messages of a thread report, as they stand now."""
        marks = (each.response_metadata for each in messages if isinstance(each, ToolMessage))
        return await self._records(marks)

    async def _records(self, marked: Iterable[Json]) -> list[EffectRecord]:
        ids = [each[_FIELD]["id"] for each in marked if _FIELD in each]
        return [await self._bridge.ledger.get(each) for each in ids]

    def _guarded(self, wrapped: "_Wrapped") -> BaseTool:
        async def run(onceward_runtime: ToolRuntime = _NO_RUNTIME, **given: Any) -> ToolMessage:
            runtime = onceward_runtime
            return wrapped.message(await self._reply(wrapped.foreign, given, runtime), runtime)

        def run_sync(onceward_runtime: ToolRuntime = _NO_RUNTIME, **given: Any) -> ToolMessage:
            return block_on(run(onceward_runtime, **given))

        kept = ("name", "description", "return_direct", "tags", "metadata", "extras", "callbacks")
        fields = {name: getattr(wrapped.tool, name) for name in kept}
        return StructuredTool(
            func=run_sync, coroutine=run, args_schema=wrapped.foreign.schema, **fields
        )

    async def _reply(self, tool: ForeignTool, given: Json, runtime: ToolRuntime) -> Reply:
        if not (isinstance(runtime, ToolRuntime) and runtime.execution_info):
            raise no_safe_key(tool.name, "Call it from a ToolNode, or from create_agent.")
        call = self._call(tool, runtime.tool_call_id, given, runtime)
        batch = self._calls_of_task(runtime)
        keys = [each.key for each, _ in batch]
        # LangGraph makes this function anew for each execution of a task.
        task = _tasks.setdefault(runtime.config["configurable"]["__pregel_read"], _Task())
        this_time = (runtime.execution_info.node_attempt, call.key)
        if keys.count(call.key) > 1 or this_time in task.finished:
            raise no_safe_key(tool.name, "Two identical calls in one step have the same id.")
        if tool.needs_approval:
            self._check_answer_is_for_this_step(tool, runtime)
            asking = [each for each in batch if each[0].tool.needs_approval]
            reply = await task.reply(call, asking if call.key in keys else [(call, given)])
        else:
            reply = await call.run(given)
        task.finished.add(this_time)
        return reply

    def _call(self, tool: ForeignTool, call_id: str | None, given: Json, runtime: Any) -> Call:
        info = runtime.execution_info
        ids = [getattr(each, "id", None) for each in _messages(runtime.state)]
        is_placed_by_messages = not tool.needs_approval and info.thread_id and ids and all(ids)
        place = ids if is_placed_by_messages else (info.checkpoint_ns, info.task_id)
        key = key_of("langgraph", info.thread_id, *place, call_id, tool.name, given)
        return self._bridge.call(tool, key, runtime)

    def _check_answer_is_for_this_step(self, tool: ForeignTool, runtime: ToolRuntime) -> None:
        """Refuse an answer without an interrupt's id, if it could be a repeat of the one before."""
        answers = runtime.config["configurable"]["__pregel_scratchpad"]
        if answers.resume or answers.get_null_resume(False) is None:
            return
        newest_first = reversed(_messages(runtime.state))
        for message in takewhile(lambda each: not isinstance(each, HumanMessage), newest_first):
            earlier = isinstance(message, ToolMessage) and self._wrapped.get(message.name or "")
            if earlier and earlier.foreign.needs_approval and _FIELD in message.response_metadata:
                raise input_error(
                    f"{tool.name} was not run, because this answer could be a repeat of the one "
                    "for an earlier action. Name the interrupt that it is for, as in "
                    'Command(resume={interrupt.id: {"decisions": [...]}}).'
                )

    def _calls_of_task(self, runtime: ToolRuntime) -> list[tuple[Call, Json]]:
        """Return the guarded calls that a `ToolNode` is running, unless each has its own task."""
        if runtime.config["metadata"]["langgraph_path"][0] == "__pregel_push":
            return []
        return [
            (self._call(wrapped.foreign, each["id"], each["args"], runtime), each["args"])
            for each in _last_calls(runtime.state)
            if (wrapped := self._wrapped.get(each["name"]))
        ]


def _messages(state: Any) -> list[Any]:
    messages = (
        state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    )
    return messages if isinstance(messages, list) else []


def _last_calls(state: Any) -> list[ToolCall]:
    newest_first = reversed(_messages(state))
    return next((each.tool_calls for each in newest_first if isinstance(each, AIMessage)), [])


class _Approve(TypedDict):
    type: Literal["approve"]


class _Reject(TypedDict):
    type: Literal["reject"]
    message: NotRequired[str]


class _EditedAction(TypedDict):
    name: str
    args: Json


class _Edit(TypedDict):
    type: Literal["edit"]
    edited_action: _EditedAction


_Decision = Annotated[_Approve | _Reject | _Edit, Discriminator("type")]


_Answer = Reply | _Decision | None
"""What comes of asking about a call: its reply, a decision, or None if nobody was shown it."""


@dataclass
class _Task:
    """One execution of a task. Whichever of its calls comes first makes its one interrupt."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    keys: set[str] = field(default_factory=set)
    """The calls that the interrupt is about."""
    answers: dict[str, _Answer] | None = None
    finished: set[tuple[int, str]] = field(default_factory=set)
    """The calls that have returned, each with the number of the node's attempt."""

    async def reply(self, call: Call, batch: list[tuple[Call, Json]]) -> Reply:
        async with self.lock:
            self.keys = self.keys or {each.key for each, _ in batch}
            if call.key not in self.keys:
                raise input_error(
                    f"{call.tool.name} was not run, because it cannot share this step's interrupt. "
                    "Give each call a task of its own with Send, as create_agent does."
                )
            if self.answers is None:
                self.answers = await _ask(batch)
        answer = self.answers[call.key]
        if answer is None:
            return await call.decline_as_unseen()
        if isinstance(answer, Reply):
            return answer
        if answer["type"] == "reject":
            return await call.decline(answer.get("message"))
        if answer["type"] == "edit":
            edited, effect = answer["edited_action"], await call.find()
            if not effect or edited != {"name": effect.tool, "args": effect.shown_arguments}:
                return await call.decline_as_edited(edited["args"])
        return await call.approve()


_tasks: WeakKeyDictionary[object, _Task] = WeakKeyDictionary()


async def _ask(batch: list[tuple[Call, Json]]) -> dict[str, _Answer]:
    """Propose a task's calls, and interrupt it. Once it is resumed, return each call's answer."""
    answers: dict[str, _Answer] = {}
    earlier, new = {}, {}
    for call, given in batch:
        if effect := await call.find():
            earlier[call.key] = effect
        elif isinstance(proposal := await call.propose(given), Reply):
            answers[call.key] = proposal
            if proposal.effect:  # It will be found next time, so it keeps its place in the list.
                new[call.key] = proposal.effect
        else:
            new[call.key] = proposal
    found = earlier | new
    shown = [found[call.key] for call, _ in batch if call.key in found]
    if all(effect.state != "proposed" for effect in shown):  # Approving these only reports them.
        return {key: _Approve(type="approve") for key in earlier} | answers
    counts = Field(min_length=len(earlier), max_length=len(shown))
    schema: type[Any] = create_model("Decisions", decisions=(list[_Decision], counts))
    decisions = interrupt(_request(shown), response_schema=schema).decisions
    # This answer was given before the new proposals existed, so it cannot be about those.
    seen = zip(earlier, decisions, strict=True) if len(decisions) == len(earlier) else ()
    return dict.fromkeys(found) | dict(seen) | answers


def _request(effects: list[EffectRecord]) -> Json:
    allowed = ["approve", "edit", "reject"]
    return {
        "action_requests": [
            {
                "name": each.tool,
                "args": each.shown_arguments,
                "description": _description(each),
                _FIELD: what_to_show(each),
            }
            for each in effects
        ],
        "review_configs": [
            {"action_name": each.tool, "allowed_decisions": allowed} for each in effects
        ],
    }


def _description(effect: EffectRecord) -> str:
    """Put the preview and the warnings where a client that knows only LangChain shows them."""
    if effect.state != "proposed":
        return effect.summary
    facts = [f"{label}: {as_text(value)}" for label, value in (effect.preview or {}).items()]
    return "\n".join(map(one_line, [*facts, *effect.warnings]))


class _Wrapped:
    """A LangChain tool, which the ledger calls with none of LangChain's handling of errors."""

    def __init__(self, bridge: Bridge, given: AnyTool, options: ActionOptions) -> None:
        self.tool = tool = given if isinstance(given, BaseTool) else as_tool(given)
        self._bare = tool.model_copy(
            update={
                "handle_tool_error": False,
                "handle_validation_error": False,
                "response_format": "content",
                "callbacks": None,
            }
        )
        self._node = ToolNode([tool])
        schema = convert_to_openai_tool(tool)["function"]["parameters"]
        visible = set(schema.get("properties", ()))
        self._hidden = set(getattr(tool.args_schema, "model_fields", ())) - visible
        function = _function_of(tool)
        self.foreign = ForeignTool(
            name=tool.name,
            description=tool.description,
            schema=schema,
            options=options,
            validate=self._validate,
            run=self._run,
            is_blocking=not inspect.iscoroutinefunction(function),
        )
        takes_context = bool(self._hidden or _named_parameters(function) - visible)
        bridge.declare(self.foreign, function=function, takes_context=takes_context)

    def message(self, reply: Reply, runtime: ToolRuntime) -> ToolMessage:
        content, artifact, effect = reply.content, None, reply.effect
        has_artifact = self.tool.response_format == "content_and_artifact"
        if has_artifact and isinstance(content, list) and len(content) == 2:
            content, artifact = content
        record = {_FIELD: {"id": effect.id, "state": effect.state.value}} if effect else {}
        return ToolMessage(
            cast(Any, msg_content_output(content)),
            artifact=artifact,
            name=self.tool.name,
            tool_call_id=runtime.tool_call_id or "",
            status="success" if effect and effect.state == "succeeded" else "error",
            response_metadata=record,
        )

    def _validate(self, arguments: Json) -> Json:
        model = self.tool.tool_call_schema if self._hidden else self.tool.args_schema
        if isinstance(model, type) and issubclass(model, BaseModel):
            return dict(model.model_validate(arguments))
        return arguments

    async def _run(self, arguments: Json, runtime: ToolRuntime | None) -> Any:
        call = ToolCall(name=self.tool.name, args=arguments, id=None)
        if runtime:
            call["id"] = runtime.tool_call_id
            call = self._node._inject_tool_args(call, runtime, self.tool)
        # With an id, LangChain turns the result into text. Only an injected id needs one.
        call_id = call["id"] if self._hidden - call["args"].keys() else None
        how: dict[str, Any] = {"tool_call_id": call_id, "config": runtime.config if runtime else {}}
        if self.foreign.is_blocking:
            result = await in_thread(partial(self._bare.run, call["args"], **how))
        else:
            result = await self._bare.arun(call["args"], **how)
        if isinstance(result, ToolMessage):
            if result.status == "error":
                raise RuntimeError(f"The tool returned an error message: {result.text}")
            return result.content
        results = result if isinstance(result, list) else [result]
        if any(isinstance(each, Command) for each in results):
            message = "it is a Command, which the ledger cannot store or replay."
            raise ToolFault(message, code=ErrorCode.TOOL_OUTPUT_INVALID)
        return result


def _function_of(tool: BaseTool) -> Callable[..., Any]:
    """Return the code that a tool runs, which is its async form if it has one."""
    if function := getattr(tool, "coroutine", None) or getattr(tool, "func", None):
        return cast(Callable[..., Any], function)
    return tool._run if type(tool)._arun is BaseTool._arun else tool._arun


def _named_parameters(function: Callable[..., Any]) -> set[str]:
    """Return a function's parameters, except those that LangChain can fill outside a graph."""
    parameters = inspect.signature(function).parameters.values()
    named = (
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    )
    return {each.name for each in named} - {"run_manager", "callbacks"}
