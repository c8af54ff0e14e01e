"""A conversation on its way to or from an agent."""

import time
import uuid

from pydantic import Field

from agent_core.types import Json
from agenticai_core.designtime.models.base import Model
from agenticai_core.runtime.message_item import (
    ContentItem,
    ErrorMessage,
    HumanMessage,
    MessageItem,
    ToolCall,
    ToolResult,
)

__all__ = [
    "AgentMessage",
    "ContentItem",
    "ErrorMessage",
    "HumanMessage",
    "MessageItem",
    "ToolCall",
    "ToolResult",
]


class AgentMessage(Model):
    id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    messages: list[MessageItem] = Field(default=[])
    sender_id: str = ""
    recipient_id: str | None = None
    sender_type: str = "user"
    name: str | None = None
    metadata: Json = Field(default={})
    timestamp: float = Field(default_factory=time.time)

    def create_response(self, message_item: MessageItem) -> "AgentMessage":
        """A message of this one item, going back the other way."""
        return AgentMessage(
            messages=[message_item],
            sender_id=self.recipient_id or "",
            recipient_id=self.sender_id,
            sender_type="agent",
            metadata=self.metadata | {"in_response_to": self.id},
        )
