"""The event loop of a server that owns its process."""

import asyncio
from collections.abc import Coroutine
from typing import Any


def run_server(main: Coroutine[Any, Any, None]) -> None:
    """Run a server to its end, on uvloop where that exists."""
    try:
        from uvloop import new_event_loop
    except ImportError:
        asyncio.run(main)
    else:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(main)
