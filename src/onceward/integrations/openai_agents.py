"""The ledger for the OpenAI Agents SDK, as function tools.

A stored run has no id of its own, and providers' call ids repeat between runs. So the first guarded
call gives the run a random id, which `_Notes` keeps inside the `RunState`.
"""

import copy
import inspect
import json
import uuid
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from onceward._base.json_values import Json
from onceward.integrations._actions import Action, ActionOptions, as_actions, timeout_option
from onceward.integrations._bridge import (
    Bridge,
    Call,
    Reply,
    importing,
    key_of,
    no_safe_key,
)
from onceward.integrations._foreign_tool import ForeignTool
from onceward.ledger.ledger import Ledger, SyncLedger
from onceward.results import EffectRecord

with importing("the OpenAI Agents SDK", __name__, "openai-agents"):
    from agents import (
        Agent,
        AgentBase,
        FunctionTool,
        RunContextWrapper,
        RunResult,
        RunResultStreaming,
        RunState,
        Tool,
        ToolApprovalItem,
    )
    from agents.function_schema import function_schema
    from agents.tool import set_function_tool_failure_error_function
    from agents.tool_context import ToolContext
    from openai.types.responses import ResponseFunctionToolCall

__all__ = ["LedgerTools"]

Run = RunResult | RunResultStreaming | RunState[Any, Any]


class LedgerTools:
    """Function tools whose calls run at most once, after the SDK's own approval.

    Args:
        ledger: An open `Ledger` or `SyncLedger`.
        tools: Function tools, as `@function_tool` makes. Wrap one in `Action` to give it options.
        user_id: Whose actions these are, or a function that reads that from the
            `RunContextWrapper`.
        on_outcome: Called with an action's record each time that a run reaches its outcome, also
            in a replay or a nested run. It may be async. What it raises is only logged.

    Attributes:
        tools: The guarded tools. Give them to an `Agent` instead of the originals.

    Raises:
        TypeError: If a tool is not a `FunctionTool`, or stands for an agent or an MCP tool.
        ValueError: If an option is wrong, two tools have one name, or a reviewed tool takes the
            SDK's context.
    """

    def __init__(
        self,
        ledger: Ledger | SyncLedger,
        tools: Iterable[FunctionTool | Action[FunctionTool]],
        *,
        user_id: str | Callable[[RunContextWrapper[Any]], str],
        on_outcome: Callable[[EffectRecord], object] | None = None,
    ) -> None:
        self._bridge = Bridge(ledger, user_id, on_outcome)
        self.tools: list[Tool] = [
            _Guard(self._bridge, each.tool, each.options).guarded_tool()
            for each in as_actions(tools)
        ]

    async def proposal(self, run: Run, item: ToolApprovalItem) -> EffectRecord | None:
        """Return what to show the person for one of the interruptions of a result or a state.

        Show its `preview`, `shown_arguments` and `warnings`. The result is None if the call is of
        a tool that the ledger does not guard, or if its arguments are not a JSON object.
        """
        state = run if isinstance(run, RunState) else run.to_state()
        state, item = state._find_nested_approval_state(item) or (state, item)
        noted = _Notes.of(_context(state)).calls.get(item.call_id or "")
        return await self._bridge.ledger.get(noted["effect"]) if noted else None

    async def effects(self, run: Run) -> list[EffectRecord]:
        """Return the actions of a result or a state, as they stand now.

        Those of an agent that ran as a tool belong to its own run. `on_outcome` gets them too.
        """
        calls = _Notes.of(_context(run)).calls.values()
        return [await self._bridge.ledger.get(noted["effect"]) for noted in calls]


def _context(run: Run) -> RunContextWrapper[Any]:
    context = run._context if isinstance(run, RunState) else run.context_wrapper
    return context or RunContextWrapper(None)


