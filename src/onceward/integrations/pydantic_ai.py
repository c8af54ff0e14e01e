"""The ledger for Pydantic AI, as a capability.

Each model response is given its calls' keys, in its `metadata`, as soon as it arrives. The keys are
thus stored with the history, and do not depend on what is trimmed or summarised before them.
"""

import math
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from onceward._base.json_values import Json
from onceward.integrations._actions import Action, ActionOptions, as_actions, timeout_option
from onceward.integrations._bridge import (
    Bridge,
    Reply,
    importing,
    key_of,
    no_safe_key,
    what_to_show,
)
from onceward.integrations._foreign_tool import ForeignTool
from onceward.ledger.ledger import Ledger, SyncLedger
from onceward.results import EffectRecord

with importing("Pydantic AI", __name__, "pydantic-ai-slim"):
    from pydantic_ai import (
        ApprovalRequired,
        CallToolsNode,
        DeferredToolRequests,
        ModelMessage,
        ModelRequestNode,
        ModelResponse,
        RunContext,
        Tool,
        ToolApproved,
        ToolCallPart,
        ToolDefinition,
        ToolDenied,
        ToolFailed,
        ToolReturn,
        ToolReturnPart,
    )
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.tools import AgentDepsT
    from pydantic_ai.toolsets import (
        AbstractToolset,
        ApprovalRequiredToolset,
        CombinedToolset,
        FunctionToolset,
        ToolsetTool,
        WrapperToolset,
    )

__all__ = ["LedgerCapability"]

AnyTool = Callable[..., Any] | Tool[Any] | AbstractToolset[Any]

_FIELD = "onceward"
"""Our name in the metadata of responses and of approval requests."""
_TOOL_RETURN = TypeAdapter(ToolReturn[Any])


