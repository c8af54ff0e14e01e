"""Connections to MCP servers. Each lives in a task of its own, as the SDK's task groups need."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from agent_core import pool
from agent_runtime.errors import ToolError
from agent_runtime.lifespan import Lifespan
from agent_runtime.tools.mcp.bridge import MAX_BYTES, Bridge


class Link(NamedTuple):
    client: Client
    bridge: Bridge | None
    """What carries its HTTP requests. A command has none."""


class Remote:
    """Each call has a connection of its own, with its own user's headers."""

    def __init__(self, url: str, uses_sse: bool) -> None:
        self._url = url
        self._uses_sse = uses_sse

    @asynccontextmanager
    async def connect(self, headers: Mapping[str, str]) -> AsyncIterator[Link]:
        holder, bridge = Lifespan(is_quiet=True), Bridge(await pool.client(fresh=True))
        try:
            yield Link(await _connected(holder, self._session(bridge, headers), bridge), bridge)
        finally:
            await holder.leave()

    async def close(self) -> None:
        """Nothing is kept open."""

    @asynccontextmanager
    async def _session(self, bridge: Bridge, headers: Mapping[str, str]) -> AsyncIterator[Client]:
        def http(**_: Any) -> httpx2.AsyncClient:
            return httpx2.AsyncClient(transport=bridge, headers=headers, trust_env=False)

        limit: dict[str, Any] = {"max_sse_event_size": MAX_BYTES}
        transport = (
            sse_client(self._url, httpx_client_factory=http, **limit)  # type: ignore[arg-type]
            if self._uses_sse
            else streamable_http_client(self._url, http_client=http(), **limit)
        )
        async with _client(transport) as client:
            yield client


class Child:
    """One process serves every call, and is started again if it has gone."""

    def __init__(self, command: Sequence[str], env: dict[str, str], folder: Path) -> None:
        self._how = StdioServerParameters(
            command=command[0], args=[*command[1:]], env=env, cwd=folder
        )
        self._starting = asyncio.Lock()
        self._holder = Lifespan(is_quiet=True)
        self._client: Client | None = None

    @asynccontextmanager
    async def connect(self, headers: Mapping[str, str]) -> AsyncIterator[Link]:
        async with self._starting:
            if not (self._client and await _is_alive(self._client)):
                await self.close()
                self._holder = Lifespan(is_quiet=True)
                self._client = await _connected(self._holder, _client(stdio_client(self._how)))
            client = self._client
        yield Link(client, None)

    async def close(self) -> None:
        self._client = None
        await self._holder.leave()


def _client(transport: Any) -> Client:
    return Client(transport, cache=None, validate_tool_results=False)


async def _is_alive(client: Client) -> bool:
    """Asked first, so that a server that died while idle makes no effect unknown."""
    try:
        await client.list_tools()
    except ConnectionClosedError:
        return False
    return True


async def _connected(holder: Lifespan, session: Any, bridge: Bridge | None = None) -> Client:
    try:
        client: Client = await holder.enter(session)
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        status = bridge and bridge.status
        is_answer = status and status >= 300
        diagnosis = f"It answered {status}." if is_answer else str(error).partition("\n")[0]
        unreached = "The MCP server could not be reached."
        raise ToolError(unreached, retryable=True, diagnosis=diagnosis) from None
    return client
