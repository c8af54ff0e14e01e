"""A pool of worker processes, which exchange lines of JSON with this process.

A worker is started when a job needs it, kept for the next job if this one ends normally, and killed
otherwise. An asyncio subprocess works only on the event loop that started it, so the processes and
the pool's state belong to the background loop. Callers may be on any loop, in any thread.
"""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from onceward._base.threads import background_loop, on_background_loop

MAX_BUSY, MAX_IDLE = 32, 4
MAX_LINE = 128 * 1024 * 1024
_BLOCK_BYTES = 64 * 1024
_INHERITED_VARIABLES = ("PYTHONPATH", "SYSTEMROOT", "LD_LIBRARY_PATH")


class WorkerDied(Exception):
    """A worker process exited, or wrote something other than a line of JSON."""


class Worker:
    """One worker process. A job uses `send` and `receive`, which work on any event loop."""

    def __init__(self, process: Process) -> None:
        assert process.stdin
        assert process.stdout
        self.process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._lines: deque[bytes] = deque()

    def send(self, message: Any) -> None:
        """Queue a message for the worker, without waiting for the worker to read it."""
        background_loop().call_soon_threadsafe(self._stdin.write, orjson.dumps(message) + b"\n")

    async def receive(self) -> Any:
        """Return the worker's next message, or raise WorkerDied."""
        try:
            if not self._lines:
                self._lines += await on_background_loop(self._read_lines())
            return orjson.loads(self._lines.popleft())
        except ValueError:  # there was no line, half a line, or a line longer than MAX_LINE
            raise WorkerDied from None

    async def kill(self) -> None:
        """Kill the process and wait for it to exit. Call this on the background loop."""
        with suppress(ProcessLookupError):
            self.process.kill()
        self._stdin.close()
        await self.process.communicate()

    async def _read_lines(self) -> list[bytes]:
        """Read all the lines that are ready, so that a burst of output changes threads once."""
        block = await self._stdout.read(_BLOCK_BYTES)
        if not block.endswith(b"\n"):
            block += await self._stdout.readline()
        return block.splitlines() or [b""]


class WorkerPool:
    """The workers that run one script of this package. At most `MAX_BUSY` have a job at once."""

    def __init__(self, script: str) -> None:
        self._script = Path(__file__).with_name(f"{script}.py")
        self._idle: list[Worker] = []
        self._busy: dict[object, Worker] = {}
        self._slots = asyncio.Semaphore(MAX_BUSY)

    @asynccontextmanager
    async def worker(self) -> AsyncIterator[Worker]:
        """Lend a worker for one job. The worker is killed if the block raises or is cancelled."""
        # The pool records the loan under a ticket, so a caller that is cancelled just as its
        # worker is being handed over still gives the worker back.
        ticket, is_reusable = object(), False
        try:
            yield await on_background_loop(self._acquire(ticket))
            is_reusable = True
        finally:
            await on_background_loop(self._release(ticket, is_reusable))

    async def close(self) -> None:
        """Kill the idle workers."""
        await on_background_loop(self._kill_idle())

    async def _acquire(self, ticket: object) -> Worker:
        await self._slots.acquire()
        try:
            self._idle = [each for each in self._idle if each.process.returncode is None]
            self._busy[ticket] = self._idle.pop() if self._idle else await self._start_worker()
        except BaseException:
            self._slots.release()
            raise
        return self._busy[ticket]

    async def _release(self, ticket: object, is_reusable: bool) -> None:
        if not (worker := self._busy.pop(ticket, None)):
            return
        try:
            if is_reusable and len(self._idle) < MAX_IDLE:
                self._idle.append(worker)
            else:
                await worker.kill()
        finally:
            self._slots.release()

    async def _kill_idle(self) -> None:
        while self._idle:
            await self._idle.pop().kill()

    async def _start_worker(self) -> Worker:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", self._script),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env={name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ},
            limit=MAX_LINE,
            start_new_session=True,  # Ctrl-C then reaches only the parent, which decides what to do
        )
        if hasattr(os, "setpriority"):  # a busy worker must not slow down conversations
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, process.pid, 10)
        return Worker(process)
