"""Follows an upstream's changes on a connection that stays open, and reconnects when it is lost."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import mcp_types as types
from mcp.client.subscriptions import Subscription, SubscriptionLost
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from onceward._base.lifespan import Lifespan
from onceward._base.logs import log
from onceward._base.retry import backoff
from onceward.gateway.client import RelayingClient
from onceward.gateway.upstream import Upstream

POLL_SECONDS = 30.0
"""How often the lists are read when no change is announced."""
TIME_TO_SUBSCRIBE = 10.0
_LISTS = ""
"""The topic for changes of the lists. Every other topic is the URI of a resource."""


class Watcher:
    """Keeps an upstream's lists and subscriptions up to date, and awaits `on_lists` after a read.

    The notifications themselves reach the `on_event` of the upstream.
    """

    def __init__(self, upstream: Upstream, on_lists: Callable[[], Awaitable[None]]) -> None:
        self._upstream = upstream
        self._on_lists = on_lists
        self._client: RelayingClient | None = None
        self._subscribers: Counter[str] = Counter()
        self._topics: dict[str, Lifespan] = {}
        self._changing_topics = asyncio.Lock()
        self._is_due = asyncio.Event()
        self._has_lost_topic = False
        self._failures = 0

    def look_again(self) -> None:
        """Read the lists now, without waiting for the next poll."""
        self._is_due.set()

    async def run(self) -> None:
        """Watch until cancelled."""
        while True:
            try:
                async with self._upstream.connect() as (client, _):
                    await self._watch(client)
            except Exception as error:
                name, reason = self._upstream.name, self._upstream.why(error)
                log.warning("The gateway lost the server %r, and will reconnect. %s", name, reason)
            await asyncio.sleep(backoff(self._failures, first=0.5, longest=POLL_SECONDS))
            self._failures += 1

    async def subscribe(self, uri: str) -> None:
        """Count one more subscriber to a resource. Raise an MCPError if the upstream refuses."""
        async with self._changing_topics:
            if self._client and uri not in self._topics:
                await self._follow(self._client, uri)
            self._subscribers[uri] += 1

    async def unsubscribe(self, uri: str) -> None:
        """Count one subscriber less, and end the subscription if that was the last."""
        async with self._changing_topics:
            self._subscribers -= Counter([uri])
            if uri not in self._subscribers and (topic := self._topics.pop(uri, None)):
                await topic.leave()

    async def _watch(self, client: RelayingClient) -> None:
        try:
            async with self._changing_topics:
                self._client, self._has_lost_topic = client, False
                for topic in (_LISTS, *self._subscribers):
                    with suppress(Exception):  # One refusal must not stop the rest.
                        await self._follow(client, topic)
            while not self._has_lost_topic:
                self._is_due.clear()
                await self._upstream.read_lists(client)
                await self._on_lists()
                try:
                    await asyncio.wait_for(self._is_due.wait(), POLL_SECONDS)
                except TimeoutError:
                    self._failures = 0  # The connection has lasted.
        finally:
            self._client = None
            async with self._changing_topics:
                await asyncio.gather(*(each.leave() for each in self._topics.values()))
                self._topics.clear()

    async def _follow(self, client: RelayingClient, topic: str) -> None:
        is_stateless = client.protocol_version in MODERN_PROTOCOL_VERSIONS
        holder = Lifespan(is_quiet=True)
        async with asyncio.timeout(TIME_TO_SUBSCRIBE):
            await holder.enter((self._listening if is_stateless else _subscribed)(client, topic))
        self._topics[topic] = holder

    @asynccontextmanager
    async def _listening(self, client: RelayingClient, topic: str) -> AsyncIterator[None]:
        is_lists = topic == _LISTS
        async with client.listen(
            tools_list_changed=is_lists,
            prompts_list_changed=is_lists,
            resources_list_changed=is_lists,
            resource_subscriptions=[] if is_lists else [topic],
        ) as events:
            draining = asyncio.create_task(self._drain(events))
            try:
                yield
            finally:
                draining.cancel()

    async def _drain(self, events: Subscription) -> None:
        """Wait for a stream to end, and then reconnect, unless the upstream offered no events."""
        with suppress(SubscriptionLost):
            async for _ in events:
                pass
        if events.honored.model_dump(exclude_none=True):
            self._has_lost_topic = True
            self.look_again()


@asynccontextmanager
async def _subscribed(client: RelayingClient, topic: str) -> AsyncIterator[None]:
    """Follow a topic on the older protocols, which announce changes of lists unasked."""
    if topic == _LISTS:
        if client.server_capabilities.logging:
            everything = types.SetLevelRequestParams(level="debug")  # Each client sets its own.
            await client.session.send_request(
                types.SetLevelRequest(params=everything), types.EmptyResult
            )
        yield
        return
    subscribe = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=topic))
    await client.session.send_request(subscribe, types.EmptyResult)
    yield
    unsubscribe = types.UnsubscribeRequest(params=types.UnsubscribeRequestParams(uri=topic))
    await client.session.send_request(unsubscribe, types.EmptyResult, TIME_TO_SUBSCRIBE)
