"""The readers of session streams in this process, and what wakes them.

A signal wakes a reader at once. One poll for all the readers finds what no signal reported: a write
by another process on SQLite or behind a pooler, and what the clock does to an effect or a session.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from onceward._base.clock import Clock
from onceward.errors import OncewardError
from onceward.results import SessionUpdate, StreamEvent
from onceward.session import updates
from onceward.session.updates import Version
from onceward.store import signals
from onceward.store.database import Database

POLL_SECONDS = 0.5
POLL_SHARE = 0.05
"""The most of its time that a process spends in polls. With many readers, they become rarer."""
POLL_BATCH = 200
MAX_PROVISIONAL = 4096
"""The most pieces of text that wait for a slow reader. The stored message has all of it."""


class Reader:
    """One open stream."""

    def __init__(self, user_id: str | None) -> None:
        self.user_id = user_id
        self.version: Version | None = None
        """The session's version when the reader last looked."""
        self.may_be_behind = False
        self._alarm = signals.Alarm()
        self._provisional: deque[SessionUpdate] = deque()

    def wake(self) -> None:
        """Have the reader look at the database again."""
        self.may_be_behind = True
        self._alarm.ring()

    def offer(self, update: SessionUpdate) -> None:
        if len(self._provisional) < MAX_PROVISIONAL:
            self._provisional.append(update)
            self._alarm.ring()

    def take_provisional(self) -> list[SessionUpdate]:
        return [self._provisional.popleft() for _ in range(len(self._provisional))]

    async def wait(self) -> None:
        await self._alarm.wait()


class Readers:
    def __init__(self, database: Database, now: Clock) -> None:
        self.is_closed = False
        self._database = database
        self._now = now
        self._by_session: dict[str, set[Reader]] = {}
        self._polling: asyncio.Task[None] | None = None

    @contextmanager
    def added(self, session_id: str, user_id: str | None) -> Iterator[Reader]:
        """Return a reader that is woken when the session may have changed."""
        self._by_session.setdefault(session_id, set()).add(reader := Reader(user_id))
        if not self._polling or self._polling.done() or self._polling.get_loop().is_closed():
            self._polling = asyncio.create_task(self._poll())
        try:
            with self._database.listening(signals.of_session(session_id), reader.wake):
                yield reader
        finally:
            (others := self._by_session[session_id]).discard(reader)
            if not others:
                del self._by_session[session_id]
            if not self._by_session:
                self._stop_polling()

    def has(self, session_id: str) -> bool:
        return session_id in self._by_session

    def relay(self, user_id: str | None, event: StreamEvent) -> None:
        """Pass the text of a user's running turn to those who may read its session."""
        kind = "text" if event.type == "draft" else event.type  # all text is provisional here
        if kind not in ("text", "filler", "retracted") or not self.has(event.session_id):
            return
        update = SessionUpdate(type=kind, text=event.text, request_id=event.request_id)
        for reader in self._by_session.get(event.session_id, set()).copy():
            if reader.user_id in (None, user_id or ""):
                reader.offer(update)

    def close(self) -> None:
        """End every stream."""
        self.is_closed = True
        self._stop_polling()
        for readers in list(self._by_session.values()):
            for reader in readers.copy():
                reader.wake()

    def _stop_polling(self) -> None:
        if (task := self._polling) and not task.get_loop().is_closed():
            task.get_loop().call_soon_threadsafe(task.cancel)
        self._polling = None

    async def _poll(self) -> None:
        seconds = 0.0
        while True:
            await asyncio.sleep(max(POLL_SECONDS, min(seconds / POLL_SHARE, 10)))
            began, ids = time.monotonic(), list(self._by_session)
            with suppress(OncewardError):
                for first in range(0, len(ids), POLL_BATCH):
                    await self._wake_those_behind(ids[first : first + POLL_BATCH])
            seconds = time.monotonic() - began

    async def _wake_those_behind(self, ids: list[str]) -> None:
        found = await self._database.read(
            partial(updates.versions, session_ids=ids, now=self._now())
        )
        for session_id in ids:
            version = found.get(session_id)
            for reader in self._by_session.get(session_id, set()).copy():
                if reader.version != version or (version and version.unplaced > 0):
                    reader.wake()
