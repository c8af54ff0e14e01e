"""`MCPRuntime`: a server for some tools and agents, with no `App` to write."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, Unpack

from onceward.app.agent import Agent
from onceward.app.app import App
from onceward.app.compile.program import Program
from onceward.app.custom.agent import AbstractAgent
from onceward.app.custom.orchestrator import AbstractOrchestrator
from onceward.app.tool_list import AnyTool
from onceward.runtime.options import RuntimeOptions


class MCPRuntime:
    """Serves the tools and agents that are registered with it.

    It runs the same server as `App.start`, so actions are confirmed and recorded as usual.

    Args:
        name: The name of the app.
        **options: The options that `App.runtime` takes.
    """

    def __init__(self, name: str, **options: Unpack[RuntimeOptions]) -> None:
        self._app = App(name=name)
        self._options = options
        self._orchestrator: AbstractAgent | None = None
        self._agents: list[AbstractAgent] = []
        self._stop = threading.Event()

    def register_agent(self, agent: AbstractAgent) -> None:
        """Add a custom agent or the orchestrator. A second orchestrator raises `ValueError`."""
        if not isinstance(agent, AbstractOrchestrator):
            self._agents.append(agent)
            self._app.agents.append(Agent(name=agent.name, description=agent.description))
        elif self._orchestrator:
            raise ValueError(f"{self._orchestrator.name} is the orchestrator already.")
        else:
            self._orchestrator = agent

    def register_tool(self, tool: AnyTool) -> None:
        """Add a tool, in any form that `Agent(tools=...)` accepts."""
        self._app.tools = [*self._app.tools, tool]  # type: ignore[list-item]

    def list_tools(self) -> list[str]:
        """Return the names that a client can call: the tools, and then the agents."""
        agents = filter(None, (self._orchestrator, *self._agents))
        return [*(tool.name for tool in self._app.tools), *(agent.name for agent in agents)]

    def start_server(
        self, host: str = "127.0.0.1", port: int = 8080
    ) -> Coroutine[Any, Any, None] | None:
        """Serve on `host` and `port` until `stop_server` is called.

        Outside an event loop, this blocks. Inside one, it returns a coroutine to await.
        """
        from onceward.mcp.serving import serve

        self._stop.clear()
        definition = Program(self._app, self._orchestrator, self._agents).compiled(self._options)
        serving = serve(definition, host, port, self._stop, **self._options)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return asyncio.run(serving)
        return serving

    def stop_server(self) -> None:
        """Stop the server once its running turns have finished. Any thread may call this."""
        self._stop.set()
