"""Holding an async context manager open in a task of its own.

Many context managers must be left by the task that entered them. This lets any task close them.
"""

import asyncio
from contextlib import AbstractAsyncContextManager
from typing import Any

from onceward._base.background import wait_for_tasks
from onceward._base.logs import log


class Lifespan:
    def __init__(self, *, is_quiet: bool = False) -> None:
        """With `is_quiet`, an exception on leaving the context is not logged."""
        self._is_quiet = is_quiet
        self._leaving = asyncio.Event()
        self._holder: asyncio.Task[None] | None = None

    @property
    def has_ended(self) -> bool:
        """Whether the context was entered and has been left, as when its event loop ended."""
        return bool(self._holder and self._holder.done())

    async def enter(self, context: AbstractAsyncContextManager[Any]) -> Any:
        """Enter the context, and return its value."""
        entered: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold(context, entered))
        try:
            return await entered
        except asyncio.CancelledError:
            self._holder.cancel()
            raise

    async def leave(self) -> None:
        """Leave the context. Any event loop may call this."""
        if self._holder and not self._holder.get_loop().is_closed():
            self._holder.get_loop().call_soon_threadsafe(self._leaving.set)
            await wait_for_tasks([self._holder])

    async def _hold(
        self, context: AbstractAsyncContextManager[Any], entered: "asyncio.Future[Any]"
    ) -> None:
        try:
            async with context as value:
                entered.set_result(value)
                await self._leaving.wait()
        except Exception as error:
            if not entered.done():
                entered.set_exception(error)
            elif not self._is_quiet:
                log.error("A lifespan ended with %s", type(error).__name__)
