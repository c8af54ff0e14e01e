"""A sandbox that uses gVisor's `runsc`.

The app gets its own kernel, a read-only root file system and no privileges. By default it has no
network.
"""

import asyncio
import os
import shutil
import sys
from asyncio.subprocess import DEVNULL, PIPE
from importlib.util import find_spec
from pathlib import Path

import orjson

from onceward._base.json_values import Json
from onceward.errors import config_error
from onceward.platform.sandboxes.base import (
    ChildProcess,
    Sandbox,
    SandboxInstance,
    SandboxSpec,
    scratch_for,
)
from onceward.sandbox import protocol

NOBODY = 65534
_SYSTEM = ("/usr", "/lib", "/lib64", "/bin", "/etc/ssl/certs", "/etc/ld.so.cache")
_SDK = ("onceward", "agent_core", "agent_runtime", "agenticai_core", "plugins")


class GvisorSandbox(Sandbox):
    """Runs each app in a gVisor container that is limited to `megabytes` of memory.

    The container can read the system's libraries, the Python installation and the SDK. It shares
    the host's network if `has_network` is true. The platform must run as root.
    """

    def __init__(self, data: Path, megabytes: int, has_network: bool) -> None:
        self._data = data
        self._megabytes = megabytes
        self._has_network = has_network
        self.notice = f"Apps run under gVisor, with {'the host' if has_network else 'no'} network."
        self._runsc = [shutil.which("runsc") or "", f"--root={data / 'runsc'}"]
        packages = [
            Path(spec.origin).parent for name in _SDK if (spec := find_spec(name)) and spec.origin
        ]
        names = ("/etc/resolv.conf", "/etc/hosts") if has_network else ()
        places = {*map(Path, (*_SYSTEM, *names, sys.base_prefix, sys.prefix)), *packages}
        self._shared = [p for p in sorted(places) if p.exists() and places.isdisjoint(p.parents)]

    async def prepare(self) -> None:
        if not self._runsc[0] or os.geteuid():
            raise config_error(
                ["The gvisor sandbox needs runsc on the PATH, and to be run as root."]
            )
        for place in (
            place for place in self._shared if self._data.is_relative_to(place.resolve())
        ):
            raise config_error([f"Sandboxes can read {place}, so --data must not be inside it."])
        for name in (await _run(*self._runsc, "list", "--quiet")).split():
            await _run(*self._runsc, "delete", "--force", name)
        self._scratch = scratch_for(self._data)

    async def start(self, spec: SandboxSpec) -> SandboxInstance:
        folder = self._scratch / spec.name
        for name in ("run", "root"):
            (folder / name).mkdir(0o755, parents=True)
        os.chown(folder / "run", NOBODY, NOBODY)
        (folder / "config.json").write_bytes(orjson.dumps(self._bundle(spec, folder)))
        flags = [f"--network={'host' if self._has_network else 'none'}", "--host-uds=create"]
        command = [*self._runsc, *flags, "run", f"--bundle={folder}", spec.name]
        instance = await _Container.spawn(command, {"PATH": os.environ["PATH"]}, folder, spec)
        instance.runsc, instance.name = self._runsc, spec.name
        return instance

    def _bundle(self, spec: SandboxSpec, folder: Path) -> Json:
        """Return the container's OCI runtime configuration, the content of `config.json`."""

        def bind_mount(source: Path, target: str | None = None, mode: str = "ro") -> Json:
            place = {"source": str(source.resolve()), "destination": target or str(source)}
            return place | {"type": "bind", "options": ["rbind", mode]}

        env = {
            "PATH": "/usr/bin:/bin",
            "HOME": "/tmp",
            "PYTHONUNBUFFERED": "1",
            protocol.KEY: spec.key,
            protocol.LISTEN: "/run/sock",
            protocol.SITE: "/site" if spec.site_packages else "",
        }
        limit = self._megabytes << 20
        return {
            "ociVersion": "1.0.2",
            "root": {"path": "root", "readonly": True},
            "process": {
                "args": [sys.executable, *protocol.COMMAND],
                "env": [f"{name}={value}" for name, value in env.items()],
                "cwd": "/tmp",
                "user": {"uid": NOBODY, "gid": NOBODY},
                "capabilities": {},
                "noNewPrivileges": True,
                "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 16_384, "hard": 16_384}],
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {
                    "destination": "/tmp",
                    "type": "tmpfs",
                    "source": "tmpfs",
                    "options": ["mode=1777"],
                },
                *map(bind_mount, self._shared),
                *([bind_mount(spec.site_packages, "/site")] if spec.site_packages else []),
                bind_mount(folder / "run", "/run", "rw"),
            ],
            "linux": {
                "namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")],
                "resources": {"memory": {"limit": limit, "swap": limit}},
            },
        }


class _Container(ChildProcess):
    """A `runsc run` process, whose container is also deleted when it is stopped."""

    runsc: list[str]
    name: str

    async def stop(self) -> None:
        await _run(*self.runsc, "kill", self.name, "TERM")
        await asyncio.wait([self._relay], timeout=5)
        await _run(*self.runsc, "delete", "--force", self.name)
        await super().stop()


async def _run(*command: str) -> str:
    """Run a command and return its standard output, whatever its exit status."""
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=DEVNULL)
    return (await process.communicate())[0].decode()
