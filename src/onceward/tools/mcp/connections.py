"""Connections to MCP servers, over HTTP or to a child process.

A server must be used from one event loop only. Each connection is held open by a task of its own,
because the SDK's task groups must be entered and left by the same task.
"""

import asyncio
import atexit
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent import futures
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import aiohttp
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from onceward._base import http_pool
from onceward._base.lifespan import Lifespan
from onceward._base.threads import submit
from onceward.errors import ToolError
from onceward.tools.mcp.bridge import MAX_BYTES, Bridge
from onceward.tools.mcp.faults import status_to_report

IDLE_SECONDS = 60.0
MAX_IDLE = 32
TIME_TO_PROBE = 5.0
TIME_TO_CLOSE_AT_EXIT = 5.0
_IDEMPOTENCY_HEADER = "idempotency-key"

_unclosed: "set[StdioServer | HttpServer]" = set()


NewClient = Callable[[Any], Client]
"""Takes a transport, and returns the SDK's client for it."""


def plain_client(transport: Any) -> Client:
    """Return a client that offers the server no capabilities and ignores its notifications."""
    return Client(transport, cache=None, validate_tool_results=False)


class Connection(NamedTuple):
    """An open connection to an MCP server."""

    client: Client
    bridge: Bridge | None
    """The transport of the client's HTTP requests, or None for a child process."""


class _IdleConnection(NamedTuple):
    owner: tuple[str, Mapping[str, str]]
    """The user and the headers with which the connection was opened."""
    connection: Connection
    holder: Lifespan
    expiry: asyncio.TimerHandle


class HttpServer:
    """A pool of connections to the MCP server at a URL.

    A connection stays open between calls, and is reused only by a call with the same user and
    headers, apart from the idempotency key. No user's call goes on a session that another user's
    token opened.
    """

    def __init__(
        self,
        url: str,
        uses_sse: bool,
        new_client: NewClient = plain_client,
        idle_seconds: float | None = None,
    ) -> None:
        self._url = url
        self._uses_sse = uses_sse
        self._new_client = new_client
        self._idle_seconds = idle_seconds or IDLE_SECONDS
        self._idle: list[_IdleConnection] = []
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def connect(
        self, headers: Mapping[str, str], user: str = ""
    ) -> AsyncIterator[Connection]:
        """Lend a connection for one call. If the call raises, the connection is closed."""
        _unclosed.add(self)
        session_headers = {
            name: value for name, value in headers.items() if name != _IDEMPOTENCY_HEADER
        }
        owner = user, session_headers
        connection, holder = await self._reused(owner) or await self._opened(session_headers)
        assert connection.bridge
        connection.bridge.begin_call({k: v for k, v in headers.items() if k == _IDEMPOTENCY_HEADER})
        try:
            yield connection
        except BaseException:
            await asyncio.shield(self._close(holder))
            raise
        expiry = asyncio.get_running_loop().call_later(self._idle_seconds, self._close_oldest)
        self._idle.append(_IdleConnection(owner, connection, holder, expiry))
        if len(self._idle) > MAX_IDLE:
            self._close_oldest()

    async def close(self) -> None:
        while self._idle:
            self._close_oldest()
        await asyncio.gather(*self._closing)
        _unclosed.discard(self)

    async def _reused(self, owner: object) -> tuple[Connection, Lifespan] | None:
        """Return an idle connection that has this owner and still works, if there is one."""
        if not (idle := next((i for i in reversed(self._idle) if i.owner == owner), None)):
            return None
        self._idle.remove(idle)
        idle.expiry.cancel()
        is_alive = False
        try:
            with suppress(Exception):  # the server may have restarted, or ended the session
                async with asyncio.timeout(TIME_TO_PROBE):
                    is_alive = await _is_alive(idle.connection.client)
        finally:
            if not is_alive:
                self._close(idle.holder)
        return (idle.connection, idle.holder) if is_alive else None

    async def _opened(self, headers: Mapping[str, str]) -> tuple[Connection, Lifespan]:
        holder, http = Lifespan(is_quiet=True), http_pool.new_client()
        bridge = Bridge(http)
        client = await _connected(holder, self._session(http, bridge, headers), bridge)
        return Connection(client, bridge), holder

    def _close_oldest(self) -> None:
        oldest = self._idle.pop(0)
        oldest.expiry.cancel()
        self._close(oldest.holder)

    def _close(self, holder: Lifespan) -> asyncio.Task[None]:
        self._closing.add(task := asyncio.create_task(holder.leave()))
        task.add_done_callback(self._closing.discard)
        return task

    @asynccontextmanager
    async def _session(
        self, http_session: aiohttp.ClientSession, bridge: Bridge, headers: Mapping[str, str]
    ) -> AsyncIterator[Client]:
        def http(**_: Any) -> httpx2.AsyncClient:
            return httpx2.AsyncClient(transport=bridge, headers=headers, trust_env=False)

        limit: dict[str, Any] = {"max_sse_event_size": MAX_BYTES}
        transport = (
            sse_client(self._url, httpx_client_factory=http, **limit)  # type: ignore[arg-type]
            if self._uses_sse
            else streamable_http_client(self._url, http_client=http(), **limit)
        )
        async with http_session, self._new_client(transport) as client:
            yield client


