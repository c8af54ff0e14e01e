"""Makes one tool of an MCP server into a tool of the app.

The server's annotations can make the tool stricter than the app declared, but never more lenient.
All traffic with the server runs on the background loop, so callers on different event loops share
one server process or one pool of connections.
"""

import asyncio
from collections.abc import Sequence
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
from onceward.tools.http.message import Parts, cookie_header
from onceward.tools.http.urls import checked_url
from onceward.tools.mcp.server import Server

if TYPE_CHECKING:
    from mcp_types import CallToolResult, Tool, ToolAnnotations

    from onceward.tools.mcp.connections import HttpServer, StdioServer

TIME_TO_LIST = 30.0
MAX_IMAGES = 4
MAX_IMAGE_CHARS = 5_000_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
HEADERS_KEY = "onceward/headers"
"""The key in a request's `_meta` under which a stdio server gets what would be HTTP headers."""

Links = dict[str, "StdioServer | HttpServer"]
"""The servers that an app's tools share, keyed by a digest of the URL or the command."""


class McpBackend:
    """Opens, calls and closes one tool of an MCP server.

    Tools that are given the same `links` share a server's process or connections.
    """

    def __init__(self, name: str, server: Server, env: Env, folder: Path, links: Links) -> None:
        require_extra("An MCP tool", "mcp", "httpx2", "mcp", "mcp_types")
        self._name, self._remote_name = name, server.tool or name
        self._server = server
        self._credentials = Credentials(name, server.auth, env, None, server.allow_insecure_http)
        self._url = server.url and checked_url(
            expanded(server.url, env), server.allow_insecure_http
        )
        self._env = {key: expanded(value, env) for key, value in server.env.items()}
        self._folder = folder
        self._links = links

    @property
    def fields(self) -> Json:
        """The fields of the tool's ToolSpec that this backend supplies."""
        written = {name: source.value for name, source in self._server.headers.items()}
        return {
            "run": self._run,
            "open": self._open,
            "close": self._close,
            "admit": self._credentials.admit,
            "needs_token": self._credentials.needs_token,
            "values": self._server.headers,
            "target": [self._url, self._server.model_dump(mode="json")],
            "secrets": (*self._credentials.secrets, *secrets_in(self._env | written)),
        }

    @property
    def _shared_server(self) -> "StdioServer | HttpServer":
        from onceward.tools.mcp.connections import HttpServer, StdioServer

        if self._url:
            where = self._url, self._server.uses_sse(self._url)
            return self._links.setdefault(digest(where), HttpServer(*where))
        child = StdioServer(self._server.command, self._env, self._folder)
        return self._links.setdefault(digest(self._server.command, self._env), child)

    async def _open(self, declared: ToolSpec) -> ToolSpec:
        """Complete the declared tool from the server's list of tools.

        If the list cannot be fetched, a tool that declares its schema and effect is used as it is.
        """
        has_schema = "properties" in declared.input_schema
        try:
            listed = await on_background_loop(self._list_tools())
        except Exception as error:
            reason = str(error) or f"The MCP server gave no list within {TIME_TO_LIST:g} s"
            if isinstance(error, ToolFault) and error.diagnosis:
                reason += f" {error.diagnosis}"
            if not has_schema or declared.effect is EffectClass.UNDECLARED:
                advice = "To start without its list, give the tool an input_schema and an effect."
                raise ValueError(f"{reason.rstrip('.')}. {advice}") from None
            log.warning("%s is taken as it is declared. %s", self._name, reason)
            return declared
        if not (remote_tool := listed.get(self._remote_name)):
            raise ValueError(unknown_name("tool of its server", self._remote_name, listed))
        return replace(
            _stricter(declared, remote_tool.annotations) if remote_tool.annotations else declared,
            description=declared.description or remote_tool.description or "",
            input_schema=declared.input_schema if has_schema else remote_tool.input_schema,
        )

    async def _list_tools(self) -> "dict[str, Tool]":
        server, headers = self._shared_server, _as_headers(await self._credentials.parts(None))
        async with asyncio.timeout(TIME_TO_LIST), server.connect(headers) as (client, _):
            pages = [await client.list_tools()]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
        return {tool.name: tool for page in pages for tool in page.tools}

    async def _run(self, arguments: Json) -> Any:
        call = current.get()
        headers = {k.lower(): as_text(v) for k, v in call.values.items() if v is not None}
        async with self._credentials.used_by(call.request) as credentials:
            headers |= _as_headers(credentials)
            if call.idempotency_key:
                headers["idempotency-key"] = call.idempotency_key
            result = await on_background_loop(self._call(arguments, headers))
        if result.is_error:  # the tool may have failed halfway, as with any exception
            raise ToolRaised(as_text(content_of(result)))
        images: list[Any] = [block for block in result.content if _is_shown(block)][:MAX_IMAGES]
        kept = call.request.images if call.images is None else call.images
        kept += [f"data:{each.mime_type};base64,{each.data}" for each in images]
        return content_of(result, images)

    async def _call(self, arguments: Json, headers: dict[str, str]) -> "CallToolResult":
        from onceward.tools.mcp.faults import fault_of

        meta: Any = None if self._url else {HEADERS_KEY: headers}
        async with self._shared_server.connect(headers) as (client, bridge):
            try:
                return await client.call_tool(self._remote_name, arguments, meta=meta)
            except Exception as error:
                raise fault_of(error, bridge) from None

    async def _close(self) -> None:
        while self._links:
            await on_background_loop(self._links.popitem()[1].close())


def _as_headers(credentials: Parts) -> dict[str, str]:
    return credentials["headers"] | cookie_header(credentials["cookies"])


def _stricter(tool: ToolSpec, hints: "ToolAnnotations") -> ToolSpec:
    """Apply those of the server's annotations that add a confirmation or forbid retries."""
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


def _is_shown(block: Any) -> bool:
    """Return whether a block of a result is an image of a size and a type that models take."""
    is_image = block.type == "image" and block.mime_type in _IMAGE_TYPES
    return is_image and len(block.data) <= MAX_IMAGE_CHARS


def content_of(result: "CallToolResult", images: Sequence[Any] = ()) -> Any:
    """Return a result's structured content, or else its text, parsed if the text is JSON."""
    texts = [
        getattr(getattr(block, "resource", block), "text", None)
        or ("[image]" if block in images else f"[{block.type} left out]")
        for block in result.content
    ]
    structured = result.structured_content
    if len(texts) == 1 and texts[0].startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            # The SDK has rounded any long decimal in `structured`, but the text copy is exact.
            if structured is None:
                return numbers.loads(texts[0], str)
            if orjson.loads(texts[0]) == structured:
                structured = numbers.loads(texts[0], str)
    if structured is None:
        return "\n".join(texts)
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    return structured["result"] if is_wrapped else structured