@dataclass
class _Notes:
    """What we keep in a run.

    The SDK stores nothing for a tool between a pause and its resumption, except decisions. So the
    notes are the message of a rejection, for a call that no model has made. No model reads them.
    """

    run_id: str | None = None
    calls: dict[str, Json] = field(default_factory=dict)
    """The tool, arguments, effect and key of each recorded call, by the call's id."""

    @classmethod
    def of(cls, ctx: RunContextWrapper[Any]) -> "_Notes":
        stored = ctx.get_rejection_message(_NOTES, _NOTES, existing_pending=_NOTES_ITEM)
        return cls(**json.loads(stored)) if stored else cls()

    def save(self, ctx: RunContextWrapper[Any]) -> None:
        RunContextWrapper.reject_tool(ctx, _NOTES_ITEM, rejection_message=json.dumps(asdict(self)))


_NOTES = "onceward-notes"
_NOTES_ITEM = ToolApprovalItem(
    agent=Agent(name=_NOTES),
    raw_item={"type": "custom_tool_call", "name": _NOTES, "call_id": _NOTES, "input": ""},
)


class _Guard:
    """The hooks of one guarded tool."""

    def __init__(self, bridge: Bridge, tool: FunctionTool, options: ActionOptions) -> None:
        if not isinstance(tool, FunctionTool):
            raise TypeError(f"{tool!r} is not a FunctionTool. Decorate it with @function_tool.")
        if tool._is_agent_tool:
            raise TypeError(f"{tool.name} is an agent. Guard the tools of that agent instead.")
        if tool._mcp_server_ref:  # The SDK returns its errors as results, which would be successes.
            raise TypeError(f"{tool.name} is an MCP tool. Put onceward gateway before its server.")
        self._bridge = bridge
        # By default the SDK returns an exception as text, which would be recorded as a success.
        self._tool = set_function_tool_failure_error_function(copy.copy(tool), None)
        function = getattr(tool, "__wrapped__", None)
        self._signature = function and function_schema(
            function, name_override=tool.name, use_docstring_info=False, strict_json_schema=False
        )
        self._foreign = ForeignTool(
            name=tool.qualified_name.replace(".", "__"),
            description=tool.description,
            schema=tool.params_json_schema,
            options=timeout_option(options, tool.timeout_seconds),
            validate=self._validate,
            run=self._run,
            is_blocking=bool(function) and not inspect.iscoroutinefunction(function),
        )
        if tool.needs_approval:
            self._foreign.refuse_to_drop("needs_approval")
        takes_context = not self._signature or self._signature.takes_context
        bridge.declare(self._foreign, function=function, takes_context=takes_context)

    def guarded_tool(self) -> FunctionTool:
        guarded = copy.copy(self._tool)
        guarded.needs_approval = self._needs_approval
        guarded.on_invoke_tool = self._invoke
        guarded.is_enabled = self._is_enabled
        # The ledger keeps the time, and an outcome in words would not fit an output schema.
        guarded.timeout_seconds = guarded.output_json_schema = guarded._output_type_adapter = None
        return guarded

    async def _needs_approval(self, ctx: RunContextWrapper[Any], given: Json, call_id: str) -> bool:
        notes = _Notes.of(ctx)
        notes.run_id = notes.run_id or uuid.uuid4().hex
        notes.save(ctx)
        return self._foreign.needs_approval and not await self._propose(ctx, given, call_id)

    async def _invoke(self, ctx: ToolContext[Any], text: str) -> Any:
        try:
            given = json.loads(text or "{}")
        except ValueError:
            given = None
        if not isinstance(given, dict):
            return f"{self._tool.name} was not run, because its arguments are not a JSON object."
        call_id = ctx.tool_call_id
        call = self._call(ctx, given, call_id)
        if not self._foreign.needs_approval:
            reply = await call.run(given)
        elif self._decision(ctx, ctx.agent, call_id, text) is not True:
            # The SDK asked nobody, because there was no proposal to show. There may be one by now.
            reply = await self._propose(ctx, given, call_id) or await call.decline_as_unseen()
        elif call_id not in _Notes.of(ctx).calls and self._is_always_approved(ctx):
            reply = await self._propose(ctx, given, call_id) or await call.approve()
        else:
            reply = await call.approve()
        self._note(ctx, call, call_id, given, reply.effect)
        return reply.content

    async def _is_enabled(self, ctx: RunContextWrapper[Any], agent: AgentBase[Any]) -> bool:
        """Decline the proposals that were rejected. The SDK calls no other hook of theirs."""
        for call_id, noted in _Notes.of(ctx).calls.items():
            if noted["tool"] != self._foreign.name or not noted["is_waiting"]:
                continue
            text = json.dumps(noted["given"])
            if self._decision(ctx, agent, call_id, text) is False:
                call = self._call(ctx, noted["given"], call_id)
                reply = await call.decline()
                self._note(ctx, call, call_id, noted["given"], reply.effect)
                if not reply.was_never_approved:  # It is too late, so say what really happened.
                    item = self._item(agent, call_id, text)
                    RunContextWrapper.reject_tool(ctx, item, rejection_message=str(reply.content))
        own = self._tool.is_enabled
        is_enabled = own(ctx, agent) if callable(own) else own
        return bool(await is_enabled if inspect.isawaitable(is_enabled) else is_enabled)

    async def _propose(
        self, ctx: RunContextWrapper[Any], given: Json, call_id: str
    ) -> Reply | None:
        """Make the call's proposal. Return the reply instead, if there is nothing to approve."""
        call = self._call(ctx, given, call_id)
        proposal = await call.propose(given)
        if isinstance(proposal, Reply):
            return proposal
        self._note(ctx, call, call_id, given, proposal)
        return None

    def _call(self, ctx: RunContextWrapper[Any], given: Json, call_id: str) -> Call:
        if (run_id := _Notes.of(ctx).run_id) is None:
            reason = "The call was approved before this run had proposed any action to the ledger."
            raise no_safe_key(self._tool.name, reason)
        key = key_of("openai-agents", run_id, call_id, self._foreign.name, given)
        return self._bridge.call(self._foreign, key, ctx)

    def _note(
        self,
        ctx: RunContextWrapper[Any],
        call: Call,
        call_id: str,
        given: Json,
        effect: EffectRecord | None,
    ) -> None:
        if effect:
            notes = _Notes.of(ctx)
            is_waiting = effect.state == "proposed"
            notes.calls[call_id] = {
                "tool": call.tool.name,
                "effect": effect.id,
                "is_waiting": is_waiting,
                "given": given if is_waiting else None,
            }
            notes.save(ctx)

    def _decision(
        self, ctx: RunContextWrapper[Any], agent: Any, call_id: str, text: str
    ) -> bool | None:
        item = self._item(agent, call_id, text)
        return ctx.get_approval_status(
            self._tool.name, call_id, tool_namespace=item.tool_namespace, current_invocation=item
        )

    def _is_always_approved(self, ctx: RunContextWrapper[Any]) -> bool:
        """Return whether the person has approved all calls, which includes one that nobody made."""
        return ctx.is_tool_approved(self._tool.qualified_name, _NOTES) is True

    def _item(self, agent: Any, call_id: str, text: str) -> ToolApprovalItem:
        name, namespace = self._tool.name, self._tool._tool_namespace
        raw = ResponseFunctionToolCall(
            type="function_call", call_id=call_id, name=name, arguments=text, namespace=namespace
        )
        return ToolApprovalItem(agent=agent, raw_item=raw)

    def _validate(self, arguments: Json) -> Json:
        if not self._signature:
            return arguments
        return dict(
            self._signature.params_pydantic_model.model_validate_json(json.dumps(arguments))
        )

    async def _run(self, arguments: Json, ctx: ToolContext[Any] | None) -> Any:
        text = json.dumps(arguments)
        if ctx is None:  # A reviewed tool never reads it.
            name = self._tool.name
            ctx = ToolContext(None, tool_name=name, tool_call_id="review", tool_arguments=text)
        return await self._tool.on_invoke_tool(ctx, text)
