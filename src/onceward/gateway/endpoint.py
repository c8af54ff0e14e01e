"""Assembles the gateway's MCP server from its parts."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions

from onceward.gateway.calls import STATUS, ToolCalls
from onceward.gateway.config import Settings
from onceward.gateway.notifications import Notifications
from onceward.gateway.paging import page_of
from onceward.gateway.passthrough import Passthrough
from onceward.gateway.relay import Caller, Relay
from onceward.gateway.upstreams import Upstreams
from onceward.gateway.watcher import Watcher
from onceward.ledger import Ledger
from onceward.mcp.transports import Context, Transports


class Endpoint:
    """The MCP server that clients connect to. `transports` serves it while `running` is open.

    `has_one_client` is true on stdio. What an upstream sends outside any call, such as a request
    for the roots, can then go to that client.
    """

    def __init__(self, settings: Settings, ledger: Ledger, *, has_one_client: bool = False) -> None:
        self._has_one_client = has_one_client
        self.transports = Transports(
            settings.app, lambda _: self._tools(), self._call, _AnnouncingServer
        )
        self.notifications = Notifications(self._watcher_of)
        self._relay = Relay(settings.app, self.transports.send_log)
        self._upstreams = Upstreams(settings, ledger, self.notifications.publish, self._only_client)
        self._calls = ToolCalls(ledger, self._upstreams, self._relay)
        self._passthrough = Passthrough(self._upstreams, self._relay)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Connect to the upstreams, and offer what they do. Raise as `Upstreams.running` does."""
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._upstreams.running())
            stack.push_async_callback(self.notifications.close)
            stack.push_async_callback(self._relay.close)
            self._add_handlers(self.transports.server)
            yield

    def _add_handlers(self, server: Server[Any]) -> None:
        upstreams = self._upstreams.all
        server.instructions = (
            "\n\n".join(e.instructions for e in upstreams if e.instructions) or None
        )
        server.get_tool_input_schema = self._input_schema
        server.add_request_handler("tools/list", types.PaginatedRequestParams, self._list_tools)
        self._passthrough.add_to(server)
        resources = (each.capabilities.resources for each in upstreams)
        self.notifications.add_to(
            server, has_subscriptions=any(r and r.subscribe for r in resources)
        )
        if self._has_one_client:
            server.add_notification_handler(
                "notifications/roots/list_changed", types.NotificationParams, self._roots_changed
            )

    def _tools(self) -> list[types.Tool]:
        return [STATUS, *(each.listed for each in self._upstreams.catalogue.tools.values())]

    def _input_schema(self, name: str) -> dict[str, Any] | None:
        """Spares the SDK from listing every page of tools before each call."""
        tool = self._upstreams.catalogue.tools.get(name)
        return tool.remote.input_schema if tool else None

    async def _list_tools(self, _: Context, params: types.PaginatedRequestParams) -> Any:
        tools, cursor = page_of(self._tools(), params.cursor)
        return types.ListToolsResult(tools=tools, next_cursor=cursor)

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> Any:
        return await self._calls.call(context, params)

    async def _watcher_of(self, context: Context, uri: str) -> Watcher:
        upstream = await self._passthrough.owner_of(uri, self._relay.caller(context))
        return self._upstreams.watchers[upstream.name]

    def _only_client(self) -> Caller | None:
        sessions = self.notifications.sessions
        return self._relay.caller(sessions[0]) if self._has_one_client and sessions else None

    async def _roots_changed(self, *_: object) -> None:
        for upstream in self._upstreams.all:
            with suppress(Exception):  # An upstream that is down asks again when it starts.
                async with upstream.connect() as (client, _bridge):
                    await client.announce_new_roots()


class _AnnouncingServer(Server[Any]):
    """A server that tells clients of the older protocols that it announces changed lists."""

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(True, True, True))
