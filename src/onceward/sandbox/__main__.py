"""The sandbox's entry command. It is set up by the variables in `protocol`."""

import asyncio
import logging
import os
import signal
import site
import socket
import sys
import tempfile
import threading
from pathlib import Path

from onceward.sandbox import protocol
from onceward.sandbox.server import SandboxServer
from onceward.server import serve
from onceward.server.auth import AuthMiddleware, KeyCheck, admitting


def _listener(address: str) -> socket.socket:
    if not address.startswith("/"):
        host, _, port = address.rpartition(":")
        return serve.bound(host, int(port))
    threading.Thread(target=_end_with_platform, daemon=True).start()
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(4096)
    return listener


def _end_with_platform() -> None:
    """The platform holds our standard input open, so that ends even when it is killed."""
    while os.read(0, 1):
        pass
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


async def _serve(scratch: Path) -> None:
    server = SandboxServer(scratch)
    door = AuthMiddleware(
        server.app, KeyCheck(admitting(os.environ.pop(protocol.KEY))), sys.maxsize
    )
    try:
        async with server.running():
            await serve.listen(door, _listener(os.environ[protocol.LISTEN]))
    finally:
        await server.executor.close()


def main() -> None:
    if limit := int(os.environ.get(protocol.MEMORY, 0)):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if requirements := os.environ.get(protocol.SITE):
        site.addsitedir(requirements)
    logging.getLogger("onceward").addHandler(logging.NullHandler())  # the platform has those
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(_serve(Path(scratch).resolve()))


if __name__ == "__main__":
    main()
