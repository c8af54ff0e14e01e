"""A conversation on its way to or from an agent."""

import time
import uuid

from pydantic import Field

from onceward._base.json_values import Json
from onceward.app.base import AppModel
from onceward.app.custom.messages import (
    MessageItem,
)


class AgentMessage(AppModel):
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


class AgentRequest(AppModel):
    message: AgentMessage


class AgentResponse(AppModel):
    message: AgentMessage
    status: str = "success"
    """Or `error`."""
    error: str | None = None
