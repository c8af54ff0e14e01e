"""One item of a conversation, as a custom agent or orchestrator reads and writes it."""

from typing import Any

from pydantic import PrivateAttr

from onceward._base.json_values import Json, as_text, plain
from onceward.app.base import AppModel


class ContentItem(AppModel):
    type: str = "text"
    data: Any = None
    metadata: Json | None = None


class MessageItem(AppModel):
    role: str
    content: str | ContentItem
    name: str | None = None

    @property
    def text(self) -> str:
        """The content as text, whichever form it has."""
        content = self.content
        return content if isinstance(content, str) else as_text(plain(content.data))


class _AboutTool(MessageItem):
    @property
    def tool_name(self) -> str:
        return self.name or ""

    @property
    def arguments(self) -> Json:
        return {} if isinstance(self.content, str) else dict(self.content.data)


class ToolCall(_AboutTool):
    """Hands `message` to the agent `tool_name`, or to the user if that is `route_to_user`.

    From a custom agent, it calls one of that agent's tools with these arguments.
    """

    def __init__(self, tool_name: str, **kwargs: Any) -> None:
        content = ContentItem(type="tool_call", data=kwargs)
        super().__init__(role="assistant", content=content, name=tool_name)


class ToolResult(_AboutTool):
    def __init__(self, tool_name: str, **kwargs: Any) -> None:
        content = ContentItem(type="tool_result", data=kwargs)
        super().__init__(role="tool", content=content, name=tool_name)


class HumanMessage(MessageItem):
    def __init__(
        self, content_type: str = "text", content_data: Any = "", sender_name: str | None = None
    ) -> None:
        content = ContentItem(type=content_type, data=content_data)
        super().__init__(role="user", content=content, name=sender_name)


class ErrorMessage(MessageItem):
    """Fails the turn."""

    _error: Exception = PrivateAttr()

    def __init__(self, error: Exception | str, sender_name: str | None = None) -> None:
        content = ContentItem(type="error", data=str(error))
        super().__init__(role="assistant", content=content, name=sender_name)
        self._error = error if isinstance(error, Exception) else RuntimeError(error)

    @property
    def error(self) -> Exception:
        return self._error
