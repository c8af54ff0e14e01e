"""A second import path for `onceward.app.custom.messages`."""

from onceward.app.custom.messages import (
    ContentItem,
    ErrorMessage,
    HumanMessage,
    MessageItem,
    ToolCall,
    ToolResult,
)

__all__ = ["ContentItem", "ErrorMessage", "HumanMessage", "MessageItem", "ToolCall", "ToolResult"]
