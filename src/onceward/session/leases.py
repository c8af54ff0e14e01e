"""Waiting for a busy session, and renewing the leases that this process holds.

A runtime may be used from several event loops. Locks and timers belong to one loop, so each loop
has its own. Between loops, as between processes, the lease in the database decides.
"""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from onceward._base.logs import log
from onceward.definition.settings import SessionSettings
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import effects
from onceward.session import sessions
from onceward.store.database import Database, Sql, T

Waiting = Callable[[], AbstractAsyncContextManager[Any]]
"""A context manager that wraps each wait, so that the wait ends if the caller disconnects."""


@dataclass
class _LoopState:
    """The waiting callers, the held leases and the renewal timer of one event loop."""

    locks: dict[Hashable, asyncio.Lock] = field(default_factory=dict)
    callers: Counter[Hashable] = field(default_factory=Counter)
    held: set[sessions.Lease | str] = field(default_factory=set)
    timer: asyncio.TimerHandle | None = None


class Leases:
    def __init__(self, database: Database, settings: SessionSettings) -> None:
        self._database = database
        self._settings = settings
        self._loops: dict[asyncio.AbstractEventLoop, _LoopState] = {}

    def _here(self) -> _LoopState:
        if (loop := asyncio.get_running_loop()) not in self._loops:
            for closed in [each for each in self._loops.copy() if each.is_closed()]:
                self._loops.pop(closed, None)
            self._loops[loop] = _LoopState()
        return self._loops[loop]

    def deadline(self) -> float:
        """Return the loop time at which a call that starts waiting now will give up."""
        return asyncio.get_running_loop().time() + self._settings.wait_ms / 1000

    @asynccontextmanager
    async def in_line(
        self, key: Hashable, deadline: float, waiting: Waiting
    ) -> AsyncIterator[None]:
        """Queue the callers of one session in order, so that only the first polls the database."""
        here = self._here()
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
        self, attempt: Callable[[Sql], T | None], deadline: float, waiting: Waiting = nullcontext
    ) -> T:
        """Repeat a transaction until it returns a value, which means that its session was free."""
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
        """Keep renewing a session's lease, or a running effect's, until `let_go` is called."""
        here = self._here()
        here.held.add(held)
        self._schedule(here)

    def let_go(self, held: sessions.Lease | str) -> None:
        self._here().held.discard(held)

    def stop(self) -> None:
        """Renew nothing any more. A timer that still fires finds no work."""
        for state in self._loops.copy().values():
            state.held.clear()

    def _schedule(self, here: _LoopState) -> None:
        if not here.timer:
            delay = self._settings.lease_ms / 3000
            here.timer = asyncio.get_running_loop().call_later(delay, self._renew, here)

    def _renew(self, here: _LoopState) -> None:
        held, ms = here.held.copy(), self._settings.lease_ms

        def renew_all(sql: Sql) -> None:
            sessions.renew(sql, [each for each in held if not isinstance(each, str)], ms)
            effects.keep_running(sql, [each for each in held if isinstance(each, str)], ms)

        def renewed(renewal: "asyncio.Future[None]") -> None:
            if error := renewal.exception():
                log.warning("Leases could not be renewed. %s", error)
            here.timer = None
            self._schedule(here)

        if held:
            self._database.write(renew_all, urgent=True).add_done_callback(renewed)
        else:
            here.timer = None
