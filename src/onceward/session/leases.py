"""Holding sessions: waiting for one that is busy, and keeping what is held alive."""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from onceward._base.logs import log
from onceward.definition.settings import SessionSettings
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import effects
from onceward.session import sessions
from onceward.store.database import Database, Sql, T

Waiting = Callable[[], AbstractAsyncContextManager[Any]]
"""Wraps each wait, so that a caller who has gone can end it."""


class Leases:
    def __init__(self, database: Database, settings: SessionSettings) -> None:
        self._database = database
        self._settings = settings
        self._locks: dict[Hashable, asyncio.Lock] = {}
        self._callers: Counter[Hashable] = Counter()
        self._sessions: set[sessions.Lease] = set()
        self._overdue: set[str] = set()
        self._timer: tuple[asyncio.AbstractEventLoop, asyncio.TimerHandle] | None = None

    def deadline(self) -> float:
        """When a call that starts waiting now gives up."""
        return asyncio.get_running_loop().time() + self._settings.wait_ms / 1000

    @asynccontextmanager
    async def in_line(
        self, key: Hashable, deadline: float, waiting: Waiting
    ) -> AsyncIterator[None]:
        """Queue this process's callers in their order, so that only the first polls the store."""
        lock = self._locks.setdefault(key, asyncio.Lock())
        self._callers[key] += 1
        try:
            if self._callers[key] == 1:
                await lock.acquire()
            else:
                await self._wait_for(lock, deadline, waiting)
            try:
                yield
            finally:
                lock.release()
        finally:
            self._callers[key] -= 1
            if not self._callers[key]:
                del self._callers[key], self._locks[key]

    async def _wait_for(self, lock: asyncio.Lock, deadline: float, waiting: Waiting) -> None:
        try:
            async with asyncio.timeout_at(deadline), waiting():
                await lock.acquire()
        except TimeoutError:
            raise self._busy() from None

    async def when_free(
        self, attempt: Callable[[Sql], T | None], deadline: float, waiting: Waiting = nullcontext
    ) -> T:
        """Repeat a transaction until it finds its session free."""
        pause, clock = 0.005, asyncio.get_running_loop().time
        began = deadline - self._settings.wait_ms / 1000
        while not (result := await self._database.write(attempt, waited=clock() - began)):
            if clock() >= deadline:
                raise self._busy()
            async with waiting():
                await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 0.1)
        return result

    def _busy(self) -> OncewardError:
        seconds = self._settings.wait_ms / 1000
        message = f"Another call has kept this session busy for {seconds:g} s. Try again."
        return OncewardError(ErrorCode.SESSION_BUSY, message)

    def keep(self, held: sessions.Lease | str) -> None:
        """Renew a session's lease, or an overdue effect's sign of life, until it is let go."""
        if isinstance(held, str):
            self._overdue.add(held)
        else:
            self._sessions.add(held)
        self._schedule()

    def let_go(self, held: sessions.Lease | str) -> None:
        (self._overdue if isinstance(held, str) else self._sessions).discard(held)

    def stop(self) -> None:
        self._sessions.clear()
        self._overdue.clear()
        if self._timer:
            self._timer[1].cancel()

    def _schedule(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._timer or self._timer[0] is not loop:
            self._timer = loop, loop.call_later(self._settings.lease_ms / 3000, self._renew)

    def _renew(self) -> None:
        leases, overdue, ms = list(self._sessions), list(self._overdue), self._settings.lease_ms

        def renew_all(sql: Sql) -> None:
            sessions.renew(sql, leases, ms)
            effects.keep_running(sql, overdue, ms)

        if leases or overdue:
            self._database.write(renew_all, urgent=True).add_done_callback(self._renewed)
        else:
            self._timer = None

    def _renewed(self, renewal: "asyncio.Future[None]") -> None:
        if error := renewal.exception():
            log.warning("Leases could not be renewed. %s", error)
        self._timer = None
        self._schedule()
