"""Takes an MCP tool call through the ledger.

    a call ─► the effect that it repeats, or a new proposal ─► approval ─► one send ─► a reply

The approval is the user's if the client has elicitation, and otherwise that of staff. An outcome
counts as told only in `_reply`, so one that a client missed is what its next identical call gets.
"""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import mcp_types as types
from mcp import MCPError

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.errors import ErrorCode, OncewardError, ToolFault
from onceward.gateway import replies
from onceward.gateway.catalogue import STATUS_TOOL
from onceward.gateway.relay import Caller, Relay
from onceward.gateway.tool import OfferedTool
from onceward.gateway.upstreams import CHANGED, REMOVED, Upstreams
from onceward.ledger import Ledger
from onceward.mcp.elicitation import approval_form, can_elicit, elicit, is_approval
from onceward.mcp.requests import exact_arguments
from onceward.mcp.transports import Context
from onceward.results import EffectRecord

IDEMPOTENCY_KEY = "onceward/idempotencyKey"
"""The key in a call's `_meta` under which a client can name its action."""
STATUS = types.Tool(
    name=STATUS_TOOL,
    description=(
        "Find out what became of an earlier tool call, such as one that was held for staff. "
        "It gives the call's state, or its result if it has succeeded. It runs nothing."
    ),
    input_schema={
        "type": "object",
        "properties": {
            "id": {"type": "string", "description": "The call's reference, which starts with eff_."}
        },
        "required": ["id"],
    },
    annotations=types.ToolAnnotations(read_only_hint=True),
)

_CANNOT_ASK = "The client cannot ask its user, so staff decide."


@dataclass
class _Handled:
    """The effect that a request was about."""

    effect_id: str
    was_sent: bool = False
    """Whether this request made a send, and did not merely find one."""


