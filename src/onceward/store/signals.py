"""Wakes the readers of a topic once a transaction that changed it has been committed.

A signal carries no data, and can be lost. It only saves a reader from waiting for its next poll.
Readers in this process are woken directly, and those in others through a `Channel`.
"""

import asyncio
import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Protocol

CHANGES = "changes"
"""The topic of every move of an effect, and every act of staff."""
BATCH_SECONDS = 0.02
"""How long signals are gathered before they are sent to other processes together."""

Wake = Callable[[], object]
"""Wakes one reader. Any thread may call it."""


class Channel(Protocol):
    """Carries short texts between the processes that share a database."""

    def send(self, texts: list[str]) -> None: ...

    def listen(self, hear: Callable[[str], None]) -> None:
        """Start to call `hear`, from another thread, with each text. It is safe to repeat."""

    def close(self) -> None: ...


def of_session(session_id: str) -> str:
    """Return the topic of what is stored in a session, and of the session's effects."""
    return f"session {session_id}"


class Signals:
    """The readers of one database's topics in this process."""

    def __init__(self) -> None:
        self.channel: Channel | None = None
        self._readers: dict[str, set[Wake]] = {}
        self._unsent: dict[asyncio.AbstractEventLoop, set[str]] = {}
        self._sender = secrets.token_hex(4)

    @contextmanager
    def listening(self, topic: str, wake: Wake) -> Iterator[None]:
        """Call `wake` after each change to a topic, until the block ends."""
        if self.channel:
            self.channel.listen(self._hear)
        self._readers.setdefault(topic, set()).add(wake)
        try:
            yield
        finally:
            (readers := self._readers[topic]).discard(wake)
            if not readers:
                del self._readers[topic]

    def send(self, topics: Collection[str]) -> None:
        for topic in topics:
            self._wake(topic)
        if self.channel:
            if (loop := asyncio.get_running_loop()) not in self._unsent:
                loop.call_later(BATCH_SECONDS, self.flush)
            self._unsent.setdefault(loop, set()).update(topics)

    def flush(self) -> None:
        """Send to other processes what this event loop has gathered."""
        if (topics := self._unsent.pop(asyncio.get_running_loop(), None)) and self.channel:
            self.channel.send([f"{self._sender} {topic}" for topic in topics])

    def close(self) -> None:
        self.flush()
        if self.channel:
            self.channel.close()

    def _hear(self, text: str) -> None:
        sender, _, topic = text.partition(" ")
        if sender != self._sender:
            self._wake(topic)

    def _wake(self, topic: str) -> None:
        for wake in self._readers.get(topic, set()).copy():
            wake()


class Alarm:
    """An event that any thread can set, and that one task of the current event loop waits for."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def ring(self) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._event.set)

    async def wait(self, seconds: float | None = None) -> None:
        """Return once it has rung since the last wait, or after `seconds`."""
        timer = None if seconds is None else self._loop.call_later(seconds, self._event.set)
        try:
            await self._event.wait()
        finally:
            if timer:
                timer.cancel()
        self._event.clear()
