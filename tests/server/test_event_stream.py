import asyncio
import itertools

import pytest

from onceward.server.streaming import MAX_READY, EventStream


class Client:
    """The other end of an ASGI response. It reads only while `is_reading` is set."""

    def __init__(self):
        self.writes = []
        self.is_reading, self.has_left, self.is_stuck = (asyncio.Event() for _ in range(3))
        self.is_reading.set()

    async def receive(self):
        await self.has_left.wait()
        return {"type": "http.disconnect"}

    async def send(self, message):
        if message.get("body"):
            if not self.is_reading.is_set():
                self.is_stuck.set()
            await self.is_reading.wait()
            self.writes.append(message["body"])

    def read(self, frames):
        return EventStream(frames)({}, self.receive, self.send)


async def test_frames_that_are_ready_together_go_in_one_write():
    async def frames():
        yield b"a"
        yield b"b"
        await asyncio.sleep(0)
        assert client.writes == [b"ab"], "a frame must not wait for the next one"
        yield b"c"

    await (client := Client()).read(frames())
    assert client.writes == [b"ab", b"c"]


async def test_frames_from_before_an_error_are_written():
    async def frames():
        yield b"the outcome"
        raise RuntimeError("broken")

    with pytest.raises(RuntimeError, match="broken"):
        await (client := Client()).read(frames())
    assert client.writes == [b"the outcome"]


async def test_a_client_that_stops_reading_holds_the_frames_back_until_it_leaves():
    made = itertools.count()

    async def frames():
        while next(made) < 100 * MAX_READY:
            yield b"x"

    (client := Client()).is_reading.clear()
    tasks_before = asyncio.all_tasks()
    reading = asyncio.create_task(client.read(frames()))
    await client.is_stuck.wait()
    client.has_left.set()
    await reading
    assert next(made) == MAX_READY + 1
    assert asyncio.all_tasks() == tasks_before
