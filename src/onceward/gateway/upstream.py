"""Sends requests to one upstream, and says what a failed tool call proves."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, TextIO

import mcp_types as types
from mcp import MCPError
from mcp.shared.subscriptions import ServerEvent, ToolsListChanged

from onceward._base.json_values import Json, digest
from onceward._base.redaction import redact
from onceward.errors import ToolError, ToolFault
from onceward.gateway.client import Exchange, M, RelayingClient, as_json
from onceward.gateway.config import DEFAULT_TIMEOUT, ServerSettings
from onceward.gateway.relay import Caller
from onceward.tools.mcp.bridge import Bridge
from onceward.tools.mcp.connections import HttpServer, StdioServer
from onceward.tools.mcp.faults import fault_of
from onceward.tools.mcp.tool import HEADERS_KEY

MAX_PAGES = 1000
IDLE_SECONDS = 1800.0
"""How long a user's session with an HTTP upstream is kept, since it may hold their state."""
_MEANING = ("name", "description", "inputSchema", "outputSchema", "annotations")


class Upstream:
    """One MCP server behind the gateway. `on_event` and `only_client` are `RelayingClient`'s."""

    def __init__(
        self,
        settings: ServerSettings,
        on_event: Callable[[ServerEvent], None],
        only_client: Callable[[], Caller | None],
    ) -> None:
        self.name, self.settings = settings.name, settings
        self.capabilities = types.ServerCapabilities()
        self.instructions: str | None = None
        self.tools: dict[str, types.Tool] = {}
        self.prompts: dict[str, types.Prompt] = {}
        self._on_event = on_event
        entry, secrets = settings.entry, settings.secrets
        new_client = partial(
            RelayingClient, secrets=secrets, on_event=on_event, only_client=only_client
        )
        self._stderr = None if settings.url else _masked_stderr(secrets)
        self._server = (
            HttpServer(settings.url, entry.uses_sse(settings.url), new_client, IDLE_SECONDS)
            if settings.url
            else StdioServer(entry.command, settings.env, settings.folder, new_client, self._stderr)
        )

    @asynccontextmanager
    async def connect(
        self, user: str = "", headers: Json | None = None
    ) -> AsyncIterator[tuple[RelayingClient, Bridge | None]]:
        """Lend a connection, or raise a ToolError. `headers` are added to the configured ones."""
        every_header = self.settings.headers | (headers or {})
        async with self._server.connect(every_header, user) as (client, bridge):
            assert isinstance(client, RelayingClient)
            yield client, bridge

    async def read_lists(self, client: RelayingClient) -> None:
        """Bring `tools`, `prompts` and what the server says about itself up to date."""
        offered = client.server_capabilities
        async with asyncio.timeout(DEFAULT_TIMEOUT):
            tools = await every_item(client, client.list_tools, "tools") if offered.tools else []
            prompts = offered.prompts and await every_item(client, client.list_prompts, "prompts")
        self.capabilities = offered
        self.instructions = redact(client.instructions, self.settings.secrets)
        self.tools = {each.name: each for each in tools}
        self.prompts = {each.name: each for each in prompts or ()}

    def version_of(self, tool: types.Tool) -> str:
        """Return a hash of where the tool's calls go, and of all that says what they do.

        The description counts, since it is all that an upstream says about a tool's meaning.
        """
        entry, described = self.settings.entry, as_json(tool)
        place = self.settings.url or [entry.command, entry.env]
        return digest(place, [described.get(key) for key in _MEANING])

    async def call(
        self,
        tool: types.Tool,
        arguments: Json,
        *,
        exchange: Exchange,
        user: str,
        key: str | None,
        timeout: float,
        trusts_errors: bool,
    ) -> types.CallToolResult:
        """Call a tool once, if the upstream still defines it as `tool` does.

        Args:
            tool: The definition that the call was made for.
            arguments: The call's arguments.
            exchange: Names the client that answers the upstream's questions.
            user: The user on whose session with the upstream the call is made.
            key: The effect's idempotency key, which the upstream is given.
            timeout: The seconds that the caller will wait. Connecting may take half of them, so
                that a call which never left is not mistaken for one that got no answer.
            trusts_errors: Whether the config says that this tool's errors mean nothing happened.

        Raises:
            ToolError: If the call provably had no effect.
            ToolFault: If it may have had one.
        """
        headers = {"idempotency-key": key} if key else {}
        meta: Any = {HEADERS_KEY: headers} if headers and not self.settings.url else None
        params = types.CallToolRequestParams(name=tool.name, arguments=arguments, _meta=meta)
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(timeout / 2):
                    client, bridge = await stack.enter_async_context(self.connect(user, headers))
                    listed = await every_item(client, client.list_tools, "tools")
            except Exception as error:
                unreached = "The MCP server could not be reached, so nothing was sent."
                raise ToolError(unreached, retryable=True, diagnosis=self.why(error)) from None
            # An upstream need not announce a change, so look on the connection that is about to be
            # used.
            if {self.version_of(each) for each in listed if each.name == tool.name} != {
                self.version_of(tool)
            }:
                self._on_event(ToolsListChanged())
                raise ToolError("The tool's definition has changed, so nothing was sent.")
            try:
                request = types.CallToolRequest(params=params)
                return await client.send(request, types.CallToolResult, exchange)
            except Exception as error:
                self._on_event(ToolsListChanged())  # The server may be starting afresh.
                if exchange.has_begun:  # Not even a refusal proves anything now.
                    unfinished = "The MCP server began the call, and gave no result."
                    raise ToolFault(unfinished, diagnosis=self.why(error)) from None
                raise self._masked(fault_of(error, bridge, trusts_tool=trusts_errors)) from None

    async def forward(self, request: Any, result_type: type[M], caller: Caller) -> M:
        """Send a client's request that is not a tool call. Any failure raises an MCPError."""
        try:
            async with asyncio.timeout(DEFAULT_TIMEOUT), self.connect(caller.user) as (client, _):
                try:
                    return await client.send(request, result_type, Exchange(caller))
                except MCPError as error:
                    refusal = client.masked(error.error)  # The user's session is still good.
        except Exception as error:
            message = f"The server {self.name!r} gave no answer."
            raise MCPError(types.INTERNAL_ERROR, message) from error
        raise MCPError.from_error_data(refusal)

    def why(self, error: Exception) -> str:
        """Describe for operators why a request failed, with the secrets masked."""
        if isinstance(error, TimeoutError):
            return "It did not answer in time."
        diagnosis = error.diagnosis if isinstance(error, ToolFault) else None
        reason: str = redact(diagnosis or str(error) or type(error).__name__, self.settings.secrets)
        return reason

    def _masked(self, fault: ToolFault) -> ToolFault:
        message, diagnosis = redact([str(fault), fault.diagnosis], self.settings.secrets)
        return type(fault)(message, retryable=fault.retryable, diagnosis=diagnosis)

    async def close(self) -> None:
        await self._server.close()
        if self._stderr:
            self._stderr.close()


async def every_item(client: RelayingClient, list_page: Any, field: str) -> list[Any]:
    """Return the masked items of all the pages that one of the client's `list_` methods gives."""
    items: list[Any] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await list_page(cursor=cursor)
        items += map(client.masked, getattr(page, field))
        if not (cursor := page.next_cursor):
            return items
    raise ValueError(f"Its list of {field} has more than {MAX_PAGES} pages.")


def _masked_stderr(secrets: Collection[str]) -> TextIO:
    """Return a file for a child's standard error, whose lines reach ours with secrets masked."""
    reading, writing = os.pipe()

    def copy() -> None:
        with os.fdopen(reading, errors="replace") as lines:
            for line in lines:
                sys.stderr.write(redact(line, secrets))

    threading.Thread(target=copy, name="onceward-upstream-stderr", daemon=True).start()
    return os.fdopen(writing, "w")
