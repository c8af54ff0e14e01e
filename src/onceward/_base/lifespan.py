"""Holding a context open in a task of its own, so that any task can close it, in any order."""

import asyncio
from contextlib import AbstractAsyncContextManager
from typing import Any

from onceward._base.logs import log


class Lifespan:
    def __init__(self, *, is_quiet: bool = False) -> None:
        self._is_quiet = is_quiet
        self._leaving = asyncio.Event()
        self._holder: asyncio.Task[None] | None = None

    async def enter(self, context: AbstractAsyncContextManager[Any]) -> Any:
        entered: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold(context, entered))
        try:
            return await entered
        except asyncio.CancelledError:
            self._holder.cancel()
            raise

    async def leave(self) -> None:
        self._leaving.set()
        if self._holder:
            await asyncio.wait([self._holder])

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
