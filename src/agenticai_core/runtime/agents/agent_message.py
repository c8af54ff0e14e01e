"""A second import path for the message types in `onceward.app.custom`."""

from onceward.app.custom.envelope import AgentMessage
from onceward.app.custom.messages import (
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
