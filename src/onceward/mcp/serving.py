"""Serves an app's HTTP routes and its MCP server on one port."""

import socket
import threading
from collections.abc import Iterable
from typing import Unpack

from onceward.definition.specs import Definition
from onceward.mcp import calls
from onceward.mcp.agents import with_agents_as_tools
from onceward.runtime.options import RuntimeOptions, check, variables
from onceward.runtime.runtime import Runtime
from onceward.server.app import Mount
from onceward.server.listening import bound
from onceward.server.serve import serve_runtime


async def serve(
    definition: Definition,
    host: str,
    port: int,
    stop: threading.Event | None = None,
    mounts: Iterable[Mount] = (),
    **options: Unpack[RuntimeOptions],
) -> None:
    """Open a runtime for `definition`, and serve it until SIGTERM, Ctrl-C or `stop`."""
    check(options)
    with bound(host, port) as listener:
        await serve_on(listener, definition, stop, mounts, **options)


async def serve_on(
    listener: socket.socket,
    definition: Definition,
    stop: threading.Event | None = None,
    mounts: Iterable[Mount] = (),
    **options: Unpack[RuntimeOptions],
) -> None:
    """Do as `serve` does, on a socket that is listening already."""
    # The worker starts once the server is ready, since tools can read the server's URL.
    has_worker = options.get("worker") is not False
    options["worker"] = False
    async with await Runtime.create(config=with_agents_as_tools(definition), **options) as runtime:
        env, mounts = variables(options), [calls.mount, *mounts]
        await serve_runtime(runtime, listener, env, mounts, stop, has_worker=has_worker)
