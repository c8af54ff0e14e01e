"""The log stream. A reader that falls behind misses entries, and never slows the server."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from datetime import UTC, datetime
from itertools import islice

from onceward._base.json_values import Json
from onceward.results import StreamEvent
from onceward.server.streaming import frame

KEPT = 2000
MAX_MESSAGE = 8000


class Logs:
    """The latest log entries of an app, kept in memory, which clients can also follow live."""

    def __init__(self) -> None:
        self.recent: deque[Json] = deque(maxlen=KEPT)
        self._count = 0
        self._changed = asyncio.Event()
        self._is_closed = False

    def hear(self, event: StreamEvent) -> None:
        """Record a runtime event if it is a log entry."""
        if event.type == "log":
            self._add(event.data | {"requestId": event.request_id})

    def note(self, logger: str, level: str, message: str) -> None:
        """Record an entry that belongs to no request."""
        entry = {"logger": logger, "level": level, "message": message}
        self._add(
            entry | {"timestamp": datetime.now(UTC).isoformat(), "sessionId": None, "userId": None}
        )

    def _add(self, entry: Json) -> None:
        self.recent.append(entry | {"message": entry["message"][:MAX_MESSAGE]})
        self._count += 1
        self._wake()

    def forget(self, is_erased: Callable[[Json], bool]) -> None:
        """Remove the entries for which `is_erased` returns true."""
        self.recent = deque((entry for entry in self.recent if not is_erased(entry)), KEPT)

    def of_session(self, session_id: str) -> list[Json]:
        return [entry for entry in self.recent if entry["sessionId"] == session_id]

    async def frames(self, session_id: str | None) -> AsyncGenerator[bytes, None]:
        """Yield new entries as server-sent events, for one session or for all, until `close`."""
        seen = self._count
        yield b":\n\n"  # This comment frame tells the client that the stream has started.
        while not self._is_closed:
            if seen == self._count:
                await self._changed.wait()
            fresh, seen = list(islice(reversed(self.recent), self._count - seen)), self._count
            for entry in reversed(fresh):
                if session_id in (None, entry["sessionId"]):
                    yield frame(entry, "notification/message")

    def close(self) -> None:
        """End every stream of `frames`."""
        self._is_closed = True
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
