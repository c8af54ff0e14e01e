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
    """It serves all that `App.start` does, so its tools are confirmed and recorded as any are."""

    def __init__(self, name: str, **options: Unpack[RuntimeOptions]) -> None:
        self._app = App(name=name)
        self._options = options
        self._orchestrator: AbstractAgent | None = None
        self._agents: list[AbstractAgent] = []
        self._stop = threading.Event()

    def register_agent(self, agent: AbstractAgent) -> None:
        if not isinstance(agent, AbstractOrchestrator):
            self._agents.append(agent)
            self._app.agents.append(Agent(name=agent.name, description=agent.description))
        elif self._orchestrator:
            raise ValueError(f"{self._orchestrator.name} is the orchestrator already.")
        else:
            self._orchestrator = agent

    def register_tool(self, tool: AnyTool) -> None:
        self._app.tools = [*self._app.tools, tool]  # type: ignore[list-item]

    def list_tools(self) -> list[str]:
        """The names that a client can call."""
        agents = filter(None, (self._orchestrator, *self._agents))
        return [*(tool.name for tool in self._app.tools), *(agent.name for agent in agents)]

    def start_server(
        self, host: str = "127.0.0.1", port: int = 8080
    ) -> Coroutine[Any, Any, None] | None:
        """Serve until `stop_server`. It blocks, or inside an event loop is awaited."""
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
        """Any thread may call it. Running turns are finished first."""
        self._stop.set()
