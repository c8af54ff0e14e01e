"""The interface of all sandboxes, and the code shared by the process and gVisor sandboxes."""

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
"""Seconds that a sandbox's process is given to exit before it is killed."""


@dataclass(frozen=True)
class SandboxSpec:
    """What is needed to start one sandbox instance."""

    name: str
    """A unique name. A restarted sandbox gets a new name."""
    key: str = field(repr=False)
    """The API key that the sandbox requires of every call."""
    site_packages: Path | None
    """The folder with the app's installed requirements, or None if the app has none."""
    output: Callable[[str], None]
    """Called with each line that the sandbox prints."""


class SandboxInstance(ABC):
    """One sandbox that has been started."""

    url = "http://sandbox"
    has_site_packages = True
    """Whether the sandbox can read the app's requirements. If not, they must be uploaded."""

    @abstractmethod
    def connector(self) -> aiohttp.BaseConnector:
        """Return a new aiohttp connector that reaches the sandbox at `url`."""

    @abstractmethod
    async def failure(self) -> str | None:
        """Return why the sandbox will never answer, or None if no such reason is known."""

    @abstractmethod
    async def stop(self) -> None:
        """Stop the sandbox and remove everything that was created for it."""


class Sandbox(ABC):
    """A kind of sandbox, which starts an instance for each release."""

    notice: str
    """A description of the isolation, which is printed for the operator at start."""

    @abstractmethod
    async def prepare(self) -> None:
        """Check that sandboxes can run here, and remove what an earlier run left behind."""

    @abstractmethod
    async def start(self, spec: SandboxSpec) -> SandboxInstance:
        """Start an instance. The instance may not be listening yet when this returns."""


class ChildProcess(SandboxInstance):
    """A local process that listens on a Unix socket and exits when its standard input closes."""

    def __init__(self, process: Process, folder: Path, spec: SandboxSpec) -> None:
        self._process = process
        self._folder = folder
        self._relay = asyncio.create_task(self._relay_output(spec.output))

    @classmethod
    async def spawn(
        cls, command: Sequence[str | Path], env: dict[str, str], folder: Path, spec: SandboxSpec
    ) -> Self:
        """Run `command` in `folder`, in a new process group that `stop` can kill as a whole."""
        process = await asyncio.create_subprocess_exec(
            *command,
            env=env,
            cwd=folder,
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            start_new_session=True,
        )
        return cls(process, folder, spec)

    def connector(self) -> aiohttp.BaseConnector:
        return _SocketConnector(self._folder / "run")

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

    async def _relay_output(self, output: Callable[[str], None]) -> None:
        assert self._process.stdout
        while not self._process.stdout.at_eof():
            with suppress(ValueError):  # A line over the stream's size limit is dropped.
                if line := (await self._process.stdout.readline()).rstrip():
                    output(line.decode(errors="replace"))
            await asyncio.sleep(0)
        await self._process.wait()


class _SocketConnector(aiohttp.UnixConnector):
    """Connects to a sandbox's Unix socket without ever following a symbolic link.

    The sandbox can write to the folder in which it creates the socket. The socket is therefore
    moved out of that folder before the first connection, and is deleted if it is a link.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder / "sock"), limit=0, force_close=True)
        self._created = folder / "sock"
        self._path = str(folder.with_name("sock"))

    async def connect(self, *arguments: Any, **options: Any) -> Any:
        moved = Path(self._path)
        if not moved.exists():
            with suppress(OSError):
                self._created.rename(moved)
                if moved.is_symlink():
                    moved.unlink()
        return await super().connect(*arguments, **options)


def scratch_for(data: Path) -> Path:
    """Create an empty folder for the sandboxes of the platform that keeps its files in `data`.

    The folder is in the temporary directory, not under `data`, because the path of a Unix socket
    must be short. It is removed when the process exits.
    """
    folder = Path(tempfile.gettempdir(), f"onceward-{digest(os.getuid(), str(data))[:10]}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
