"""Replies that take their time. When the client goes, they stop, as a cancelled call does."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any

import orjson
from fastapi import Response
from starlette.types import Receive, Scope, Send

HEARTBEAT = 15.0
"""Seconds between the comments that keep a proxy from closing a quiet stream."""


def frame(data: object, event: str | None = None) -> bytes:
    named = b"event: %s\n" % event.encode() if event else b""
    return b"%sdata: %s\n\n" % (named, orjson.dumps(data))


class Later(Response):
    def __init__(self, work: Coroutine[Any, Any, Response]) -> None:
        super().__init__()
        self._work = work

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def answer() -> None:
            await (await self._work)(scope, receive, send)

        await _while_connected(answer(), receive)


class EventStream(Response):
    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[bytes, None], **headers: str) -> None:
        super().__init__(
            headers={"cache-control": "no-store", "x-accel-buffering": "no", **headers}
        )
        del self.headers["content-length"]
        self._frames = frames

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(body: bytes, *, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": more})

        async def beat() -> None:
            while True:
                await asyncio.sleep(HEARTBEAT)
                await write(b":\n\n")

        async def pour() -> None:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            beating = asyncio.create_task(beat())
            try:
                async with aclosing(self._frames) as frames:
                    async for each in frames:
                        await write(each)
            finally:
                beating.cancel()
            await write(b"", more=False)

        await _while_connected(pour(), receive)


async def _while_connected(work: Coroutine[Any, Any, None], receive: Receive) -> None:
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
