"""Serves one MCP server over both Streamable HTTP and SSE, as routes of a Starlette app.

The routes check no credential themselves. The AuthMiddleware around the app does.
"""

import warnings
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, get_args

import anyio
import mcp_types as types
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPDeprecationWarning
from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from onceward._base.distribution import installed_version
from onceward._base.json_values import Json
from onceward.server.access.principals import CUSTOMERS, Principal, check, principal_of

Context = ServerRequestContext[Any, Any]
CallTool = Callable[[Context, types.CallToolRequestParams], Awaitable[Any]]

_LEVELS = get_args(types.LoggingLevel)
_REMEMBERED_LEVELS = 10_000


class Transports:
    """An MCP server that lists the `tools` of each principal, and passes each tool call to `call`.

    `server` is the SDK's server, of the class `server_type`. Add other methods' handlers to it.
    """

    def __init__(
        self,
        name: str,
        tools: Callable[[Principal], list[types.Tool]],
        call: CallTool,
        server_type: type[Server[Any]] = Server,
    ) -> None:
        async def list_tools(context: Context, _: object) -> types.ListToolsResult:
            return types.ListToolsResult(tools=tools(principal_in(context)))

        self.server = server_type(
            name, version=installed_version(), on_list_tools=list_tools, on_call_tool=call
        )
        self.server.middleware.clear()  # The SDK's tracing spans would duplicate the turn's.
        self.server.add_request_handler(
            "logging/setLevel", types.SetLevelRequestParams, self._set_level
        )
        self._levels: OrderedDict[str, str] = OrderedDict()

    @asynccontextmanager
    async def mounted(self, site: Starlette, max_body: int) -> AsyncIterator[None]:
        """Add `/mcp`, `/sse` and `/messages/` to `site`. They work while the context is open."""
        manager = StreamableHTTPSessionManager(self.server, max_request_body_size=max_body)
        sse = SseServerTransport("/messages/", max_request_body_size=max_body)

        async def connect(scope: Scope, receive: Receive, send: Send) -> None:
            async with sse.connect_sse(scope, receive, send) as (reading, writing):
                await self.server.run(reading, writing, self.server.create_initialization_options())

        site.router.routes += [
            Route("/mcp", _AsgiApp(manager.handle_request), methods=["GET", "POST", "DELETE"]),
            Route("/sse", _AsgiApp(connect), methods=["GET"]),
            Route("/messages/", _AsgiApp(sse.handle_post_message), methods=["POST"]),
        ]
        async with manager.run():
            yield

    async def log(self, context: Context, entry: Json) -> None:
        """Send one of the runtime's log entries to the client."""
        data = {key: value for key, value in entry.items() if key not in ("level", "logger")}
        await self.send_log(context, entry["level"].lower(), data, entry["logger"])

    async def send_log(
        self, context: Context, level: types.LoggingLevel, data: Any, logger: str | None
    ) -> None:
        """Send a log message to the client, unless the message is below the level that it set."""
        if _LEVELS.index(level) < _LEVELS.index(self._levels.get(_connection(context), "debug")):
            return
        with warnings.catch_warnings(action="ignore", category=MCPDeprecationWarning):
            sending = context.session.send_log_message(level, data, logger, context.request_id)
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            await sending

    async def _set_level(
        self, context: Context, params: types.SetLevelRequestParams
    ) -> types.EmptyResult:
        if connection := _connection(context):
            self._levels[connection] = params.level
            if len(self._levels) > _REMEMBERED_LEVELS:
                self._levels.popitem(last=False)
        return types.EmptyResult()


class _AsgiApp:
    """Wraps an ASGI function, because Starlette treats a bare function as a request handler."""

    admits = ("service", *CUSTOMERS)

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        check(scope, self.admits)
        if user_id := principal_of(
            scope
        ).user_id:  # The SDK keeps others out of this user's sessions.
            scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=user_id, scopes=[]))
        await self._app(scope, receive, send)


def principal_in(context: Context) -> Principal:
    """Return who an MCP request is from. A client on stdio is a service."""
    return principal_of(context.request.scope if context.request else {})


def _connection(context: Context) -> str:
    """Return the id of the client's MCP session on any transport, or an empty string."""
    if not (request := context.request):
        return "stdio"
    found = request.headers.get("mcp-session-id") or request.query_params.get("session_id")
    return str(found or "")
