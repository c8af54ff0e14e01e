"""The items of a conversation, as a custom agent or orchestrator reads and writes them."""

from typing import Any

from pydantic import PrivateAttr

from onceward._base.json_values import Json, as_text, plain
from onceward.app.base import AppModel

ROUTE_TO_USER = "route_to_user"


class ContentItem(AppModel):
    """Structured content of a `MessageItem`."""

    type: str = "text"
    """The kind of content, such as `text`, `tool_call`, `tool_result` or `error`."""
    data: Any = None
    """The content itself: text, or any value that can be written as JSON."""
    metadata: Json | None = None
    """Extra data for your own use."""


class MessageItem(AppModel):
    """One item of a conversation."""

    role: str
    """Who produced the item: `user`, `assistant` or `tool`."""
    content: str | ContentItem
    """Plain text or structured content. `text` reads either as a string."""
    name: str | None = None
    """The name of the sender, or of the tool or agent that a call or result concerns."""

    @property
    def text(self) -> str:
        """The content as a string. Structured data is written as JSON."""
        content = self.content
        return content if isinstance(content, str) else as_text(plain(content.data))


class _ToolMessage(MessageItem):
    @property
    def tool_name(self) -> str:
        """The name of the tool or agent."""
        return self.name or ""

    @property
    def arguments(self) -> Json:
        """A copy of the keyword arguments that the item was created with."""
        return {} if isinstance(self.content, str) else dict(self.content.data)


class ToolCall(_ToolMessage):
    """A step that calls a tool or hands a task to an agent.

    An orchestrator returns `ToolCall(agent_name, message=task)` to give an agent a task, or
    `ToolCall("route_to_user", message=text)` to answer the user. A custom agent returns
    `ToolCall(tool_name, **arguments)` to call one of its own tools.

    Args:
        tool_name: The name of a tool or an agent, or `route_to_user`.
        **kwargs: The arguments of the call.
    """

    def __init__(self, tool_name: str, **kwargs: Any) -> None:
        content = ContentItem(type="tool_call", data=kwargs)
        super().__init__(role="assistant", content=content, name=tool_name)


class ToolResult(_ToolMessage):
    """The result of a tool, as an item with the role `tool`.

    Args:
        tool_name: The name of the tool or agent that produced the result.
        **kwargs: The fields of the result.
    """

    def __init__(self, tool_name: str, **kwargs: Any) -> None:
        content = ContentItem(type="tool_result", data=kwargs)
        super().__init__(role="tool", content=content, name=tool_name)


class HumanMessage(MessageItem):
    """A message from the user.

    Args:
        content_type: The kind of content.
        content_data: The content itself.
        sender_name: The user's name.
    """

    def __init__(
        self, content_type: str = "text", content_data: Any = "", sender_name: str | None = None
    ) -> None:
        content = ContentItem(type=content_type, data=content_data)
        super().__init__(role="user", content=content, name=sender_name)


class ErrorMessage(MessageItem):
    """A step that fails the turn.

    Args:
        error: An exception, or a text that describes the failure. A text, or an exception that was
            never raised, is reported as your own message. An exception that was caught is treated
            as if your code had raised it.
        sender_name: The name of the agent that failed.
    """

    _error: Exception = PrivateAttr()

    def __init__(self, error: Exception | str, sender_name: str | None = None) -> None:
        content = ContentItem(type="error", data=str(error))
        super().__init__(role="assistant", content=content, name=sender_name)
        self._error = error if isinstance(error, Exception) else RuntimeError(error)

    @property
    def error(self) -> Exception:
        """The exception. If a text was given, this is a RuntimeError with that text."""
        return self._error
