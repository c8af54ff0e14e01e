"""The command that runs in a sandbox. The environment variables in `protocol` configure it."""

import asyncio
import logging
import os
import signal
import site
import socket
import tempfile
import threading
from pathlib import Path

from onceward.sandbox import protocol
from onceward.sandbox.server import SandboxServer
from onceward.server import listening
from onceward.server.access.middleware import AuthMiddleware, FixedKey


def _listener(address: str) -> socket.socket:
    """Listen on `address`, which is the absolute path of a Unix socket or `HOST:PORT`."""
    if not address.startswith("/"):
        host, _, port = address.rpartition(":")
        return listening.bound(host, int(port))
    threading.Thread(target=_exit_with_platform, daemon=True).start()
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(4096)
    return listener


def _exit_with_platform() -> None:
    """Exit when standard input closes, which happens even if the platform is killed."""
    while os.read(0, 1):
        pass
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


async def _serve(scratch: Path) -> None:
    server = SandboxServer(scratch)
    protected = AuthMiddleware(server.app, FixedKey(os.environ.pop(protocol.KEY)))
    try:
        async with server.running():
            await listening.listen(protected, _listener(os.environ[protocol.LISTEN]))
    finally:
        await server.executor.close()


def main() -> None:
    """Apply the memory limit, add the app's requirements to the path, and serve until stopped."""
    if limit := int(os.environ.get(protocol.MEMORY, 0)):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if requirements := os.environ.get(protocol.SITE):
        site.addsitedir(requirements)
    # The app's log entries reach the platform on each call's stream, so they are not also printed.
    logging.getLogger("onceward").addHandler(logging.NullHandler())
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(_serve(Path(scratch).resolve()))


if __name__ == "__main__":
    main()
