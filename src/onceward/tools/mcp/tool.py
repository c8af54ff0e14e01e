"""One tool of an MCP server. What the server says of it can only make it stricter."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from onceward._base import numbers
from onceward._base.json_values import Json, as_text, digest
from onceward._base.logs import log
from onceward._base.redaction import secrets_in
from onceward._base.suggestions import unknown_name
from onceward._base.threads import on_background_loop
from onceward.context import current
from onceward.definition.specs import EffectClass, ToolSpec
from onceward.definition.variables import Env, expanded
from onceward.errors import ToolFault, ToolRaised, require_extra
from onceward.tools.http.credentials import Credentials
from onceward.tools.http.message import checked_url
from onceward.tools.mcp.server import Server

if TYPE_CHECKING:
    from mcp_types import CallToolResult, Tool, ToolAnnotations

    from onceward.tools.mcp.links import Child, Remote

TIME_TO_LIST = 30.0
HEADERS_KEY = "onceward/headers"
"""Where in `_meta` a command finds what a URL would get as headers."""

Links = dict[str, "Child | Remote"]


class McpBackend:
    def __init__(self, name: str, server: Server, env: Env, folder: Path, links: Links) -> None:
        """Tools that are given the same `links` share a server's process or connections."""
        require_extra("An MCP tool", "mcp", "httpx2", "mcp", "mcp_types")
        self._name, self._remote_name = name, server.tool or name
        self._server = server
        self._credentials = Credentials(name, server.auth, env)
        self._url = server.url and checked_url(
            expanded(server.url, env), server.allow_insecure_http
        )
        self._env = {key: expanded(value, env) for key, value in server.env.items()}
        self._folder = folder
        self._links = links

    @property
    def fields(self) -> Json:
        """Its part of a ToolSpec."""
        written = {name: source.value for name, source in self._server.headers.items()}
        return {
            "run": self._run,
            "open": self._open,
            "close": self._close,
            "admit": self._credentials.admit,
            "values": self._server.headers,
            "target": [self._url, self._server.model_dump(mode="json")],
            "secrets": (*self._credentials.secrets, *secrets_in(self._env | written)),
        }

    @property
    def _link(self) -> "Child | Remote":
        from onceward.tools.mcp.links import Child, Remote

        if self._url:
            where = self._url, self._server.uses_sse(self._url)
            return self._links.setdefault(digest(where), Remote(*where))
        child = Child(self._server.command, self._env, self._folder)
        return self._links.setdefault(digest(self._server.command, self._env), child)

    async def _open(self, declared: ToolSpec) -> ToolSpec:
        has_schema = "properties" in declared.input_schema
        try:
            listed = await on_background_loop(self._listed())
        except Exception as error:
            reason = str(error) or f"The MCP server gave no list within {TIME_TO_LIST:g} s"
            if isinstance(error, ToolFault) and error.diagnosis:
                reason += f" {error.diagnosis}"
            if not has_schema or declared.effect is EffectClass.UNDECLARED:
                advice = "To start without its list, give the tool an input_schema and an effect."
                raise ValueError(f"{reason.rstrip('.')}. {advice}") from None
            log.warning("%s is taken as it is declared. %s", self._name, reason)
            return declared
        if not (theirs := listed.get(self._remote_name)):
            raise ValueError(unknown_name("tool of its server", self._remote_name, listed))
        return replace(
            _stricter(declared, theirs.annotations) if theirs.annotations else declared,
            description=declared.description or theirs.description or "",
            input_schema=declared.input_schema if has_schema else theirs.input_schema,
        )

    async def _listed(self) -> "dict[str, Tool]":
        link, headers = self._link, self._credentials.headers(None)
        async with asyncio.timeout(TIME_TO_LIST), link.connect(headers) as (client, _):
            pages = [await client.list_tools()]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
        return {tool.name: tool for page in pages for tool in page.tools}

    async def _run(self, arguments: Json) -> Any:
        scope = current.get()
        headers = {k.lower(): as_text(v) for k, v in scope.values.items() if v is not None}
        headers |= self._credentials.headers(scope.request.token)
        if scope.idempotency_key:
            headers["idempotency-key"] = scope.idempotency_key
        result = await on_background_loop(self._call(arguments, headers))
        if result.is_error:  # which may have come halfway, so it is like any tool's exception
            raise ToolRaised(as_text(_content(result)))
        return _content(result)

    async def _call(self, arguments: Json, headers: dict[str, str]) -> "CallToolResult":
        from onceward.tools.mcp.faults import fault_of

        meta: Any = None if self._url else {HEADERS_KEY: headers}
        async with self._link.connect(headers) as (client, bridge):
            try:
                return await client.call_tool(self._remote_name, arguments, meta=meta)
            except Exception as error:
                raise fault_of(error, bridge) from None

    async def _close(self) -> None:
        while self._links:
            await on_background_loop(self._links.popitem()[1].close())


def _stricter(tool: ToolSpec, hints: "ToolAnnotations") -> ToolSpec:
    if hints.destructive_hint and not hints.read_only_hint:
        asked = tool.confirmation.model_copy(update={"required": None})
        tool = replace(tool, effect=EffectClass.DESTRUCTIVE, confirmation=asked)
    elif hints.read_only_hint is False and not tool.is_declared_effect:
        asked = tool.confirmation.model_copy(update={"required": None})
        tool = replace(tool, effect=EffectClass.SIDE_EFFECT, confirmation=asked)
    if not tool.is_read_only and (hints.idempotent_hint is False or not tool.retry.idempotent):
        once = tool.retry.model_copy(update={"idempotent": False, "attempts": 1})
        tool = replace(tool, retry=once)
    return tool


def _content(result: "CallToolResult") -> Any:
    texts = [
        getattr(getattr(block, "resource", block), "text", None) or f"[{block.type} left out]"
        for block in result.content
    ]
    structured = result.structured_content
    if len(texts) == 1 and texts[0].startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            # The SDK has rounded any long decimal in `structured`. Its copy as text is exact.
            if structured is None:
                return numbers.loads(texts[0], str)
            if orjson.loads(texts[0]) == structured:
                structured = numbers.loads(texts[0], str)
    if structured is None:
        return "\n".join(texts)
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    return structured["result"] if is_wrapped else structured
