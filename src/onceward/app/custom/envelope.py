"""The request and response objects that carry a conversation to and from a custom agent."""

import time
import uuid

from pydantic import Field

from onceward._base.json_values import Json
from onceward.app.base import AppModel
from onceward.app.custom.messages import MessageItem


class AgentMessage(AppModel):
    """A list of conversation items, with their sender and recipient."""

    id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    """A unique id. The default is a random UUID."""
    messages: list[MessageItem] = Field(default=[])
    """The conversation's items, oldest first."""
    sender_id: str = ""
    """The user's id in a request, and the agent's name in a response."""
    recipient_id: str | None = None
    """The agent's name in a request, and the user's id in a response."""
    sender_type: str = "user"
    """`user` in a request, and `agent` in a response."""
    name: str | None = None
    """An optional label, which the runtime neither sets nor reads."""
    metadata: Json = Field(default={})
    """The `metadata` of the call. A response adds `in_response_to`, the request's message id."""
    timestamp: float = Field(default_factory=time.time)
    """When the message was created, in seconds since the Unix epoch."""

    def create_response(self, message_item: MessageItem) -> "AgentMessage":
        """Create the reply to this message.

        Args:
            message_item: The reply's only item.

        Returns:
            A new message with the sender and the recipient swapped.
        """
        return AgentMessage(
            messages=[message_item],
            sender_id=self.recipient_id or "",
            recipient_id=self.sender_id,
            sender_type="agent",
            metadata=self.metadata | {"in_response_to": self.id},
        )


class AgentRequest(AppModel):
    """The argument of `AbstractAgent.process_request`."""

    message: AgentMessage
    """The conversation that the agent is to continue."""


class AgentResponse(AppModel):
    """The result of `AbstractAgent.process_request`."""

    message: AgentMessage
    """A message whose last item is the agent's next step."""
    status: str = "success"
    """`success` or `error`."""
    error: str | None = None
    """The error's text, if the status is `error`."""
