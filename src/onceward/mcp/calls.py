"""Turns MCP tool calls into runtime calls, and asks the user's questions by elicitation."""

from collections.abc import AsyncIterator, Collection
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import mcp_types as types
from fastapi import FastAPI
from mcp import MCPError
from mcp_types.version import is_version_at_least
from pydantic import TypeAdapter, ValidationError

from onceward._base.json_values import Json, as_text
from onceward._base.suggestions import unknown_name
from onceward.mcp.agents import SCHEMA
from onceward.mcp.elicitation import approval_form, can_elicit, elicit, is_approval
from onceward.mcp.requests import exact_arguments, identity
from onceward.mcp.transports import Context, Transports, principal_in
from onceward.result_text import words_of
from onceward.results import Result, Selection
from onceward.runtime.runtime import Runtime
from onceward.server import wire
from onceward.server.access.customers import restricted
from onceward.server.access.principals import Principal
from onceward.server.choices import list_schema

_BLOCKS: TypeAdapter[list[types.ContentBlock]] = TypeAdapter(list[types.ContentBlock])


@asynccontextmanager
async def mount(site: FastAPI, runtime: Runtime) -> AsyncIterator[None]:
    """Serve the app's MCP endpoints on `site` while the context is open."""
    async with McpCalls(runtime).transports.mounted(site, wire.MAX_BODY):
        yield


class McpCalls:
    """Lists an app's tools for MCP clients, and handles their calls."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._internal = runtime, runtime.internal
        definition = self._internal.definition
        agents = (t for t in definition.tools.values() if t.input_schema is SCHEMA)
        self._tools = {each["name"]: _annotated(each) for each in self._internal.catalogue()} | {
            each.name: types.Tool(name=each.name, description=each.description, input_schema=SCHEMA)
            for each in agents
        }
        self.transports = Transports(
            definition.app_id, lambda who: [*self._tools_of(who).values()], self._call
        )

    def _tools_of(self, who: Principal) -> dict[str, types.Tool]:
        """Return the tools that a principal may call. A customer has those that a model has."""
        is_offered = self._internal.is_offered
        return {n: t for n, t in self._tools.items() if not who.is_customer or is_offered(n)}

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> Any:
        """Run a tool call, asking the client each selection and confirmation that it needs."""
        if params.name not in (tools := self._tools_of(principal_in(context))):
            raise MCPError(types.INVALID_PARAMS, unknown_name("tool", params.name, tools))
        who = identity(context, self._internal.definition.app_id)
        # The final reply must report the notices and effects of every result along the way.
        results: list[Result] = []
        if params.request_state and params.input_responses:
            question, _, who["session_id"] = params.request_state.partition(".")
            answer = _answer(question, params.input_responses.get(question))
            result = await self._run(context, *answer, who)
        else:
            arguments = self._internal.without_hidden_inputs(
                params.name, await exact_arguments(context, params)
            )
            given = {"tool": params.name, "arguments": arguments, "request_id": who.pop("key")}
            result = await self._run(context, "invoke", given, who)
        while asked := result.confirmation or result.selection:
            results.append(result)
            if not can_elicit(context):
                results.append(await self._run(context, *_answer(asked.id, None), who))
                text = (
                    f"{result.tool} was not run. It must ask the user a question, "
                    "which needs elicitation, and this client does not support that."
                )
                return _reply([types.TextContent(text=text)], results, is_error=True)
            state = f"{asked.id}.{result.session_id}"
            reply = await elicit(context, asked.id, _form(context, result), state)
            if isinstance(reply, types.InputRequiredResult):
                return reply
            if result.selection and _needs_booleans(context, result.selection):
                reply = _booleans_as_choice(reply)
            result = await self._run(context, *_answer(asked.id, reply), who)
        results.append(result)
        if result.missing:  # Drop the request for input, so that the next call starts afresh.
            results.append(await self._run(context, "cancel", {}, who))
        return _outcome(result, results)

    async def _run(self, context: Context, name: str, given: Json, who: Json) -> Result:
        """Call the runtime method `name`, send its logs to the client, and return its result."""
        ids, steps = {"session_id": who["session_id"], "user_id": who["user_id"]}, 0
        caller = principal_in(context)
        events = getattr(self._runtime.stream, name)(
            **restricted(self._runtime, caller, given | ids)
        )
        async with aclosing(events):
            async for event in events:
                if event.type == "log" and not caller.is_customer:
                    await self.transports.log(context, event.data)
                    await context.session.report_progress(steps := steps + 1, message=event.text)
        result: Result = event.result
        return result


def _annotated(tool: Json) -> types.Tool:
    """Return a catalogue entry as an MCP tool, with hints if its effect class is declared."""
    is_read_only, is_declared = tool["effect"] == "read-only", tool["effect"] != "undeclared"
    hints = types.ToolAnnotations(
        read_only_hint=is_read_only,
        destructive_hint=tool["effect"] == "destructive",
        # A repeated MCP call is a new effect, even if the tool's own retries are idempotent.
        idempotent_hint=is_read_only,
    )
    return types.Tool(
        name=tool["name"],
        title=tool["title"],
        description=tool["description"],
        input_schema=tool["inputSchema"],
        annotations=hints if is_declared else None,
    )


def _form(context: Context, result: Result) -> types.ElicitRequestFormParams:
    """Return the elicitation form for a result's question."""
    if not (selection := result.selection):
        return approval_form(words_of(result))
    schema: Json = {"type": "object", "properties": {}, "required": []}
    if _needs_booleans(context, selection):
        schema["properties"] = {
            each.id: {"type": "boolean", "title": each.label, "default": False}
            for each in selection.options
        }
    else:
        schema |= {"properties": {"choice": _enum_schema(selection)}, "required": ["choice"]}
    return types.ElicitRequestFormParams(message=words_of(result), requested_schema=schema)


