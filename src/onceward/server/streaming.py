"""Slow and streamed responses. If the client disconnects, their work is cancelled."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing, asynccontextmanager
from typing import Any

import orjson
from fastapi import Response
from starlette.types import Receive, Scope, Send

HEARTBEAT = 15.0
"""Seconds between the comments that keep a proxy from closing a quiet stream."""

MAX_READY = 64
"""How many frames may wait for a slow client before no more are made."""

STREAMS: Any = {200: {"content": {"text/event-stream": {}}}}
"""The `responses` of a route that streams, for the OpenAPI document."""


def frame(data: object, event: str | None = None, id: str | None = None) -> bytes:
    """Encode `data` as JSON in one server-sent event, with the name and the id that are given."""
    head = b"event: %s\n" % event.encode() if event else b""
    if id:
        head += b"id: %s\n" % id.encode()
    return b"%sdata: %s\n\n" % (head, orjson.dumps(data))


class Later(Response):
    """A response that `work` produces. `work` is cancelled if the client disconnects first."""

    def __init__(self, work: Coroutine[Any, Any, Response]) -> None:
        super().__init__()
        self._work = work

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with _while_connected(receive):
            await (await self._work)(scope, receive, send)


class EventStream(Response):
    """A response that streams `frames` as server-sent events, with heartbeats in between."""

    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[bytes, None], **headers: str) -> None:
        super().__init__(
            headers={"cache-control": "no-store", "x-accel-buffering": "no", **headers}
        )
        del self.headers["content-length"]
        self._frames = frames

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        def write(body: bytes, *, more: bool = True) -> Awaitable[None]:
            return send({"type": "http.response.body", "body": body, "more_body": more})

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        async with _while_connected(receive, lambda: write(b":\n\n")), aclosing(self._frames):
            await _write_in_batches(self._frames, write)
        await write(b"", more=False)


async def _write_in_batches(
    frames: AsyncIterator[bytes], write: Callable[[bytes], Awaitable[None]]
) -> None:
    """Join the frames that are ready together into one write, so that a busy server makes fewer.

    The writer is a task only while there is something to write, so a quiet stream has none.
    """
    ready: list[bytes] = []
    writer: asyncio.Task[None] | None = None

    async def write_what_is_ready() -> None:
        while ready:
            batch = b"".join(ready)
            ready.clear()
            await write(batch)

    try:
        async for each in frames:
            if writer and (writer.done() or len(ready) >= MAX_READY):
                await writer
                writer = None
            ready.append(each)
            writer = writer or asyncio.create_task(write_what_is_ready())
    except asyncio.CancelledError:
        if writer:
            writer.cancel()
        raise
    finally:
        if writer:
            await writer


@asynccontextmanager
async def _while_connected(
    receive: Receive, beat: Callable[[], Awaitable[None]] | None = None
) -> AsyncIterator[None]:
    """Cancel the block if the client disconnects. Until then, call `beat` at intervals."""

    async def watch() -> None:
        while True:
            try:
                async with asyncio.timeout(HEARTBEAT if beat else None):
                    if (await receive())["type"] == "http.disconnect":
                        return connection.reschedule(0)
            except TimeoutError:
                assert beat
                await beat()

    try:
        async with asyncio.timeout(None) as connection:
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not connection.expired():
            raise
