"""Tracks whether the caller is still waiting for a turn.

If the caller disconnects or times out, model calls and read-only tools are cancelled. Commits and
started effects always finish.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from onceward.errors import ErrorCode, OncewardError


class CancelScope:
    def __init__(self) -> None:
        self.is_cancelled = False
        self._wait: asyncio.Timeout | None = None

    def cancel(self) -> None:
        """Record that the caller has gone, and end the current cancellable step, if any."""
        if self._wait and not self.is_cancelled:
            self._wait.reschedule(0)
        self.is_cancelled = True

    def check(self) -> None:
        """Raise SESSION_TURN_TIMEOUT if the caller has gone."""
        if self.is_cancelled:
            raise timed_out()

    @asynccontextmanager
    async def cancellable(self) -> AsyncIterator[None]:
        """Mark a step that is safe to interrupt."""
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