class ToolCalls:
    """The handler of `tools/call`."""

    def __init__(self, ledger: Ledger, upstreams: Upstreams, relay: Relay) -> None:
        self._ledger = ledger
        self._untelling = ledger.internal.without_telling()
        self._upstreams = upstreams
        self._relay = relay

    async def call(self, context: Context, params: types.CallToolRequestParams) -> Any:
        """Return a call's result, or a question that the client must answer first."""
        user = self._relay.user_of(context)
        try:
            handled = await self._handle(context, params, user)
            if isinstance(handled, _Handled):
                return await self._reply(handled, user, params.name)
            return handled
        except OncewardError as error:
            return replies.refusal(_explained(error))

    async def _handle(
        self, context: Context, params: types.CallToolRequestParams, user: str
    ) -> Any:
        if self._relay.is_resuming(params):
            return await self._relay.resume(context, params)
        arguments, tools = await exact_arguments(context, params), self._upstreams.catalogue.tools
        if params.name == STATUS_TOOL:
            return await self._own_effect(arguments.get("id"), user)
        tool = tools.get(params.name)
        if params.request_state:  # The client has been asked to approve this effect.
            effect = await self._untelling.get(params.request_state, user_id=user)
            if effect.tool != params.name:
                raise MCPError(types.INVALID_PARAMS, "The request state is that of another tool.")
        elif not tool:
            raise MCPError(types.INVALID_PARAMS, unknown_name("tool", params.name, tools))
        elif tool.is_read_only:
            return await self._relay.run(context, partial(self._read, tool, arguments))
        else:
            effect = await self._effect_for(context, tool, arguments, user)
        if not tool or tool.is_read_only:
            return _Handled(effect.id)
        try:
            return await self._advance(context, params, tool, effect, user)
        except OncewardError as error:
            if error.code is not ErrorCode.CONFIRMATION_STALE:
                raise
            await self._ledger.cancel(effect.id, reason=CHANGED)
            return _Handled(effect.id)

    async def _effect_for(
        self, context: Context, tool: OfferedTool, arguments: Json, user: str
    ) -> EffectRecord:
        """Return the earlier effect that a call repeats, or else a new proposal."""
        ledger = self._untelling.internal.with_tool(tool.spec)
        if (key := _own_key(context)) is None:
            if earlier := await ledger.internal.unreported(tool.name, arguments, user_id=user):
                return earlier
            key = await ledger.internal.key_for(tool.name, arguments, user_id=user)
        return await ledger.propose(tool.name, arguments, user_id=user, key=key)

    async def _advance(
        self,
        context: Context,
        params: types.CallToolRequestParams,
        tool: OfferedTool,
        effect: EffectRecord,
        user: str,
    ) -> Any:
        """Get the approval that an effect still needs, and then send it or await its outcome."""
        if effect.state == "proposed" and tool.entry.confirm:
            if not can_elicit(context):
                await self._untelling.internal.hold(effect.id, user_id=user, reason=_CANNOT_ASK)
                return _Handled(effect.id)
            reply: object = params.request_state and (params.input_responses or {}).get(effect.id)
            if not reply:
                form = approval_form(replies.question(effect))
                reply = await elicit(context, effect.id, form, state=effect.id)
            if isinstance(reply, types.InputRequiredResult):
                return reply
            if not is_approval(reply):
                await self._untelling.decline(effect.id, user_id=user)
                return _Handled(effect.id)
        return await self._relay.run(context, partial(self._approve, tool, effect.id))

    async def _approve(self, tool: OfferedTool, effect_id: str, caller: Caller) -> _Handled:
        handled = _Handled(effect_id)

        async def send(arguments: Json) -> Json:
            handled.was_sent = True
            return await tool.act(caller, arguments)

        ledger = self._untelling.internal.with_tool(replace(tool.spec, run=send))
        await ledger.approve(effect_id, user_id=caller.user)
        return handled

    async def _read(self, tool: OfferedTool, arguments: Json, caller: Caller) -> Any:
        """Call a read-only tool. The ledger keeps nothing of it."""
        try:
            async with asyncio.timeout(tool.entry.timeout):
                return await tool.call(arguments, caller, caller.user)
        except TimeoutError:
            return replies.refusal(f"{tool.name} gave no answer within {tool.entry.timeout:g} s.")
        except ToolFault as fault:
            return replies.refusal(str(fault))

    async def _own_effect(self, effect_id: Any, user: str) -> _Handled | types.CallToolResult:
        """Find an effect for `onceward_status`. Another user's looks the same as none at all."""
        if not isinstance(effect_id, str):
            return replies.refusal("Give id, the reference of an earlier call, as a string.")
        try:
            if (await self._ledger.get(effect_id)).user_id == user:
                return _Handled(effect_id)
        except OncewardError as error:
            if error.code is not ErrorCode.INPUT_INVALID:
                raise
        return replies.refusal("You have no call with this reference.")

    async def _reply(self, handled: _Handled, user: str, called: str) -> types.CallToolResult:
        effect, reason = await self._ledger.get(handled.effect_id, user_id=user), None
        if effect.state == "cancelled":  # The reasons that staff give are not for the user.
            given = (await self._ledger.audit(effect.id))[-1].reason
            reason = given if given in (CHANGED, REMOVED) else None
        tool = self._upstreams.catalogue.tools.get(called)
        return replies.outcome(
            effect,
            is_replay=effect.sends > 0 and not handled.was_sent,
            output_schema=tool.remote.output_schema if tool else None,
            reason=reason,
        )


def _own_key(context: Context) -> str | None:
    """Return the client's idempotency key, from `_meta` or else from the HTTP header."""
    header = context.request.headers.get("idempotency-key") if context.request else None
    key = (context.meta or {}).get(IDEMPOTENCY_KEY, header)
    if key is not None and not (isinstance(key, str) and key):
        raise MCPError(
            types.INVALID_PARAMS, f"{IDEMPOTENCY_KEY} must be a string that is not empty."
        )
    return key


def _explained(error: OncewardError) -> str:
    """Return what to tell a client when the ledger refuses a call, or cannot be reached."""
    if error.code in (ErrorCode.SESSION_STORE_UNAVAILABLE, ErrorCode.SESSION_STORE_DAMAGED):
        return (
            "The gateway cannot use its database, so the outcome of this call is unknown. "
            "Repeat the same call later to learn what became of it."
        )
    references = "".join(f" Reference: {each}." for each in error.details.get("effects", ()))
    return error.message + references
