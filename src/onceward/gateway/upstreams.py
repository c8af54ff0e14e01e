"""Starts the upstreams, and keeps the catalogue and the ledger in step with what they offer."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from mcp.shared.subscriptions import PromptsListChanged, ServerEvent, ToolsListChanged

from onceward._base.background import BackgroundTasks
from onceward._base.logs import log
from onceward.config.mistakes import Mistakes
from onceward.gateway.catalogue import Catalogue
from onceward.gateway.config import DEFAULT_TIMEOUT, Settings
from onceward.gateway.relay import Caller
from onceward.gateway.upstream import Upstream
from onceward.gateway.watcher import Watcher
from onceward.ledger import Ledger

CHANGED = "The tool's definition changed while the call was waiting."
REMOVED = "The tool is no longer offered."


class Upstreams:
    """All the servers behind the gateway.

    Args:
        settings: The gateway's settings.
        ledger: The ledger, which is told of each tool so that staff reviews can run it.
        publish: Tells the gateway's clients that a list or a resource has changed.
        only_client: Returns the gateway's client, if the gateway can have no other.
    """

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        publish: Callable[[ServerEvent], None],
        only_client: Callable[[], Caller | None],
    ) -> None:
        self._settings, self._ledger, self._publish = settings, ledger, publish
        self.all = [
            Upstream(each, partial(self._hear, each.name), only_client) for each in settings.servers
        ]
        self.watchers = {each.name: Watcher(each, self._update) for each in self.all}
        self.catalogue = Catalogue({}, {})

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Connect to every upstream, and follow their changes while the context is open.

        Raises:
            OncewardError: If an upstream cannot be reached, or does not fit the settings.
        """
        async with AsyncExitStack() as stack:
            for upstream in self.all:
                stack.push_async_callback(upstream.close)
            mistakes = Mistakes(self._settings.document)
            await asyncio.gather(*(_read_first_lists(each, mistakes) for each in self.all))
            mistakes.raise_any()
            catalogue = self.catalogue.updated(self.all)
            for problem in catalogue.problems:
                mistakes.add(*problem)
            mistakes.raise_any()
            self._adopt(catalogue)
            await self._void_outdated(before=catalogue)
            watching = BackgroundTasks()
            stack.push_async_callback(watching.wait)
            stack.callback(watching.cancel)
            for watcher in self.watchers.values():
                watching.spawn(watcher.run())
            yield

    async def _void_outdated(self, before: Catalogue) -> None:
        """Cancel every waiting effect that was proposed for another definition of its tool.

        A tool that this gateway has never offered may belong to another that shares its database.
        """
        for effect in await self._ledger.internal.outdated():
            if effect.tool in self.catalogue.tools:
                await self._ledger.cancel(effect.id, reason=CHANGED)
            elif effect.tool in before.tools:
                await self._ledger.cancel(effect.id, reason=REMOVED)

    def _hear(self, name: str, event: ServerEvent) -> None:
        if isinstance(event, ToolsListChanged | PromptsListChanged):
            self.watchers[name].look_again()  # Clients are told once the new list has been read.
        else:
            self._publish(event)

    async def _update(self) -> None:
        before, after = self.catalogue, self.catalogue.updated(self.all)
        if after == before:
            return
        for problem in set(after.problems) - set(before.problems):
            log.warning("%s: %s", ".".join(map(str, problem.place)), problem.message)
        self._adopt(after)
        try:
            await self._void_outdated(before)
        finally:
            if after.tools != before.tools:
                self._publish(ToolsListChanged())
            if after.prompts != before.prompts:
                self._publish(PromptsListChanged())

    def _adopt(self, catalogue: Catalogue) -> None:
        for tool in self.catalogue.tools.values():
            if not tool.is_read_only:
                self._ledger.internal.unregister(tool.name)
        for tool in catalogue.tools.values():
            if not tool.is_read_only:
                self._ledger.internal.register(tool.spec)
        self.catalogue = catalogue


async def _read_first_lists(upstream: Upstream, mistakes: Mistakes) -> None:
    try:
        async with asyncio.timeout(DEFAULT_TIMEOUT), upstream.connect() as (client, _):
            await upstream.read_lists(client)
    except Exception as error:
        message = f"The server could not be reached. {upstream.why(error)}"
        mistakes.add(("servers", upstream.name), message)
