"""Waiting for a session that another call has leased.

A runtime may be used from several event loops. A lock belongs to one loop, so each loop has its
own. Between loops, as between processes, the lease in the database decides.
"""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Unpack

from onceward._base import retry
from onceward._base.per_loop import PerLoop
from onceward.definition.settings import SessionSettings
from onceward.errors import ErrorCode, OncewardError
from onceward.store.database import Database, Lightness, Sql, T

Waiting = Callable[[], AbstractAsyncContextManager[Any]]
"""A context manager that wraps each wait, so that the wait ends if the caller disconnects."""


@dataclass
class _LoopState:
    """The waiting callers of one event loop."""

    locks: dict[Hashable, asyncio.Lock] = field(default_factory=dict)
    callers: Counter[Hashable] = field(default_factory=Counter)


class Leases:
    def __init__(self, database: Database, settings: SessionSettings) -> None:
        self._database = database
        self._settings = settings
        self._loops = PerLoop(_LoopState)

    def deadline(self) -> float:
        """Return the loop time at which a call that starts waiting now will give up."""
        return asyncio.get_running_loop().time() + self._settings.wait_ms / 1000

    @asynccontextmanager
    async def in_line(
        self, key: Hashable, deadline: float, waiting: Waiting
    ) -> AsyncIterator[None]:
        """Queue the callers of one session in order, so that only the first polls the database."""
        here = self._loops.here()
        lock = here.locks.setdefault(key, asyncio.Lock())
        here.callers[key] += 1
        try:
            if here.callers[key] == 1:
                await lock.acquire()
            else:
                await self._wait_for(lock, deadline, waiting)
            try:
                yield
            finally:
                lock.release()
        finally:
            here.callers[key] -= 1
            if not here.callers[key]:
                del here.callers[key], here.locks[key]

    async def _wait_for(self, lock: asyncio.Lock, deadline: float, waiting: Waiting) -> None:
        try:
            async with asyncio.timeout_at(deadline), waiting():
                await lock.acquire()
        except TimeoutError:
            raise self._busy() from None

    async def when_free(
        self,
        attempt: Callable[[Sql], T | None],
        deadline: float,
        waiting: Waiting = nullcontext,
        **how: Unpack[Lightness],
    ) -> T:
        """Repeat a transaction until it returns a value, which means that its session was free."""
        pauses, clock = retry.pauses(first=0.005, longest=0.1), asyncio.get_running_loop().time
        began = deadline - self._settings.wait_ms / 1000
        while not (result := await self._database.write(attempt, waited=clock() - began, **how)):
            if clock() >= deadline:
                raise self._busy()
            async with waiting():
                await asyncio.sleep(next(pauses) * random.uniform(0.5, 1))
        return result

    def _busy(self) -> OncewardError:
        seconds = self._settings.wait_ms / 1000
        message = f"Another call has kept this session busy for {seconds:g} s. Try again."
        return OncewardError(ErrorCode.SESSION_BUSY, message)
