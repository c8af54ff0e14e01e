"""The base class for a supervisor that is implemented in Python and not by a model."""

from abc import abstractmethod

from onceward.app.custom.agent import AbstractAgent
from onceward.app.custom.messages import MessageItem


class AbstractOrchestrator(AbstractAgent):
    """A supervisor whose routing your own code decides. Implement `_handle_message`.

    The class is instantiated once, as `cls(agents=[AgentMeta, ...])`, and the instance is asked
    what to do at each step of a turn.
    """

    @abstractmethod
    async def _handle_message(self, conversation: list[MessageItem]) -> MessageItem | str:
        """Decide which agent works next, or answer the user.

        Args:
            conversation: The conversation so far. The last item is either the user's message, with
                the role `user`, or a worker's reply, with the role `tool` and the worker's `name`.

        Returns:
            `ToolCall(agent_name, message=task)` to give a worker a task, or
            `ToolCall("route_to_user", message=text)` to answer the user.
        """
