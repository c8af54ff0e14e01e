"""What an agent is asked."""

from agenticai_core.designtime.models.base import Model
from agenticai_core.runtime.agents.agent_message import AgentMessage


class AgentRequest(Model):
    message: AgentMessage