class LedgerCapability(AbstractCapability[AgentDepsT]):
    """Gives an agent tools whose calls run at most once, after Pydantic AI's own approval.

    Pass it in `Agent(capabilities=[...])`, and list the tools here instead of on the agent.

    Args:
        ledger: An open `Ledger` or `SyncLedger`.
        tools: Functions, `Tool`s or whole toolsets. Wrap one in `Action` to give it options.
        user_id: Whose actions these are, or a function that reads that from the `RunContext`.
        on_outcome: Called with an action's record each time that a run reaches its outcome, also
            in a replay or a nested run. It may be async. What it raises is only logged.

    Raises:
        ValueError: If an option is wrong, two tools have one name, or a reviewed tool takes a
            `RunContext` or is not a function.
    """

    def __init__(
        self,
        ledger: Ledger | SyncLedger,
        tools: Iterable[AnyTool | Action[AnyTool]],
        *,
        user_id: str | Callable[[RunContext[AgentDepsT]], str],
        on_outcome: Callable[[EffectRecord], object] | None = None,
    ) -> None:
        self._bridge = Bridge(ledger, user_id, on_outcome)
        self._toolsets = [_toolset(self._bridge, each) for each in as_actions(tools)]

    async def proposal(self, requests: DeferredToolRequests, call_id: str) -> EffectRecord | None:
        """Return what to show the person for one of `requests.approvals`.

        Show its `preview`, `shown_arguments` and `warnings`. The result is None if the call is of
        a tool that the ledger does not guard.
        """
        ours = requests.metadata.get(call_id, {}).get(_FIELD)
        return await self._bridge.ledger.get(ours["id"]) if ours else None

    async def effects(
        self, messages: Iterable[ModelMessage], *, user_id: str
    ) -> list[EffectRecord]:
        """Return this user's actions in a history, such as `all_messages()`, as they stand now."""
        keys = [key for message in messages for key in _keys(message).values()]
        return [effect for key in keys if (effect := await self._bridge.find(key, user_id))]

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec file cannot hold this capability, since it needs an open ledger."""

    def get_toolset(self) -> AbstractToolset[AgentDepsT]:
        """Give the agent the guarded tools."""
        return CombinedToolset(self._toolsets)

    async def after_model_request(
        self, ctx: RunContext[AgentDepsT], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        """Store a key for each call in the response."""
        if not response.tool_calls:
            return response
        keys = {call.tool_call_id: _new_key(ctx, response, call) for call in response.tool_calls}
        return replace(response, metadata={**(response.metadata or {}), _FIELD: keys})

    async def wrap_tool_execute(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Json,
        handler: Any,
    ) -> Any:
        """Note which call is running, for the guarded tools and for runs nested in any tool."""
        token = _running.set(_RunningCall(call, _keys(_last_response(ctx)).get(call.tool_call_id)))
        try:
            return await handler(args)
        finally:
            _running.reset(token)

    async def before_node_run(self, ctx: RunContext[AgentDepsT], *, node: Any) -> Any:
        """Decline the proposals that a resumed run denies."""
        if isinstance(node, CallToolsNode) and node.tool_call_results:
            for call_id, key in _keys(node.model_response).items():
                if isinstance(node.tool_call_results.get(call_id), ToolDenied):
                    reply = await self._bridge.decline(key, self._bridge.user_id(ctx))
                    if reply and not reply.was_never_approved:
                        # It is too late to deny, so let the call report what really happened.
                        node.tool_call_results[call_id] = ToolApproved()
        return node

    async def after_node_run(self, ctx: RunContext[AgentDepsT], *, node: Any, result: Any) -> Any:
        """Decline the proposals that a handler has denied during the run."""
        if isinstance(node, CallToolsNode):
            keys, seen = _keys(node.model_response), node.tool_call_results or {}
            last = result.request if isinstance(result, ModelRequestNode) else ctx.messages[-1]
            for part in last.parts:
                if not (isinstance(part, ToolReturnPart) and part.outcome == "denied"):
                    continue
                if part.tool_call_id in keys.keys() - seen:
                    reply = await self._bridge.decline(
                        keys[part.tool_call_id], self._bridge.user_id(ctx)
                    )
                    if reply and not reply.was_never_approved:  # It was too late to deny.
                        part.content = reply.content
                        part.outcome = "failed" if reply.did_not_happen else "success"
        return result


@dataclass
class _RunningCall:
    call: ToolCallPart
    """The call as it runs, which has the edited arguments if the approval gave any."""
    key: str | None
    nested_keys: set[str] = field(default_factory=set)


_running: ContextVar[_RunningCall | None] = ContextVar("onceward_pydantic_ai_call", default=None)


def _new_key(ctx: RunContext[Any], response: ModelResponse, call: ToolCallPart) -> str:
    outer = _running.get()
    if outer is None or outer.key is None:
        place = (ctx.conversation_id, ctx.run_id, ctx.run_step, response.timestamp.isoformat())
        return key_of("pydantic-ai", *place, call.tool_call_id)
    # A run inside a tool starts afresh whenever the outer run is resumed, with new ids. So its
    # calls are known by the outer call, by what they ask, and by how often they have asked that.
    taken = outer.nested_keys | {key for each in ctx.messages for key in _keys(each).values()}
    asked = (outer.key, call.tool_name, call.args_as_dict())
    keys = (key_of("pydantic-ai", *asked, nth) for nth in count())
    outer.nested_keys.add(key := next(key for key in keys if key not in taken))
    return key


def _keys(message: ModelMessage | None) -> dict[str, str]:
    """Return the keys that a response holds, by the ids of its calls."""
    return (message.metadata or {}).get(_FIELD, {}) if isinstance(message, ModelResponse) else {}


def _last_response(ctx: RunContext[Any]) -> ModelResponse | None:
    return next((each for each in reversed(ctx.messages) if isinstance(each, ModelResponse)), None)


@dataclass
class _LedgerToolset(WrapperToolset[Any]):
    bridge: Bridge
    options: ActionOptions
    declared: dict[str, ForeignTool]
    """The function tools that were there from the start, as a staff review would run them."""

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        for name, tool in tools.items():
            if tool.tool_def.kind == "unapproved":
                self._foreign(name, tool, ctx).refuse_to_drop("requires_approval")
        # The framework would ask before our proposal exists, so `call_tool` asks in its place.
        return {
            name: replace(tool, tool_def=replace(tool.tool_def, kind="function"))
            if tool.tool_def.kind == "unapproved"
            else tool
            for name, tool in tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        running, response = _running.get(), _last_response(ctx)
        calls = response.tool_calls if response else []
        stored = next((each for each in calls if each.tool_call_id == ctx.tool_call_id), None)
        if not (running and running.key and stored):
            reason = "The model's response must be in the history, with its metadata intact."
            raise no_safe_key(name, reason)
        foreign = self._foreign(name, tool, ctx)
        call = self.bridge.call(foreign, running.key, ctx)
        given = running.call.args_as_dict()
        if given != stored.args_as_dict():
            return _result(await call.decline_as_edited(given))
        if not foreign.needs_approval:
            return _result(await call.run(given, tool_args))
        if ctx.tool_call_approved:
            return _result(await call.approve())
        proposal = await call.propose(given, tool_args)
        if isinstance(proposal, Reply):
            return _result(proposal)
        raise ApprovalRequired({_FIELD: what_to_show(proposal)})

    def _foreign(self, name: str, tool: ToolsetTool[Any], ctx: RunContext[Any]) -> ForeignTool:
        if self.options.get("review"):
            if declared := self.declared.get(getattr(tool, "original_name", name)):
                return declared
            raise ValueError(f"Add {name} to its toolset first, so that staff reviews can run it.")

        def validate(arguments: Json) -> Json:
            validator, context = tool.args_validator, ctx.validation_context
            return dict(validator.validate_json(to_json(arguments), context=context))

        async def run(arguments: Json, _: Any) -> Any:
            # The ledger keeps the time. The framework's timeout would lose a late result.
            untimed = replace(tool, tool_def=replace(tool.tool_def, timeout=math.inf))
            return _storable(await self.wrapped.call_tool(name, validate(arguments), ctx, untimed))

        return ForeignTool(
            name=name,
            description=tool.tool_def.description or "",
            schema=tool.tool_def.parameters_json_schema,
            options=timeout_option(self.options, self._timeout(name, tool)),
            validate=validate,
            run=run,
            is_blocking=not getattr(tool, "is_async", True),
        )

    def _timeout(self, name: str, tool: ToolsetTool[Any]) -> float | None:
        """Return a tool's own timeout, or else that of the `FunctionToolset` that it comes from."""
        source = getattr(tool, "source_tool", tool)
        name, timeouts = getattr(source, "original_name", name), [tool.tool_def.timeout]

        def visit(toolset: AbstractToolset[Any]) -> None:
            if isinstance(toolset, FunctionToolset) and name in toolset.tools:
                timeouts.append(toolset.timeout)

        self.wrapped.apply(visit)
        return next(filter(None, timeouts), None)


