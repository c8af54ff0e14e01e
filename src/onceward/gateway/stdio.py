"""Serves an MCP server on this process's standard input and output."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from onceward.mcp.requests import marked_if_inexact


async def serve_stdio(server: Server[Any]) -> None:
    """Serve until standard input ends. Meanwhile, anything that is printed goes to stderr."""
    lines: Any = _input_lines()
    async with stdio_server(stdin=lines) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _input_lines() -> AsyncIterator[str]:
    """Yield the lines of standard input.

    The SDK's own reader cannot be cancelled, so the process would not end on SIGTERM.
    """
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str | None]()

    def read() -> None:
        with (
            suppress(RuntimeError),  # The event loop has closed.
            open(sys.stdin.fileno(), encoding="utf-8", errors="replace", closefd=False) as file,
        ):
            try:
                for line in file:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            finally:
                loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, name="onceward-stdin", daemon=True).start()
    while (line := await lines.get()) is not None:
        yield marked_if_inexact(line)
