"""Lets a custom agent take a model's place, by translating the loop's messages to and from it."""

from onceward._base.json_values import Json, as_text, dumps, plain
from onceward.app.custom.agent import AbstractAgent
from onceward.app.custom.envelope import AgentMessage, AgentRequest
from onceward.app.custom.messages import ROUTE_TO_USER, ErrorMessage, MessageItem, ToolCall
from onceward.context import current
from onceward.errors import ToolError
from onceward.llm.calls import tool_call, tool_calls
from onceward.session.model_history import opens_exchange


class Responder:
    """Takes the loop's messages, asks a custom agent, and returns an assistant message."""

    def __init__(self, agent: AbstractAgent) -> None:
        self.agent = agent

    async def __call__(self, messages: list[Json]) -> Json:
        request = current.get().request
        message = AgentMessage(
            messages=list(filter(None, map(_item, messages))),
            sender_id=request.user_id or "",
            recipient_id=self.agent.name,
            metadata=request.metadata,
        )
        response = await self.agent.process_request(AgentRequest(message=message))
        return _reply(response.message.messages[-1])


def _item(message: Json) -> MessageItem | None:
    """Convert a message to an item. Return None for tool calls and for results still pending."""
    role, metadata = message["role"], message.get("metadata") or {}
    if "author" in metadata:
        return MessageItem(role="assistant", content=metadata["text"], name=metadata["author"])
    is_said = opens_exchange(message) or (role == "assistant" and not tool_calls(message))
    if is_said or metadata.get("done"):
        documents = (part.get("text") for part in message.get("multipart_content", ()))
        content = "\n\n".join(filter(None, [message["content"], *documents]))
        return MessageItem(role=role, content=content, name=metadata.get("tool_name"))
    return None


def _reply(item: MessageItem) -> Json:
    if isinstance(item, ErrorMessage):
        # An error that was never raised is a message that the author wrote, so it may be shown.
        # An error that was caught is raised again, and handled like any unexpected exception.
        raise item.error if item.error.__traceback__ else ToolError(item.error)
    if not isinstance(item, ToolCall):
        return {"role": "assistant", "content": item.text, "metadata": {}}
    arguments = plain(item.arguments)
    if item.tool_name == ROUTE_TO_USER:
        return {"role": "assistant", "content": as_text(arguments.get("message")), "metadata": {}}
    calls = [tool_call("", item.tool_name, dumps(arguments))]
    return {"role": "assistant", "content": "", "metadata": {"tool_calls": calls}}
