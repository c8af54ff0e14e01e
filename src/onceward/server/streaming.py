"""Slow and streamed responses. If the client disconnects, their work is cancelled."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any

import orjson
from fastapi import Response
from starlette.types import Receive, Scope, Send

HEARTBEAT = 15.0
"""Seconds between the comments that keep a proxy from closing a quiet stream."""
MAX_READY = 32
"""The most frames that are buffered for a slow client before the producer has to wait."""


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
        async def answer() -> None:
            await (await self._work)(scope, receive, send)

        await _while_connected(answer(), receive)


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
        await _while_connected(self._send_frames(send), receive)

    async def _send_frames(self, send: Send) -> None:
        """Send the frames, joining those that are ready together so that fewer writes are made."""
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        ready: asyncio.Queue[bytes | None] = asyncio.Queue(MAX_READY)

        async def fill() -> None:
            async with aclosing(self._frames) as frames:
                async for each in frames:
                    await ready.put(each)
            await ready.put(None)

        async def beat() -> None:
            while True:
                await asyncio.sleep(HEARTBEAT)
                await ready.put(b":\n\n")

        async def take() -> list[bytes | None]:
            return [await ready.get(), *(ready.get_nowait() for _ in range(ready.qsize()))]

        async def write(taken: list[bytes | None], *, more: bool) -> None:
            body = b"".join(filter(None, taken))
            await send({"type": "http.response.body", "body": body, "more_body": more})

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fill())
            beating = tasks.create_task(beat())
            while None not in (taken := await take()):
                await write(taken, more=True)
            beating.cancel()
        await write(taken, more=False)


async def _while_connected(work: Coroutine[Any, Any, None], receive: Receive) -> None:
    """Run `work` until it ends or the client disconnects."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    task, watcher = asyncio.create_task(work), asyncio.create_task(watch())
    try:
        await task
    except asyncio.CancelledError:
        if not watcher.done():
            raise
    finally:
        watcher.cancel()
