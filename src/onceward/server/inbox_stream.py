"""The staff stream, which keeps a client's copy of the inbox equal to the stored one.

The inbox is read once for all the readers in a process, and each is sent what differs from its own
copy. So there is nothing to resume: a client that reconnects is sent the whole inbox again.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator

from onceward._base.json_values import Json
from onceward.errors import OncewardError
from onceward.ledger.ledger import Ledger
from onceward.server.streaming import frame
from onceward.store import signals

POLL_SECONDS = 1.0
MIN_PAUSE_SECONDS = 0.1
READING_SHARE = 0.1
"""The most of its time that a process spends in reading the inbox."""

Items = dict[tuple[str, str], Json]
"""The items by their kind and id."""


class InboxStream:
    """`hand_offs` gives the conversations that wait for staff, if the ledger is an app's."""

    def __init__(
        self, ledger: Ledger, hand_offs: Callable[[], Awaitable[list[Json]]] | None = None
    ) -> None:
        self._ledger = ledger
        self._hand_offs = hand_offs
        self._readers: set[signals.Alarm] = set()
        self._following: asyncio.Task[None] | None = None
        self._items: Items | None = None
        self._is_closed = False

    async def frames(self) -> AsyncGenerator[bytes, None]:
        """Yield an `item` for each item, then `ready`, then an `item` or `removed` for each change.

        The stream ends if the inbox cannot be read, so that no client trusts a stale copy.
        """
        self._readers.add(alarm := signals.Alarm())
        if not self._following or self._following.done():
            self._items, self._following = None, asyncio.create_task(self._follow())
        following, sent = self._following, None
        try:
            while not (self._is_closed or following.done()):
                if (items := self._items) is not None and items is not sent:
                    ready = frame({"type": "ready"}, "ready") if sent is None else b""
                    yield b"".join(_differences(sent or {}, items)) + ready
                    sent = items
                await alarm.wait()
        finally:
            self._readers.discard(alarm)
            if not self._readers and following is self._following:
                self._following = None
                following.cancel()

    def close(self) -> None:
        """End every stream."""
        self._is_closed = True
        self._wake_readers()

    async def _follow(self) -> None:
        changed = signals.Alarm()
        try:
            with self._ledger.internal.resources.database.listening(signals.CHANGES, changed.ring):
                while True:
                    began = time.monotonic()
                    if (items := await self._read()) != self._items:
                        self._items = items
                        self._wake_readers()
                    seconds = time.monotonic() - began
                    await asyncio.sleep(max(MIN_PAUSE_SECONDS, min(seconds / READING_SHARE, 5)))
                    await changed.wait(POLL_SECONDS)
        except OncewardError:
            return
        finally:
            self._wake_readers()

    async def _read(self) -> Items:
        items = [each.to_dict() for each in await self._ledger.inbox()]
        items += await self._hand_offs() if self._hand_offs else []
        return {(each["kind"], each["id"]): each for each in items}

    def _wake_readers(self) -> None:
        for each in self._readers:
            each.ring()


def _differences(old: Items, new: Items) -> Iterator[bytes]:
    for kind, id in (key for key in old if key not in new):
        yield frame({"type": "removed", "kind": kind, "id": id}, "removed")
    for item in (item for key, item in new.items() if old.get(key) != item):
        yield frame({"type": "item", "item": item}, "item")
