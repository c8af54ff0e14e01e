"""Keeps one release's sandbox running: starts it, loads the app, and restarts it on failure."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from onceward._base.json_values import Json
from onceward._base.retry import backoff
from onceward._base.threads import despite_cancellation
from onceward.errors import OncewardError, ToolError, ToolFault, config_error
from onceward.platform.sandbox_client import Handlers, SandboxClient, SandboxUnreachable
from onceward.platform.sandboxes.base import Sandbox, SandboxInstance, SandboxSpec
from onceward.workspace.archive import Archive, packed

TIME_TO_LISTEN = 180
"""Seconds that a new sandbox is given to start listening."""
TIME_TO_OPEN = 600
"""Seconds that a sandbox is given to receive the app's files and load the app."""
TIME_TO_ANSWER = 60
"""Seconds allowed for a health check. An app that blocks its event loop longer is restarted."""
MAX_BACK_OFF = 60
"""The longest wait between two attempts to start, in seconds."""
_IS_DOWN = "Nothing was run: the app's sandbox is down."

Descriptions = dict[str, list[tuple[str, Json]]]
_DESCRIPTIONS = TypeAdapter(Descriptions)


@dataclass(frozen=True)
class SandboxContents:
    """Everything that is loaded into a sandbox each time it starts."""

    archive: Archive
    site_packages: Path | None
    """The folder with the app's installed requirements, or None if the app has none."""
    open_arguments: Json
    """The arguments of the sandbox's `open` tool."""


class SandboxKeeper:
    """Owns a release's sandbox, checks its health every second, and passes calls to it."""

    def __init__(self, sandbox: Sandbox, log: Callable[[str, str, str], None]) -> None:
        self.error: str | None = None
        """Why the sandbox is down, or None if it has not failed."""
        self.as_first_released: Descriptions = {}
        """The `ToolSpec.as_first_released` of each tool, which the sandbox gives as it opens."""
        self._sandbox = sandbox
        self._log = log
        self._running: tuple[SandboxInstance, SandboxClient] | None = None
        self._is_up, self._needs_check = asyncio.Event(), asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._printed: deque[str] = deque(maxlen=20)
        self._is_in_traceback = False

    async def start(self, contents: SandboxContents) -> None:
        """Start the sandbox, load the app, and begin the health checks.

        Raises an OncewardError with the app's own reason if the app does not start.
        """
        await self._boot(contents)
        self._watcher = asyncio.create_task(self._watch(contents))

    async def stop(self) -> None:
        """End the health checks and remove the sandbox."""
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        await self._discard()

    async def call(
        self,
        name: str,
        arguments: Json,
        max_wait: float,
        handlers: Handlers | None = None,
        *,
        has_effect: bool = False,
    ) -> Any:
        """Call one of the sandbox's tools, as `SandboxClient.call` does.

        If the sandbox is down, wait up to `max_wait` seconds for it, and then raise a ToolError.
        With `has_effect`, a call that has been sent is awaited to its end even if the caller is
        cancelled.
        """
        give_up = asyncio.get_running_loop().time() + max_wait
        while True:
            try:
                async with asyncio.timeout_at(give_up):
                    await self._is_up.wait()
            except TimeoutError:
                raise ToolError(_IS_DOWN, retryable=True) from None
            if not (running := self._running):
                continue
            sent = asyncio.create_task(running[1].call(name, arguments, handlers))
            try:
                return await (despite_cancellation(sent) if has_effect else sent)
            except SandboxUnreachable:
                if running is self._running:
                    self._is_up.clear()
                    self._needs_check.set()
                if (task := asyncio.current_task()) and task.cancelling():
                    # The caller's time is up, so the call must not be sent to the next sandbox.
                    raise ToolError(_IS_DOWN) from None

    async def _boot(self, contents: SandboxContents) -> None:
        """Start a new instance and load the app. On failure, remove the instance again."""
        spec = SandboxSpec(
            secrets.token_hex(6), secrets.token_urlsafe(24), contents.site_packages, self._print
        )
        self._printed.clear()
        instance = await self._sandbox.start(spec)
        self._running = instance, (client := SandboxClient(instance, spec.key))
        try:
            async with asyncio.timeout(TIME_TO_LISTEN) as deadline:
                while await client.is_open(1) is None:
                    if failure := await instance.failure():
                        raise ToolFault(f"The sandbox did not start: {failure}.")
                    await asyncio.sleep(0.05 if instance.has_site_packages else 1)
                deadline.reschedule(asyncio.get_running_loop().time() + TIME_TO_OPEN)
                await client.send_files("app", contents.archive.data)
                if contents.site_packages and not instance.has_site_packages:
                    await client.send_files(
                        "site", await asyncio.to_thread(_zipped, contents.site_packages)
                    )
                opened = await client.call("open", contents.open_arguments)
                self.as_first_released = _DESCRIPTIONS.validate_python(opened or {})
        except BaseException as error:
            await self._discard()
            if not isinstance(error, Exception):
                raise
            reason = str(error) or "The sandbox did not answer in time."
            printed = () if isinstance(error, ToolError) else self._printed
            raise config_error(["\n".join(["The app did not start.", reason, *printed])]) from None
        self.error = None
        self._is_up.set()

    async def _watch(self, contents: SandboxContents) -> None:
        """Restart the sandbox whenever it fails, with exponential back-off."""
        loop, failures = asyncio.get_running_loop(), 0
        while True:
            since = loop.time()
            self.error = (
                f"The sandbox is being started again, because {await self._wait_for_failure()}."
            )
            self._log("platform", "ERROR", self.error)
            await self._discard()
            failures = failures + 1 if loop.time() - since < MAX_BACK_OFF else 1
            while not self._is_up.is_set():
                await asyncio.sleep(backoff(failures, first=0.1, longest=MAX_BACK_OFF))
                try:
                    await self._boot(contents)
                except (OncewardError, OSError) as error:
                    self.error, failures = str(error), failures + 1
                    self._log("platform", "ERROR", self.error)

    async def _wait_for_failure(self) -> str:
        """Check the sandbox's health until a check fails, and return the reason."""
        assert self._running
        instance, client = self._running
        while await client.is_open(TIME_TO_ANSWER):
            self._is_up.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._needs_check.wait()
            self._needs_check.clear()
        self._is_up.clear()
        with suppress(OncewardError):
            return await instance.failure() or "it stopped answering"
        return "it stopped answering"

    async def _discard(self) -> None:
        self._is_up.clear()
        if running := self._running:
            self._running = None
            try:
                await asyncio.shield(running[0].stop())
            except OncewardError as error:
                self._log("platform", "ERROR", f"A sandbox could not be removed. {error}")
            finally:
                await running[1].close()

    def _print(self, line: str) -> None:
        self._printed.append(line[:500])
        # A traceback's lines are indented, up to the last, which names the exception.
        is_error = self._is_in_traceback or line.endswith("Traceback (most recent call last):")
        self._is_in_traceback = is_error and (line[:1].isspace() or not self._is_in_traceback)
        self._log("sandbox", "ERROR" if is_error else "INFO", line)


def _zipped(folder: Path) -> bytes:
    return packed({p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()})
