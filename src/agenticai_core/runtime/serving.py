"""Serving an app: its HTTP routes and its MCP server, on one port."""

import threading
from typing import Unpack

from agent_runtime import AgentRuntime
from agent_runtime.definition import Definition
from agent_runtime.options import RuntimeOptions, variables
from agent_runtime.server import listening
from agenticai_core.runtime.mcp import calls
from agenticai_core.runtime.mcp.agents import with_agents_as_tools


async def serve(
    definition: Definition,
    host: str,
    port: int,
    stop: threading.Event | None = None,
    **options: Unpack[RuntimeOptions],
) -> None:
    with listening.bound(host, port) as listener:
        async with await AgentRuntime.create(
            config=with_agents_as_tools(definition), **options
        ) as runtime:
            await listening.serve(runtime, listener, variables(options), [calls.mount], stop)