def _enum_schema(selection: Selection) -> Json:
    """Return MCP's titled single-select enum, or its titled multi-select enum for `many`."""
    options = [{"const": each.id, "title": each.label} for each in selection.options]
    if selection.many:
        return list_schema(selection, {"anyOf": options})
    return {"type": "string", "oneOf": options}


def _needs_booleans(context: Context, selection: Selection) -> bool:
    """Return whether a selection must be asked with one boolean field for each option.

    Forms could not hold a multi-select enum before the protocol's revision 2025-11-25.
    """
    return selection.many and not is_version_at_least(context.protocol_version, "2025-11-25")


def _booleans_as_choice(reply: types.ElicitResult) -> types.ElicitResult:
    """Return the reply to a form of booleans as if the form had held a multi-select enum."""
    ids = [id for id, value in (reply.content or {}).items() if value is True]
    return types.ElicitResult(action=reply.action, content={"choice": ids})


def _answer(question: str, reply: object) -> tuple[str, Json]:
    """Return the runtime call for an elicitation's reply. Without a reply, decline or cancel."""
    if question.startswith("eff_"):
        return "confirm", {"confirmation_id": question, "approve": is_approval(reply)}
    if isinstance(reply, types.ElicitResult) and reply.action == "accept":
        # The SDK has already refused a list of more than 1,000 ids.
        return "select", {"selection_id": question, "choice": (reply.content or {}).get("choice")}
    return "cancel", {"selection_id": question}


def _outcome(result: Result, results: list[Result]) -> types.CallToolResult:
    """Return the MCP reply for a call's last result. `results` holds all of the call's results."""
    named = {notice.effect_id for notice in result.notices if not result.replayed}
    own = [
        e.state
        for e in result.effects
        if e.tool == result.tool and (e.id not in named or e.state in ("scheduled", "pending"))
    ]
    has_run = result.status == "completed" and (result.data is not None or _is_accepted(own))
    words = result.message or ""
    for notice in result.notices:
        words = words.replace(notice.text, "")
    if result.status != "completed" or words.strip() not in ("", as_text(result.data).strip()):
        # The call failed, was declined, is held for review, or lacks an input.
        return _reply([types.TextContent(text=words_of(result))], results, is_error=not has_run)
    news = words_of(result.model_copy(update={"data": None, "message": None}))
    content = [*_blocks(result.data), *([types.TextContent(text=news)] if news else [])]
    structured = result.data if isinstance(result.data, dict) else None
    return _reply(content, results, structured_content=structured)


def _reply(
    content: list[types.ContentBlock], results: list[Result], **more: Any
) -> types.CallToolResult:
    """Return a reply with `content`, plus each notice in `results` that `content` leaves out.

    The runtime counts a notice as delivered once a result holds it, so none may be dropped here.
    """
    said = "\n".join(block.text for block in content if isinstance(block, types.TextContent))
    notices = {notice.effect_id: notice.text for each in results for notice in each.notices}
    unsaid = [types.TextContent(text=text) for text in notices.values() if text not in said]
    effects = {effect.id: effect.to_dict() for each in results for effect in each.effects}
    meta = {"onceward/effects": list(effects.values())}
    return types.CallToolResult(content=[*content, *unsaid], _meta=meta, **more)


def _is_accepted(states: Collection[str]) -> bool:
    """Return whether an effect has succeeded or has been accepted to be done later."""
    return not {"succeeded", "awaiting_review", "scheduled", "pending"}.isdisjoint(states)


def _blocks(data: Any) -> list[types.ContentBlock]:
    """Return a tool's data as text, unless the data is MCP content with a non-text block."""
    listed = data if isinstance(data, list) else [data]
    if listed and all(isinstance(each, dict) and "type" in each for each in listed):
        with suppress(ValidationError):
            blocks = _BLOCKS.validate_python(listed)
            if any(block.type != "text" for block in blocks):
                return blocks
    return [types.TextContent(text=as_text(data))]
