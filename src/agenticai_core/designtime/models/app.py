"""An app: its agents, and all that they share."""

from typing import Unpack

from pydantic import Field

from agent_runtime import AgentRuntime
from agent_runtime.options import RuntimeOptions
from agent_runtime.settings import Name, RateLimits, RoutingSettings, SessionSettings, TimeZone
from agenticai_core.designtime.models.agent import Agent
from agenticai_core.designtime.models.base import Model
from agenticai_core.designtime.models.llm_model import LlmModel


class App(Model):
    name: Name
    id: Name | None = None
    """Keys the app's stored data. Without one, its name does."""
    description: str | None = None
    ai_model: LlmModel | None = None
    agents: list[Agent] = Field(default=[])
    timezone: TimeZone = "UTC"
    session: SessionSettings = Field(default_factory=SessionSettings)
    routing: RoutingSettings = Field(default_factory=RoutingSettings)
    rate_limits: RateLimits = Field(default_factory=RateLimits)

    async def runtime(self, **options: Unpack[RuntimeOptions]) -> AgentRuntime:
        """The app, ready to talk to. An AgentRuntimeError lists all that is wrong with it."""
        from agenticai_core.designtime.compiler import compiled

        return await AgentRuntime.create(config=compiled(self, options), **options)
