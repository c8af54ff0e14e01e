"""Workers that are started when needed, kept while they behave, and killed when they do not."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

MAX_BUSY, MAX_IDLE = 32, 4
MAX_LINE = 128 * 1024 * 1024
_INHERITED = ("PYTHONPATH", "SYSTEMROOT", "LD_LIBRARY_PATH")


class WorkerDied(Exception):
    pass


class Worker:
    def __init__(self, process: Process) -> None:
        assert process.stdin
        assert process.stdout
        self.process, self._stdin, self._stdout = process, process.stdin, process.stdout

    def send(self, message: Any) -> None:
        self._stdin.write(orjson.dumps(message) + b"\n")

    async def receive(self) -> Any:
        try:
            return orjson.loads(await self._stdout.readline())
        except ValueError:  # no line, half a line, or one past the limit
            raise WorkerDied from None

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        self._stdin.close()
        await self.process.communicate()


class Workers:
    def __init__(self, script: str) -> None:
        self._script = Path(__file__).with_name(f"{script}.py")
        self._idle: list[Worker] = []
        self._places = asyncio.Semaphore(MAX_BUSY)

    @asynccontextmanager
    async def one(self) -> AsyncIterator[Worker]:
        """A worker. It is used again only if this ends without an exception."""
        async with self._places:
            self._idle = [each for each in self._idle if each.process.returncode is None]
            worker = self._idle.pop() if self._idle else await self._started()
            try:
                yield worker
            except BaseException:
                await worker.kill()
                raise
            if len(self._idle) < MAX_IDLE:
                self._idle.append(worker)
            else:
                await worker.kill()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().kill()

    async def _started(self) -> Worker:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", self._script),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
            limit=MAX_LINE,
            start_new_session=True,  # Ctrl-C is for the parent to act on
        )
        if hasattr(os, "setpriority"):  # conversations come first
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, process.pid, 10)
        return Worker(process)
