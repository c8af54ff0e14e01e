"""The staff stream, which keeps a client's copy of the inbox equal to the stored one.

The inbox is read once for all the readers in a process, and each is sent what differs from its own
copy. So there is nothing to resume: a client that reconnects is sent the whole inbox again.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import NamedTuple

from onceward._base.json_values import Json
from onceward.errors import OncewardError
from onceward.ledger import inbox, owners
from onceward.ledger.ledger import Ledger
from onceward.server.streaming import frame
from onceward.store import signals

POLL_SECONDS = 1.0
MIN_PAUSE_SECONDS = 0.1
READING_SHARE = 0.1
"""The most of its time that a process spends in reading the inbox."""

HandOffs = Callable[[], Awaitable[tuple[list[Json], int]]]
"""Gives the conversations that have waited longest for staff, and how many wait in all."""


class _Contents(NamedTuple):
    items: dict[tuple[str, str], Json]
    """The items by their kind and id."""
    totals: dict[str, int]
    """How many wait in all, for each kind that has more than its oldest items here."""


class InboxStream:
    """A ledger that has no app has no `hand_offs`."""

    def __init__(self, ledger: Ledger, hand_offs: HandOffs | None = None) -> None:
        self._ledger = ledger
        self._hand_offs = hand_offs
        self._readers: set[signals.Alarm] = set()
        self._following: asyncio.Task[None] | None = None
        self._contents: _Contents | None = None
        self._is_closed = False

    async def frames(self) -> AsyncGenerator[bytes, None]:
        """Yield an `item` for each item, then `ready`, then an `item` or `removed` for each change.

        The stream ends if the inbox cannot be read, so that no client trusts a stale copy.
        """
        self._readers.add(alarm := signals.Alarm())
        if not self._following or self._following.done():
            self._contents, self._following = None, asyncio.create_task(self._follow())
        following, sent = self._following, None
        try:
            while not (self._is_closed or following.done()):
                if (contents := self._contents) is not None and contents is not sent:
                    ready = frame({"type": "ready"}, "ready") if sent is None else b""
                    yield b"".join(_differences(sent or _Contents({}, {}), contents)) + ready
                    sent = contents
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
                    if (contents := await self._read()) != self._contents:
                        self._contents = contents
                        self._wake_readers()
                    seconds = time.monotonic() - began
                    await asyncio.sleep(max(MIN_PAUSE_SECONDS, min(seconds / READING_SHARE, 5)))
                    await changed.wait(POLL_SECONDS)
        except OncewardError:
            return
        finally:
            self._wake_readers()

    async def _read(self) -> _Contents:
        ledger = self._ledger.internal.resources
        items = [each.to_dict() for each in await self._ledger.inbox()]
        totals, owner_of = await ledger.database.read(
            lambda sql: (inbox.totals(sql, ledger.now()), owners.by_key(sql, ledger.now()))
        )
        if self._hand_offs:
            conversations, totals["hand_off"] = await self._hand_offs()
            items += conversations
        for item in items:
            # A conversation can be handed off again, and then starts with no owner.
            occasion = str(item["since"]) if item["kind"] == "hand_off" else ""
            item["key"] = owners.key_of(item["kind"], item["id"], occasion)
            item["owner"] = owner_of.get(item["key"])
        return _Contents(
            {(each["kind"], each["id"]): each for each in items},
            {kind: count for kind, count in totals.items() if count > inbox.MAX_OF_A_KIND},
        )

    def _wake_readers(self) -> None:
        for each in self._readers:
            each.ring()


def _differences(old: _Contents, new: _Contents) -> Iterator[bytes]:
    for kind, id in (key for key in old.items if key not in new.items):
        yield frame({"type": "removed", "kind": kind, "id": id}, "removed")
    for item in (item for key, item in new.items.items() if old.items.get(key) != item):
        yield frame({"type": "item", "item": item}, "item")
    if new.totals != old.totals:
        yield frame({"type": "totals", "totals": new.totals}, "totals")
