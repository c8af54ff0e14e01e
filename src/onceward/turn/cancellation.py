"""Whether anyone still waits for a turn. When they go, waits end. Commits and effects do not."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from onceward.errors import ErrorCode, OncewardError


class CancelScope:
    def __init__(self) -> None:
        self.is_gone = False
        self._wait: asyncio.Timeout | None = None

    def leave(self) -> None:
        if self._wait and not self.is_gone:
            self._wait.reschedule(0)
        self.is_gone = True

    def check(self) -> None:
        if self.is_gone:
            raise timed_out()

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        """Mark a step that is safe to break off."""
        self.check()
        try:
            async with asyncio.timeout(None) as self._wait:
                yield
        except TimeoutError:
            self.check()
            raise
        finally:
            self._wait = None


def timed_out() -> OncewardError:
    message = (
        "The turn was stopped before it finished. An action that had started runs to its end, "
        "and the next result reports it."
    )
    return OncewardError(ErrorCode.SESSION_TURN_TIMEOUT, message)
