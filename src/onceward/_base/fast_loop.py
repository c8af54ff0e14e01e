"""The event loop of a server that owns its process."""

import asyncio
import socket
from collections.abc import Coroutine
from typing import Any

ACCEPTS_IN_A_PASS = 32


def run_server(main: Coroutine[Any, Any, None]) -> None:
    """Run a server to its end, on uvloop where that exists."""
    try:
        from uvloop import new_event_loop
    except ImportError:
        asyncio.run(main)
    else:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(main)


def handles_of(listener: socket.socket) -> list[socket.socket]:
    """Return the handles of `listener` that the running loop should serve, and then close.

    uvloop accepts one connection from each handle in a pass of the loop. On a busy server a pass is
    long, so with a single handle new clients would wait far longer than those already connected.
    """
    if not type(asyncio.get_running_loop()).__module__.startswith("uvloop"):
        return [listener]
    # `dup` applies this object's mode to the socket itself, which other processes may be serving.
    # In blocking mode, their event loops would stop in `accept` until another client came.
    listener.setblocking(False)
    return [listener, *(listener.dup() for _ in range(ACCEPTS_IN_A_PASS - 1))]
