"""The one interface of the sandboxes, and what the two that run on this machine share."""

import asyncio
import atexit
import os
import shutil
import signal
import tempfile
from abc import ABC, abstractmethod
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import aiohttp

from onceward._base.json_values import digest

TIME_TO_STOP = 5


@dataclass(frozen=True)
class Order:
    name: str
    """Never used again."""
    key: str = field(repr=False)
    site: Path | None
    """Its installed requirements."""
    output: Callable[[str], None]
    """Takes each line that it prints."""


class Box(ABC):
    """One sandbox that has been started."""

    url = "http://sandbox"
    has_site = True
    """Otherwise its requirements must be sent to it."""

    @abstractmethod
    def connector(self) -> aiohttp.BaseConnector: ...

    @abstractmethod
    async def failure(self) -> str | None:
        """Why it will never answer, if that is known."""

    @abstractmethod
    async def stop(self) -> None: ...


class Sandbox(ABC):
    notice: str
    """What the operator is told of it."""

    @abstractmethod
    async def prepare(self) -> None:
        """Check that it can work here, and remove what an earlier life of this platform left."""

    @abstractmethod
    async def start(self, order: Order) -> Box: ...


class Child(Box):
    """A process that listens on a socket in `folder`, and ends when its standard input does."""

    def __init__(self, process: Process, folder: Path, order: Order) -> None:
        self._process = process
        self._folder = folder
        self._relay = asyncio.create_task(self._pass_on(order.output))

    @classmethod
    async def spawn(
        cls, command: Sequence[str | Path], env: dict[str, str], folder: Path, order: Order
    ) -> Self:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=env,
            cwd=folder,
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            start_new_session=True,
        )
        return cls(process, folder, order)

    def connector(self) -> aiohttp.BaseConnector:
        return _Socket(self._folder / "run")

    async def failure(self) -> str | None:
        code = self._process.returncode
        return None if code is None else f"its process ended with status {code}"

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.terminate()
        await asyncio.wait([self._relay], timeout=TIME_TO_STOP)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        if self._process.stdin:
            self._process.stdin.close()
        await asyncio.wait([self._relay], timeout=TIME_TO_STOP)
        self._relay.cancel()
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    async def _pass_on(self, output: Callable[[str], None]) -> None:
        assert self._process.stdout
        while not self._process.stdout.at_eof():
            with suppress(ValueError):  # a line past the limit is dropped
                if line := (await self._process.stdout.readline()).rstrip():
                    output(line.decode(errors="replace"))
            await asyncio.sleep(0)
        await self._process.wait()


class _Socket(aiohttp.UnixConnector):
    """The sandbox can write to its socket's folder, so a link there is never followed."""

    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder / "sock"), limit=0, force_close=True)
        self._theirs = folder / "sock"
        self._path = str(folder.with_name("sock"))

    async def connect(self, *arguments: Any, **options: Any) -> Any:
        ours = Path(self._path)
        if not ours.exists():
            with suppress(OSError):
                self._theirs.rename(ours)
                if ours.is_symlink():
                    ours.unlink()
        return await super().connect(*arguments, **options)


def scratch_for(data: Path) -> Path:
    """An empty folder for sandboxes. It is not under `data`: a socket's path must be short."""
    folder = Path(tempfile.gettempdir(), f"onceward-{digest(os.getuid(), str(data))[:10]}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
