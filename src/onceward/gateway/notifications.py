"""Tells clients that a list or a resource has changed, in either generation of the protocol.

A client of the stateless protocol opens a `subscriptions/listen` stream and says what it wants to
hear. An older client hears of every changed list on its session, and subscribes to each resource.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.connection import Connection
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_to_notification

from onceward._base.background import BackgroundTasks
from onceward.gateway.watcher import Watcher
from onceward.mcp.transports import Context

WatcherOf = Callable[[Context, str], Awaitable[Watcher]]
"""Takes a request and a URI, and returns the watcher of the upstream that has the resource."""

TIME_TO_NOTIFY = 10.0


@dataclass
class _Session:
    """A client of the older protocols."""

    context: Context
    subscriptions: dict[str, Watcher] = field(default_factory=dict)


class Notifications:
    """The clients that listen for changes."""

    def __init__(self, watcher_of: WatcherOf) -> None:
        self._watcher_of = watcher_of
        self._bus = InMemorySubscriptionBus()
        self._streams = ListenHandler(self._bus)
        self._sessions: dict[Connection, _Session] = {}
        self._tasks = BackgroundTasks()

    @property
    def sessions(self) -> list[Context]:
        """A context for each connected client of the older protocols, outside any request."""
        return [each.context for each in self._sessions.values()]

    def add_to(self, server: Server[Any], *, has_subscriptions: bool) -> None:
        """Add the handlers. `has_subscriptions` is whether some upstream offers subscriptions."""
        server.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._welcome
        )
        add = server.add_request_handler
        add("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        if has_subscriptions:
            add("resources/subscribe", types.SubscribeRequestParams, self._subscribe)
            add("resources/unsubscribe", types.UnsubscribeRequestParams, self._unsubscribe)

    def publish(self, event: ServerEvent) -> None:
        """Tell each client that wants to know. A slow client holds up no other."""
        self._tasks.spawn(self._bus.publish(event))
        for session in self._sessions.values():
            if not isinstance(event, ResourceUpdated) or event.uri in session.subscriptions:
                self._tasks.spawn(_notify(session.context, event))

    def end_streams(self) -> None:
        """End the `subscriptions/listen` streams, which would otherwise hold up a shutdown."""
        self._streams.close()

    async def close(self) -> None:
        self._tasks.cancel()
        await self._tasks.wait()

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> Any:
        """Serve a stream. Its acknowledgement names the resources that could be subscribed to."""
        async with AsyncExitStack() as stack:
            uris = []
            for uri in params.notifications.resource_subscriptions or ():
                with suppress(MCPError):
                    stack.callback(self._let_go, uri, await self._subscribed(context, uri))
                    uris.append(uri)
            params.notifications.resource_subscriptions = uris
            return await self._streams(context, params)

    async def _welcome(self, context: Context, _: types.NotificationParams) -> None:
        self._session(context)

    async def _subscribe(self, context: Context, params: types.SubscribeRequestParams) -> Any:
        session, watcher = self._session(context), await self._subscribed(context, params.uri)
        if earlier := session.subscriptions.get(params.uri):
            self._let_go(params.uri, earlier)
        session.subscriptions[params.uri] = watcher
        return types.EmptyResult()

    async def _unsubscribe(self, context: Context, params: types.UnsubscribeRequestParams) -> Any:
        if watcher := self._session(context).subscriptions.pop(params.uri, None):
            await watcher.unsubscribe(params.uri)
        return types.EmptyResult()

    async def _subscribed(self, context: Context, uri: str) -> Watcher:
        watcher = await self._watcher_of(context, uri)
        await watcher.subscribe(uri)
        return watcher

    def _let_go(self, uri: str, watcher: Watcher) -> None:
        self._tasks.spawn(watcher.unsubscribe(uri))

    def _session(self, context: Context) -> _Session:
        # The SDK gives a low-level handler no public way to learn that its client has gone.
        connection = context.session._connection
        if connection not in self._sessions:
            self._sessions[connection] = _Session(context)
            connection.exit_stack.callback(self._forget, connection)
        return self._sessions[connection]

    def _forget(self, connection: Connection) -> None:
        for uri, watcher in self._sessions.pop(connection).subscriptions.items():
            self._let_go(uri, watcher)


async def _notify(context: Context, event: ServerEvent) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(TIME_TO_NOTIFY):
            await context.session.send_notification(event_to_notification(event, {}))
