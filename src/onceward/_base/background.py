"""Tasks that outlive the call which started them, on whichever event loop that call ran."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from onceward._base.logs import log

_POLL_SECONDS = 0.01


class BackgroundTasks:
    """Keeps tasks alive until they end, and logs the exception of any that fails."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)

    async def wait(self) -> None:
        """Wait until no task is left, including the tasks that others start in the meantime."""
        while running := list(filter(_can_finish, self._tasks.copy())):
            await wait_for_tasks(running)

    def cancel(self) -> None:
        for task in filter(_can_finish, self._tasks.copy()):
            task.get_loop().call_soon_threadsafe(task.cancel)

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)


async def wait_for_tasks(tasks: Iterable["asyncio.Task[Any]"]) -> None:
    """Wait for tasks of any event loop. A task whose loop has stopped is not waited for."""
    for task in tasks:
        if task.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([task])
        while _can_finish(task):
            await asyncio.sleep(_POLL_SECONDS)


def _can_finish(task: "asyncio.Task[Any]") -> bool:
    return not task.done() and task.get_loop().is_running()