def _toolset(bridge: Bridge, action: Action[AnyTool]) -> _LedgerToolset:
    given = action.tool
    toolset = given if isinstance(given, AbstractToolset) else FunctionToolset[Any]([given])
    if action.options.get("confirm") is False and _asks_for_approval(toolset):
        raise ValueError(
            f"{toolset.label} has both approval_required and confirm=False. Remove one."
        )
    declared = {}
    if isinstance(toolset, FunctionToolset):
        for name, tool in toolset.tools.items():
            options = timeout_option(action.options, tool.timeout or toolset.timeout)
            foreign = declared[name] = _without_a_run(tool, options)
            bridge.declare(foreign, function=tool.function, takes_context=tool.takes_ctx)
    elif action.options.get("review"):
        raise ValueError(
            f"Staff cannot review the tools of {toolset.label}, which exist only during a run. "
            "Review a function, a Tool or a FunctionToolset."
        )
    return _LedgerToolset(toolset, bridge, action.options, declared)


def _asks_for_approval(toolset: AbstractToolset[Any]) -> bool:
    if isinstance(toolset, CombinedToolset):
        return any(map(_asks_for_approval, toolset.toolsets))
    return isinstance(toolset, ApprovalRequiredToolset) or (
        isinstance(toolset, WrapperToolset) and _asks_for_approval(toolset.wrapped)
    )


def _without_a_run(tool: Tool[Any], options: ActionOptions) -> ForeignTool:
    """Describe a function tool as a staff review runs it."""
    function = tool.function_schema

    def validate(arguments: Json) -> Json:
        return dict(function.validator.validate_json(to_json(arguments)))

    async def run(arguments: Json, no_context: Any) -> Any:
        return _storable(await function.call(validate(arguments), no_context))

    return ForeignTool(
        name=tool.name,
        description=tool.description or "",
        schema=function.json_schema,
        options=options,
        validate=validate,
        run=run,
        is_blocking=not function.is_async,
    )


def _storable(result: Any) -> Any:
    if isinstance(result, ToolReturn):
        return {"ToolReturn": _TOOL_RETURN.dump_python(result, mode="json")}
    return result


def _result(reply: Reply) -> Any:
    if reply.did_not_happen:
        raise ToolFailed(reply.content)
    if isinstance(reply.content, dict) and list(reply.content) == ["ToolReturn"]:
        return _TOOL_RETURN.validate_json(to_json(reply.content["ToolReturn"]))
    return reply.content