class StdioServer:
    """An MCP server in a child process, which serves every call and is restarted if it dies."""

    def __init__(
        self,
        command: Sequence[str],
        env: dict[str, str],
        folder: Path,
        new_client: NewClient = plain_client,
        stderr: TextIO | None = None,
    ) -> None:
        self._parameters = StdioServerParameters(
            command=command[0], args=[*command[1:]], env=env, cwd=folder
        )
        self._new_client = new_client
        self._stderr = stderr
        self._starting = asyncio.Lock()
        self._holder = Lifespan(is_quiet=True)
        self._client: Client | None = None

    @asynccontextmanager
    async def connect(
        self, headers: Mapping[str, str], user: str = ""
    ) -> AsyncIterator[Connection]:
        """Lend the connection that all users share. `headers` is unused, since stdio has none."""
        async with self._starting:
            if not (self._client and await _is_alive(self._client)):
                await self.close()
                _unclosed.add(self)
                self._holder = Lifespan(is_quiet=True)
                transport = (
                    stdio_client(self._parameters, self._stderr)
                    if self._stderr
                    else stdio_client(self._parameters)
                )
                self._client = await _connected(self._holder, self._new_client(transport))
            client = self._client
        yield Connection(client, None)

    async def close(self) -> None:
        self._client = None
        await self._holder.leave()
        _unclosed.discard(self)


@atexit.register
def _close_the_rest() -> None:
    """Stop the servers and end the sessions of runtimes that were never disposed."""
    closing = [submit(each.close()) for each in list(_unclosed)]
    futures.wait(closing, TIME_TO_CLOSE_AT_EXIT)


if hasattr(os, "register_at_fork"):  # a forked process must leave its parent's servers alone
    os.register_at_fork(after_in_child=_unclosed.clear)


async def _is_alive(client: Client) -> bool:
    """Return whether the server still answers.

    A connection is probed before it is reused. Otherwise a call to a server that died while idle
    would be recorded as `unknown`, though it cannot have run.
    """
    try:
        await client.list_tools()
    except ConnectionClosedError:
        return False
    return True


async def _connected(holder: Lifespan, session: Any, bridge: Bridge | None = None) -> Client:
    """Open a session, or raise a ToolError, since no tool call has been sent yet."""
    try:
        client: Client = await holder.enter(session)
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        status = bridge.status if bridge else None
        is_answer = status and status >= 300
        diagnosis = f"It answered {status}." if is_answer else str(error).partition("\n")[0]
        unreached = http_pool.unreached("The MCP server", error)
        reported = status_to_report(status)
        raise ToolError(unreached, status=reported, retryable=True, diagnosis=diagnosis) from None
    return client
