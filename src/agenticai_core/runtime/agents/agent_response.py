"""What an agent answers."""

from agenticai_core.designtime.models.base import Model
from agenticai_core.runtime.agents.agent_message import AgentMessage


class AgentResponse(Model):
    message: AgentMessage
    status: str = "success"
    """Or `error`."""
    error: str | None = None
