"""A sandbox that is a plain child process with a clean environment and resource limits."""

import os
import sys
from pathlib import Path

from onceward.platform.sandboxes.base import (
    ChildProcess,
    Sandbox,
    SandboxInstance,
    SandboxSpec,
    scratch_for,
)
from onceward.sandbox import protocol

_INHERITED = ("PATH", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH", "SSL_CERT_FILE", "TZ")


class ProcessSandbox(Sandbox):
    """Runs each app in a child process. This contains crashes, but is no security boundary."""

    notice = (
        "The process sandbox is no security boundary: an app's code can read all that the platform "
        "can. For code that you do not trust, use --sandbox gvisor."
    )

    def __init__(self, data: Path, megabytes: int) -> None:
        self._data = data
        self._megabytes = megabytes

    async def prepare(self) -> None:
        self._scratch = scratch_for(self._data)

    async def start(self, spec: SandboxSpec) -> SandboxInstance:
        folder = self._scratch / spec.name
        (folder / "run").mkdir(parents=True)
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "PYTHONUNBUFFERED": "1",
            protocol.KEY: spec.key,
            protocol.LISTEN: str(folder / "run/sock"),
            protocol.SITE: str(spec.site_packages or ""),
            # The limit is four times the setting, because it also counts memory that is only
            # reserved, such as each thread's stack.
            protocol.MEMORY: str(4 * self._megabytes << 20),
        }
        return await ChildProcess.spawn([sys.executable, *protocol.COMMAND], env, folder, spec)
