"""One release's sandbox: started, loaded with its app, watched, and started again if it fails."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onceward._base.json_values import Json
from onceward.errors import OncewardError, ToolError, ToolFault, config_error
from onceward.platform.sandbox_client import Answers, Logs, SandboxClient, Unreached
from onceward.platform.sandboxes.base import Box, Order, Sandbox
from onceward.workspace.archive import Archive, packed

TIME_TO_LISTEN = 180
TIME_TO_OPEN = 600
TIME_TO_ANSWER = 60
"""Seconds. An app whose loop is blocked for longer than this is taken to hang."""
MAX_BACK_OFF = 60


@dataclass(frozen=True)
class Load:
    """What a sandbox is given."""

    archive: Archive
    site: Path | None
    opening: Json
    """The arguments of `open`."""


class SandboxKeeper:
    def __init__(self, sandbox: Sandbox, note: Callable[[str, str, str], None]) -> None:
        self.error: str | None = None
        """Why it is down."""
        self._sandbox = sandbox
        self._note = note
        self._running: tuple[Box, SandboxClient] | None = None
        self._is_up, self._is_doubted = asyncio.Event(), asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._printed: deque[str] = deque(maxlen=20)

    async def start(self, load: Load) -> None:
        """An OncewardError gives the app's own reason for not starting."""
        await self._boot(load)
        self._watcher = asyncio.create_task(self._watch(load))

    async def stop(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        await self._discard()

    async def call(
        self,
        name: str,
        arguments: Json,
        patience: float,
        log: Logs | None = None,
        answer: Answers | None = None,
        *,
        has_effect: bool = False,
    ) -> Any:
        """Waits `patience` seconds for a sandbox that is down. An effect is heard to its end."""
        give_up = asyncio.get_running_loop().time() + patience
        while True:
            try:
                async with asyncio.timeout_at(give_up):
                    await self._is_up.wait()
            except TimeoutError:
                raise ToolError(
                    "Nothing was run: the app's sandbox is down.", retryable=True
                ) from None
            if not (running := self._running):
                continue
            sent = asyncio.create_task(running[1].call(name, arguments, log, answer))
            try:
                return await (_to_its_end(sent) if has_effect else sent)
            except Unreached:
                if running is self._running:
                    self._is_up.clear()
                    self._is_doubted.set()

    async def _boot(self, load: Load) -> None:
        order = Order(secrets.token_hex(6), secrets.token_urlsafe(24), load.site, self._print)
        self._printed.clear()
        box = await self._sandbox.start(order)
        self._running = box, (link := SandboxClient(box, order.key))
        try:
            async with asyncio.timeout(TIME_TO_LISTEN) as deadline:
                while await link.is_open(1) is None:
                    if failure := await box.failure():
                        raise ToolFault(f"The sandbox did not start: {failure}.")
                    await asyncio.sleep(0.05 if box.has_site else 1)
                deadline.reschedule(asyncio.get_running_loop().time() + TIME_TO_OPEN)
                await link.send_files("app", load.archive.data)
                if load.site and not box.has_site:
                    await link.send_files("site", await asyncio.to_thread(_zipped, load.site))
                await link.call("open", load.opening)
        except BaseException as error:
            await self._discard()
            if not isinstance(error, Exception):
                raise
            reason = str(error) or "The sandbox did not answer in time."
            printed = () if isinstance(error, ToolError) else self._printed
            raise config_error(["\n".join(["The app did not start.", reason, *printed])]) from None
        self.error = None
        self._is_up.set()

    async def _watch(self, load: Load) -> None:
        loop, failures = asyncio.get_running_loop(), 0
        while True:
            since = loop.time()
            self.error = f"The sandbox is being started again, because {await self._failure()}."
            self._note("platform", "ERROR", self.error)
            await self._discard()
            failures = failures + 1 if loop.time() - since < MAX_BACK_OFF else 1
            while not self._is_up.is_set():
                await asyncio.sleep(min(MAX_BACK_OFF, 0.1 * 2 ** min(failures, 10)))
                try:
                    await self._boot(load)
                except (OncewardError, OSError) as error:
                    self.error, failures = str(error), failures + 1
                    self._note("platform", "ERROR", self.error)

    async def _failure(self) -> str:
        """Waits for one."""
        assert self._running
        box, link = self._running
        while await link.is_open(TIME_TO_ANSWER):
            self._is_up.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._is_doubted.wait()
            self._is_doubted.clear()
        self._is_up.clear()
        with suppress(OncewardError):
            return await box.failure() or "it stopped answering"
        return "it stopped answering"

    async def _discard(self) -> None:
        self._is_up.clear()
        if running := self._running:
            self._running = None
            try:
                await asyncio.shield(running[0].stop())
            except OncewardError as error:
                self._note("platform", "ERROR", f"A sandbox could not be removed. {error}")
            finally:
                await running[1].close()

    def _print(self, line: str) -> None:
        self._printed.append(line[:500])
        self._note("sandbox", "INFO", line)


async def _to_its_end(call: "asyncio.Task[Any]") -> Any:
    """It outlasts its timeout, as a thread does, so that a late result is kept."""
    try:
        return await asyncio.shield(call)
    except asyncio.CancelledError:
        try:
            return await call
        except Unreached:
            raise ToolError("Nothing was run: the app's sandbox is down.") from None


def _zipped(folder: Path) -> bytes:
    return packed({p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()})
