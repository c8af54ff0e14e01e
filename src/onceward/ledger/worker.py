"""The one background worker. It polls each of its sources for due work, and runs what it takes.

Due work is a row with a time, so any number of workers, in any processes, can share it.
"""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Mapping
from functools import partial
from typing import Any, Protocol

from onceward._base.background import wait_for_tasks
from onceward._base.logs import log
from onceward.errors import OncewardError

POLL_SECONDS = 1.0
MAX_JOBS = 100
"""The most jobs of one source that run at once."""

Job = Callable[[], Coroutine[Any, Any, None]]


class Source(Protocol):
    """One kind of due work."""

    async def take(self, most: int, running: Collection[str]) -> Mapping[str, Job] | None:
        """Reserve up to `most` due jobs that are not `running`, and return them by id.

        Return None if nothing is due. The result is empty if other workers took it all first.
        """


class Worker:
    """Runs the jobs of its sources. `on_poll` is called before each look for work."""

    def __init__(self, source: Source, on_poll: Callable[[], None]) -> None:
        self._jobs: dict[Source, dict[str, asyncio.Task[None]]] = {source: {}}
        self._on_poll = on_poll
        self._polling: asyncio.Task[None] | None = None
        self._wake = asyncio.Event()
        self._to_look_at: set[Source] = set()
        self._is_stopping = False

    @property
    def has_started(self) -> bool:
        return self._polling is not None

    def add(self, source: Source) -> None:
        """Also do the work of this source."""
        self._jobs = self._jobs | {source: {}}

    def start(self) -> None:
        """Work in the background until `stop`. It is safe to repeat."""
        if not (self._polling or self._is_stopping):
            self._wake = asyncio.Event()
            self._polling = asyncio.create_task(self._poll())
        self.wake()

    def revive(self) -> None:
        """Go on in the running event loop, if the one that the worker started in has closed."""
        if self._polling and self._polling.get_loop().is_closed():
            self._polling, self._jobs = None, {source: {} for source in self._jobs}
            self.start()

    def wake(self, *sources: Source) -> None:
        """Look for these sources' work now, and not only at the next poll. By default, everyone's.

        Any thread may call this.
        """
        if self._polling and not (loop := self._polling.get_loop()).is_closed():
            loop.call_soon_threadsafe(self._ring, sources or tuple(self._jobs))

    async def run_due(self) -> None:
        """Run jobs until none is due or running."""
        while bool(await self._take(self._jobs)) | bool(running := self._running()):
            await wait_for_tasks(running)

    def stop_taking(self) -> None:
        """Take no more jobs. Those that are running go on."""
        self._is_stopping = True
        self.wake()

    async def stop(self) -> None:
        """Take no more jobs, and wait for those that are running."""
        self.stop_taking()
        await wait_for_tasks(filter(None, [self._polling]))
        await wait_for_tasks(self._running())

    def _ring(self, sources: Collection[Source]) -> None:
        self._to_look_at.update(sources)
        self._wake.set()

    async def _poll(self) -> None:
        loop = asyncio.get_running_loop()
        next_poll = loop.time()
        while not self._is_stopping:
            self._wake.clear()
            sources, self._to_look_at = self._to_look_at, set()
            if loop.time() >= next_poll:
                sources, next_poll = set(self._jobs), loop.time() + POLL_SECONDS
            self._on_poll()
            try:
                if may_have_more := await self._take(sources):
                    self._to_look_at |= may_have_more
                    continue
            except OncewardError as error:
                log.warning("Due work could not be read, and will be tried again. %s", error)
            try:
                async with asyncio.timeout_at(next_poll):
                    await self._wake.wait()
            except TimeoutError:
                next_poll = loop.time()  # A timer can fire a moment early.

    async def _take(self, sources: Collection[Source]) -> set[Source]:
        """Start the due jobs that there is room for. Return the sources that may have more."""
        may_have_more = set()
        for source, running in self._jobs.items():
            room = MAX_JOBS - len(running)
            if source not in sources or room <= 0 or self._is_stopping:
                continue
            if (taken := await source.take(room, list(running))) is not None:
                may_have_more.add(source)
            for id, job in (taken or {}).items():
                running[id] = task = asyncio.create_task(job())
                task.add_done_callback(partial(self._ended, source, id))
        return may_have_more

    def _running(self) -> "list[asyncio.Task[None]]":
        tasks = (task for running in self._jobs.values() for task in running.copy().values())
        return [task for task in tasks if not task.done() and task.get_loop().is_running()]

    def _ended(self, source: Source, id: str, task: "asyncio.Task[None]") -> None:
        if (running := self._jobs[source]).get(id) is task:
            del running[id]
        if not task.cancelled() and (error := task.exception()):
            log.error("The work on %s failed.", id, exc_info=error)
        self.wake(source)
