"""A supervisor that the app's own code speaks for."""

from abc import abstractmethod

from onceward.app.custom.agent import AbstractAgent
from onceward.app.custom.messages import MessageItem


class AbstractOrchestrator(AbstractAgent):
    """It is built once, as `cls(agents=[AgentMeta, ...])`, and asked at each step of a turn."""

    @abstractmethod
    async def _handle_message(self, conversation: list[MessageItem]) -> MessageItem | str:
        """Return `ToolCall(agent_name, message=task)` or `ToolCall("route_to_user", message=...)`.

        The last item has the role `user`, or else the role `tool` and the `name` of the worker
        whose reply it is.
        """
